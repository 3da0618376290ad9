// The latest loaded files, and how far each has come.

/** @import {Job} from "./types.js" */
import { get } from "./api.js";
import { show } from "./dom.js";
import { between, count, number, outcomes } from "./format.js";
import { badge, gauge, idButton, note, table } from "./widgets.js";

const SHOWN = 10;

/** @param {Job} job */
export function progressOf(job) {
  const done = job.stored - job.pending;
  return [gauge(done, job.rows, `${number(done)} of ${count(job.rows, "row")}`), note(outcomes(job))];
}

/** @param {string} now */
export async function showJobs(now) {
  /** @type {{jobs: Job[]}} */
  const { jobs } = await get("jobs", { limit: `${SHOWN}` });
  show(
    "jobs",
    table(jobs, (row) => row.id, {
      Job: (row) => [idButton(row.id)],
      File: (row) => [row.file_name, note(`to ${row.target}`)],
      Started: (row) => [`${between(row.created_at, now)} ago`],
      Progress: progressOf,
      State: (row) => [badge(row.status), note(row.reason)],
    }, "No file has been loaded. batchd load starts a job."),
  );
}
