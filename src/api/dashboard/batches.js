// The latest batches: why each left, and how it went.

/** @import {Batch} from "./types.js" */
import { get } from "./api.js";
import { show } from "./dom.js";
import { between, count, number, outcomes, words } from "./format.js";
import { badge, gauge, idButton, note, table } from "./widgets.js";

const SHOWN = 8;

/** @param {Batch} batch */
export function outcomeOf(batch) {
  const worst = batch.unknown ? "unknown" : batch.failed > batch.delivered ? "failed" : "delivered";
  const state = batch.state === "finished" ? [badge(worst, outcomes(batch))] : [badge(batch.state), ` ${outcomes(batch)}`];
  return [...state, note(batch.fault && `${batch.fault}; ${count(batch.calls, "call")}`)];
}

/** @param {string} now */
export async function showBatches(now) {
  /** @type {{batches: Batch[]}} */
  const { batches } = await get("batches", { limit: `${SHOWN}` });
  show(
    "batches",
    table(batches, (row) => row.id, {
      Batch: (row) => [idButton(row.id)],
      Group: (row) => [row.group || "(direct)"],
      Connection: (row) => [row.connection_id],
      Sent: (row) => [`${between(row.sent_at, now)} ago`],
      Trigger: (row) => [words(row.trigger)],
      Fill: (row) => [gauge(row.records, row.max_batch_size, `${number(row.records)} of ${number(row.max_batch_size)}`)],
      Outcome: outcomeOf,
    }, "No batch has been sent lately."),
  );
}
