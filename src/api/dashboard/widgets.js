// The pieces that the panels share.

/** @import {Child} from "./dom.js" */
/** @import {Query, Tone} from "./types.js" */
import { el } from "./dom.js";
import { words } from "./format.js";

/** @type {Record<string, Tone | undefined>} */
const TONES = {
  up: "good", delivered: "good", completed: "good",
  throttled: "warn", quota: "warn", pause: "warn", retry: "warn", retrying: "warn", unknown: "warn",
  down: "bad", outage: "bad", credentials: "bad", credentials_refused: "bad", failed: "bad",
};

/** @type {(code: string, text?: string) => Element} */
export const badge = (code, text = words(code)) => el("span", { class: `badge ${TONES[code] ?? "plain"}` }, text);

/** @param {Child} text */
export const note = (text) => text && el("small", {}, text);

/** @param {Child[]} buttons */
export const controls = (...buttons) => el("div", { class: "controls" }, ...buttons);

/** @param {Child[]} children */
export const footer = (...children) => el("div", { class: "controls below quiet" }, ...children);

/** @type {(value: number, max: number, label: string, tone?: Tone) => Element} */
export const gauge = (value, max, label, tone = "plain") =>
  el("div", {}, label, el("progress", { value: `${value}`, max: `${max}`, class: tone, "aria-hidden": "true" }));

/**
 * The command is held in attributes and not in a listener, so a reused node is never out of date.
 * @type {(text: string, command: string, query: Query, attributes?: Record<string, string>) => Element}
 */
export const button = (text, command, query, attributes = {}) =>
  el("button", { "data-command": command, "data-query": JSON.stringify(query), ...attributes }, text);

/** @param {string} id */
export const idButton = (id) => button(id, "story", { id }, { class: "id" });

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {Record<string, (row: T) => Child[]>} columns A cell's content, by the column's title.
 * @param {string} whenEmpty
 */
export function table(rows, keyOf, columns, whenEmpty) {
  if (!rows.length) return el("p", { class: "quiet" }, whenEmpty);
  const titles = Object.keys(columns).map((title) => el("th", {}, title));
  /** @param {T} row */
  const cells = (row) =>
    Object.entries(columns).map(([title, cell]) => el("td", { "data-title": title }, el("div", {}, ...cell(row))));
  const body = rows.map((row) => el("tr", { "data-key": keyOf(row) }, ...cells(row)));
  return el("table", {}, el("thead", {}, el("tr", {}, ...titles)), el("tbody", {}, ...body));
}
