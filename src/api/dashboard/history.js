// The totals that this page has seen, and the rates that follow from them.

/** @import {Status} from "./types.js" */
/** @typedef {{at: number, accepted: number, delivered: number, timedOut: number, pending: number}} Sample */

const KEPT_SECONDS = 900;

/** @type {Sample[]} Oldest first; `at` is in seconds. */
export const samples = [];

/** @param {Status} status */
export function remember({ now, pending, totals }) {
  const at = Date.parse(now) / 1000;
  const last = samples.at(-1);
  // Totals fall only when the daemon serves another data directory, or a restored one.
  if (last && (totals.accepted < last.accepted || at < last.at)) samples.length = 0;
  // A refresh just after a command would make a spike of one batch.
  else if (last && at - last.at < 1) return;
  samples.push({ at, pending, accepted: totals.accepted, delivered: totals.delivered, timedOut: totals.timed_out });
  samples.splice(0, samples.findIndex((sample) => sample.at >= at - KEPT_SECONDS));
}

/**
 * The change a second over about `seconds`, up to the sample at `index`.
 * @param {keyof Sample} field
 * @param {number} seconds
 * @returns {number | undefined} Undefined for the first sample.
 */
export function rate(field, seconds, index = samples.length - 1) {
  const to = samples[index];
  const earlier = samples.slice(0, index);
  const from = to && (earlier.findLast((sample) => sample.at <= to.at - seconds) ?? earlier[0]);
  return from && (to[field] - from[field]) / (to.at - from.at);
}
