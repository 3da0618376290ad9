// All that is known about one id.

/** @import {Child} from "./dom.js" */
/** @import {Batch, Execution, Job, Result, Story} from "./types.js" */
/** @typedef {Record<string, Child[] | undefined | null | false | "">} Facts */
import { get, messageOf } from "./api.js";
import { outcomeOf } from "./batches.js";
import { byId, el, show } from "./dom.js";
import { count, words } from "./format.js";
import { progressOf } from "./jobs.js";
import { waitOf } from "./queues.js";
import { badge, idButton, note } from "./widgets.js";

const dialog = byId("story", HTMLDialogElement);
let shownId = "";

/** @param {unknown} value */
const json = (value) => value !== null && value !== undefined && [el("pre", {}, JSON.stringify(value, null, 2))];

/** @param {Result} result */
const endOf = ({ status, error }) => [badge(status), error && ` ${error.code}`, note(error?.message)];

/** @type {(batch: Batch) => Facts} */
const batchFacts = (batch) => ({
  Batch: [idButton(batch.id), note(`${count(batch.records, "record")} for “${batch.group}” on ${batch.connection_id}`)],
  Sent: [batch.sent_at, note(`trigger: ${words(batch.trigger)}`)],
  "Batch's outcome": outcomeOf(batch),
  "Reply to the call": json(batch.fault_detail),
});

/** @type {(story: Story) => Facts} */
const recordFacts = ({ result, task_id, received_at, queue, ahead, batch }) => ({
  Status: endOf(result),
  "Later result": result.late_result && endOf(result.late_result),
  Task: [result.task_id ?? task_id],
  "Replay of": result.replay_of && [idButton(result.replay_of)],
  Received: [result.received_at ?? received_at],
  Queue: queue && [`“${queue.group}” on ${queue.connection_id}, behind ${count(ahead ?? 0, "record")}`],
  "Waiting for": queue && waitOf(queue),
  ...(batch && batchFacts(batch)),
  Finished: result.finished_at && [result.finished_at, note(count(result.attempts ?? 0, "attempt"))],
  "Vendor's words": json(result.output ?? result.error?.detail),
});

/** @type {(execution: Execution) => Facts} */
const executionFacts = ({ status, flow_id, started_at, tasks }) => ({
  Status: [badge(status)],
  Flow: [flow_id],
  Started: [started_at],
  ...Object.fromEntries(
    Object.entries(tasks).map(([task, result]) => [`Step ${task}`, [result.id && idButton(result.id), " ", ...endOf(result)]]),
  ),
});

/** @type {(job: Job) => Facts} */
const jobFacts = (job) => ({
  Status: [badge(job.status), note(job.reason)],
  File: [job.file_name, note(`to ${job.target}`)],
  Started: [job.created_at],
  Progress: progressOf(job),
});

/** @param {string} id */
async function factsOf(id) {
  const segment = encodeURIComponent(id);
  if (id.startsWith("r_")) return recordFacts(await get(`records/${segment}/story`));
  if (id.startsWith("b_")) return batchFacts(await get(`batches/${segment}`));
  if (id.startsWith("e_")) return executionFacts(await get(`executions/${segment}`));
  if (id.startsWith("j_")) return jobFacts(await get(`jobs/${segment}`));
  throw new Error("An id starts with r_, b_, e_ or j_.");
}

export async function refreshStory() {
  if (!dialog.open) return;
  const id = shownId;
  const content = await factsOf(id).then(
    (facts) => el("dl", {}, ...Object.entries(facts).flatMap(([name, value]) => (value ? [el("dt", {}, name), el("dd", {}, ...value)] : []))),
    (error) => el("p", { class: "bad" }, messageOf(error)),
  );
  if (id === shownId) show("story-facts", content);
}

/** @param {string} id */
export function openStory(id) {
  shownId = id.trim();
  show("story-title", shownId);
  show("story-facts");
  if (!dialog.open) dialog.showModal();
  return refreshStory();
}
