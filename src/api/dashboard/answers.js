// The three questions at the top of the page.

/** @import {Answer, Connection, Status} from "./types.js" */
import { el, show } from "./dom.js";
import { whenDrained } from "./drain.js";
import { between, count, number, scopeName, size } from "./format.js";
import { rate } from "./history.js";

const LATELY_SECONDS = 60;
const WHOSE = "Is it us or them?";
/** Further troubles are left to the table of connections. */
const MOST_TROUBLES = 3;

/** @type {(tone: Answer["tone"], headline: string, ...details: string[]) => Answer} */
const answer = (tone, headline, ...details) => ({ tone, headline, details });

/**
 * @param {Status} status
 * @returns {Answer[]}
 */
function ownTroubles({ accepting, disk, pauses }) {
  const troubles = [];
  if (!accepting) {
    const why = disk.free_bytes < disk.needed_bytes
      ? `The disk has ${size(disk.free_bytes)} free and needs ${size(disk.needed_bytes)}.`
      : "The backlog is at its limit, or the daemon is stopping.";
    troubles.push(answer("bad", "Us: new records are refused", why));
  }
  if (pauses.length) troubles.push(answer("warn", "Us: delivery is paused", `An operator paused ${pauses.map(scopeName).join("; ")}.`));
  return troubles;
}

/**
 * @param {Connection} connection
 * @param {string} now
 * @returns {Answer[]}
 */
function connectionTroubles({ connection_id: id, state, reason, down_since, next_try_at, failing_queues, waits }, now) {
  const since = `For ${between(down_since ?? now, now)}: ${reason}.`;
  const next = next_try_at ? [`The next try is in ${between(now, next_try_at)}.`] : [];
  if (state === "down") return [answer("bad", `Them: ${id} is down`, since, ...next)];
  if (state === "credentials_refused") return [answer("bad", `Us: ${id} refuses our credentials`, since, "Correct them, then run batchd publish.")];
  if (waits.credentials) return [answer("bad", `Us: ${id} forbids some calls`, `Check its permissions for ${count(waits.credentials, "queue")}.`)];
  if (state === "throttled") return [answer("warn", `Them: ${id} is throttling`, ...next)];
  if (failing_queues) return [answer("warn", `Them: calls to ${id} are failing`, `The last call failed in ${count(failing_queues, "queue")}.`)];
  if (waits.quota) return [answer("plain", `Them: ${id} is at its quota`, `It holds back ${count(waits.quota, "queue")}. No call is failing.`)];
  return [];
}

/** @param {Status} status */
function whose(status) {
  const troubles = [...ownTroubles(status), ...status.connections.flatMap((connection) => connectionTroubles(connection, status.now))];
  const [worst, ...others] = ["bad", "warn", "plain"].flatMap((tone) => troubles.filter((trouble) => trouble.tone === tone));
  if (!worst) return answer("good", "Neither: all is well", "batchd is accepting records, and no vendor is failing.");
  return { ...worst, details: [...worst.details, ...others.slice(0, MOST_TROUBLES).map(({ headline }) => `${headline}.`)] };
}

/** @param {Status} status */
function lost({ dead_letters, pending, totals }) {
  const details = [];
  if (dead_letters) details.push("Dead letters are kept for replay.");
  if (pending) details.push(`On disk and waiting: ${count(pending, "record")}.`);
  details.push(`So far ${number(totals.delivered)} delivered, ${number(totals.failed)} failed, ${number(totals.unknown)} unknown.`);
  if (rate("timedOut", LATELY_SECONDS)) return answer("bad", "Records are timing out", ...details);
  if (dead_letters) return answer("warn", `No, but ${number(dead_letters)} undelivered`, ...details);
  if (totals.failed + totals.unknown === 0) return answer("good", "Nothing is lost", ...details);
  return answer("good", "Nothing is left undelivered", ...details, "Earlier failures were replayed, were discarded or have expired.");
}

/** @type {(question: string, answer: Answer) => Element} */
const card = (question, { tone, headline, details }) =>
  el("div", { class: `panel answer ${tone}` }, el("h2", {}, question), el("strong", {}, headline), ...details.map((text) => el("p", {}, text)));

/** @param {Status} status */
export function showAnswers(status) {
  const blame = whose(status);
  document.title = blame.tone === "good" ? "batchd" : `${blame.headline} · batchd`;
  show(
    "answers",
    card(WHOSE, blame),
    card("Is anything lost?", lost(status)),
    card("When will it drain?", whenDrained(status, rate("pending", LATELY_SECONDS))),
  );
}

/** @param {string} cause */
export function showSilence(cause) {
  document.title = "Not answering · batchd";
  const advice = "What it acknowledged is on disk. The figures below are old, and this page keeps trying.";
  show("answers", card(WHOSE, answer("bad", "Us: batchd is not answering", `${cause}.`, advice)));
}
