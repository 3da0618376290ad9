// Numbers, times and codes in an operator's words.

/** @import {Quota, Scope, Tally} from "./types.js" */

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @type {[string, number][]} */
const TIME_UNITS = [["d", 86_400], ["h", 3600], ["min", 60], ["s", 1]];

/** @param {number} value */
export const number = (value) => NUMBERS.format(value >= 10 ? Math.round(value) : value);

/** @type {(value: number, thing: string) => string} */
export const count = (value, thing) => `${number(value)} ${thing}${value === 1 ? "" : "s"}`;

/** @param {number} bytes */
export const size = (bytes) => (bytes < 1e9 ? `${number(bytes / 1e6)} MB` : `${number(bytes / 1e9)} GB`);

/** @param {string} code */
export const words = (code) => code.replaceAll("_", " ");

/**
 * The two largest units, as in "1 h 20 min".
 * @param {number} seconds
 */
export function span(seconds) {
  let rest = Math.round(seconds);
  const first = TIME_UNITS.findIndex(([, length]) => length <= rest);
  if (first < 0) return "under 1 s";
  const parts = TIME_UNITS.slice(first, first + 2).flatMap(([unit, length]) => {
    const whole = Math.floor(rest / length);
    rest %= length;
    return whole ? [`${whole}\u00a0${unit}`] : [];
  });
  return parts.join(" ");
}

/**
 * Both times are the daemon's, so a wrong clock in the browser does no harm.
 * @type {(from: string, to: string) => string}
 */
export const between = (from, to) => span((Date.parse(to) - Date.parse(from)) / 1000);

/** @type {Record<number, string | undefined>} */
const WINDOWS = { 1: "a second", 60: "a minute", 3600: "an hour", 86_400: "a day" };

/** @param {Quota} quota */
export const allowance = ({ calls, per_seconds }) => `${number(calls)} ${WINDOWS[per_seconds] ?? `in ${span(per_seconds)}`}`;

/** @param {Tally} tally */
export function outcomes({ delivered, failed, unknown }) {
  const some = Object.entries({ delivered, failed, unknown }).filter(([, records]) => records);
  return some.map(([status, records]) => `${number(records)} ${status}`).join(", ");
}

/** @param {Scope} scope */
export function scopeName(scope) {
  const parts = Object.entries(scope).filter(([, value]) => value !== undefined);
  return parts.map(([part, value]) => `${part} “${value}”`).join(", ") || "everything";
}
