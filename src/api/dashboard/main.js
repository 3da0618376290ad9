// Signs in, keeps the panels fresh, and routes the operator's clicks.

/** @import {Query, Status} from "./types.js" */
import { showAnswers, showSilence } from "./answers.js";
import { TokenRefused, get, messageOf } from "./api.js";
import { showBatches } from "./batches.js";
import { showCharts } from "./charts.js";
import { runCommand } from "./commands.js";
import { showConnections } from "./connections.js";
import { byId, show } from "./dom.js";
import { size } from "./format.js";
import { remember } from "./history.js";
import { showJobs } from "./jobs.js";
import { showLetters, turnPage } from "./letters.js";
import { showQueues } from "./queues.js";
import { replay } from "./replay.js";
import { forgetToken, keepToken, takeLinkToken, token } from "./session.js";
import { openStory, refreshStory } from "./story.js";

const REFRESH_MS = 2000;
/** After a slow refresh the page rests this many times as long, to leave the daemon to its work. */
const REST_FACTOR = 5;
const LONGEST_REST_MS = 10_000;
const NOTICE_MS = 10_000;

const board = byId("board", HTMLElement);
const tokenField = byId("token", HTMLInputElement);
let refreshTimer = 0;
let noticeTimer = 0;
let refreshed = Promise.resolve();

/** @param {boolean} signedIn */
function showSignedIn(signedIn) {
  board.hidden = byId("tools", HTMLElement).hidden = byId("about", HTMLElement).hidden = !signedIn;
  byId("sign-in", HTMLElement).hidden = signedIn;
  if (signedIn) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  tokenField.focus();
}

async function showAll() {
  /** @type {Status} */
  const status = await get("status");
  remember(status);
  show("about", `${status.version} · ${size(status.disk.free_bytes)} of disk free · as of ${status.now.slice(11, 19)} UTC`);
  showAnswers(status);
  showCharts();
  showConnections(status);
  await Promise.all([showQueues(status.connections), showBatches(status.now), showJobs(status.now), showLetters(status.now), refreshStory()]);
}

async function refreshOnce() {
  clearTimeout(refreshTimer);
  if (!token()) return showSignedIn(false);
  const began = performance.now();
  try {
    await showAll();
    board.classList.remove("stale");
  } catch (error) {
    if (error instanceof TokenRefused) {
      forgetToken();
      show("sign-in-fault", error.message);
      return showSignedIn(false);
    }
    board.classList.add("stale");
    showSilence(messageOf(error));
  }
  showSignedIn(true);
  const rest = Math.min(LONGEST_REST_MS, REST_FACTOR * (performance.now() - began));
  refreshTimer = setTimeout(refresh, Math.max(REFRESH_MS, rest));
}

/** Refreshes take turns, so that an older reply never replaces a newer one. */
function refresh() {
  refreshed = refreshed.then(refreshOnce);
}

/** @type {Record<string, (query: Query) => Promise<string | void> | void>} Each may say what it did. */
const COMMANDS = {
  flush: (scope) => runCommand("flush", scope),
  pause: (scope) => runCommand("pause", scope),
  resume: (scope) => runCommand("resume", scope),
  replay,
  story: ({ id = "" }) => openStory(id),
  page: ({ after }) => turnPage(after),
};

/** @param {string} text */
function notify(text) {
  show("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show("notice"), NOTICE_MS);
}

document.addEventListener("click", async ({ target }) => {
  const { command, query } = target instanceof HTMLButtonElement ? target.dataset : {};
  if (!command || !query) return;
  try {
    const done = await COMMANDS[command]?.(JSON.parse(query));
    if (done) notify(done);
  } catch (error) {
    notify(`Could not ${command}: ${messageOf(error)}`);
  }
  refresh();
});

/** @type {(id: string, event: string, listener: () => void) => void} */
const on = (id, event, listener) => byId(id, HTMLElement).addEventListener(event, listener);

// Only a dialog's form does anything by itself.
document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.method !== "dialog") event.preventDefault();
});
on("sign-in", "submit", () => {
  keepToken(tokenField.value);
  tokenField.value = "";
  refresh();
});
on("sign-out", "click", () => {
  forgetToken();
  location.reload();
});
on("find", "submit", () => openStory(byId("find-id", HTMLInputElement).value));
on("queue-filter", "change", refresh);
on("letter-filter", "input", () => turnPage());
on("letter-filter", "change", refresh);

function enter() {
  takeLinkToken();
  refresh();
}

// A new link pasted into an open tab changes only the fragment.
addEventListener("hashchange", enter);
enter();
