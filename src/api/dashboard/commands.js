// Flush, pause and resume.

/** @import {Scope} from "./types.js" */
import { post } from "./api.js";
import { count, scopeName } from "./format.js";
import { button } from "./widgets.js";

const NAMES = { flush: "Flush", pause: "Pause", resume: "Resume" };
const DONE = { flush: "Flushed", pause: "Paused", resume: "Resumed" };

/** @type {(command: keyof typeof NAMES, scope: Scope, text?: string) => Element} */
export const commandButton = (command, scope, text = NAMES[command]) =>
  button(text, command, scope, { "aria-label": `${NAMES[command]} ${scopeName(scope)}` });

/** @type {(scope: Scope, paused: boolean) => Element[]} */
export const scopeButtons = (scope, paused) => [commandButton("flush", scope), commandButton(paused ? "resume" : "pause", scope)];

/**
 * @param {keyof typeof NAMES} command
 * @param {Scope} scope
 * @returns {Promise<string>} What it did.
 */
export async function runCommand(command, scope) {
  /** @type {{queues: number, records: number, pauses: Scope[]}} */
  const { queues, records, pauses } = await post(command, scope);
  const done = `${DONE[command]} ${scopeName(scope)}: ${count(records, "record")} in ${count(queues, "queue")}.`;
  return command === "pause" || !pauses.length ? done : `${done} Still paused: ${pauses.map(scopeName).join("; ")}.`;
}
