// The queues that matter most. The daemon filters and sorts, so their number costs the page nothing.

/** @import {Connection, Queue} from "./types.js" */
import { get } from "./api.js";
import { scopeButtons } from "./commands.js";
import { el, filledIn, show } from "./dom.js";
import { count, number, span } from "./format.js";
import { badge, controls, footer, gauge, note, table } from "./widgets.js";

const SHOWN = 15;

/** @param {Queue} queue */
export const waitOf = ({ waiting_for, next_in_seconds, reason }) => [
  badge(waiting_for),
  next_in_seconds !== null && ` next in ${span(next_in_seconds)}`,
  note(reason),
];

/** @param {Queue} queue */
function fillOf({ pending, max_batch_size }) {
  const label = pending > max_batch_size
    ? `${number(pending)} in ${number(Math.ceil(pending / max_batch_size))} calls`
    : `${number(pending)} of ${number(max_batch_size)}`;
  return [gauge(pending, max_batch_size, label)];
}

/** @param {Queue} queue */
function buttonsOf({ connection_id, group, job_id, waiting_for }) {
  return [controls(...scopeButtons({ connection: connection_id, group, job: job_id ?? undefined }, waiting_for === "pause"))];
}

/** @param {Connection[]} connections */
export async function showQueues(connections) {
  const choices = connections.map(({ connection_id: id }) => el("option", { "data-key": id }, id));
  show("queue-connection", el("option", { value: "" }, "Any connection"), ...choices);
  const filter = filledIn("queue-filter");
  /** @type {{queues: Queue[], total: number, pending: number}} */
  const { queues, total, pending } = await get("queues", { ...filter, limit: `${SHOWN}` });
  show(
    "queues",
    table(queues, (row) => row.id, {
      Group: (row) => [el("b", {}, row.group || "(direct)"), row.high_priority && note("high priority")],
      Task: (row) => [row.task_ids.join(", "), note(row.job_id ? `${row.connection_id}, from a file` : row.connection_id)],
      Fill: fillOf,
      Oldest: (row) => [span(row.oldest_age_seconds)],
      "Waiting for": waitOf,
      "": buttonsOf,
    }, filter.group || filter.connection ? "No queue matches." : "No records are waiting."),
    total > queues.length && footer(`${queues.length} of ${count(total, "queue")}, which hold ${count(pending, "record")}.`),
  );
}
