// Intake, delivery and backlog since the page was opened.

/** @import {Tone} from "./types.js" */
import { el, show, svg } from "./dom.js";
import { number, span } from "./format.js";
import { rate, samples } from "./history.js";

/** Batches arrive in lumps, so rates are averaged over this long. */
const SMOOTHING_SECONDS = 10;

/**
 * @param {string} title
 * @param {string} unit
 * @param {Tone} tone
 * @param {(index: number) => number | undefined} valueAt
 */
function chart(title, unit, tone, valueAt) {
  const points = samples.flatMap(({ at }, index) => {
    const value = valueAt(index);
    return value === undefined ? [] : [{ at, value }];
  });
  const [start, latest] = [points[0]?.at ?? 0, points.at(-1)];
  const seconds = (latest?.at ?? 0) - start;
  const peak = Math.max(0, ...points.map(({ value }) => value));
  const line = points.map(({ at, value }) => `${(100 * (at - start)) / (seconds || 1)},${98 - (94 * value) / (peak || 1)}`).join(" ");
  return el(
    "figure",
    { class: `panel ${tone}` },
    el("figcaption", {}, title, el("strong", {}, latest ? `${number(latest.value)} ${unit}` : "measuring")),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      seconds > 0 && svg("polygon", { points: `0,100 ${line} 100,100` }),
      svg("polyline", { points: line }),
    ),
    el("small", { class: "axis" }, el("span", {}, seconds ? `last ${span(seconds)}` : "from now"), `peak ${number(peak)}`),
  );
}

export function showCharts() {
  show(
    "charts",
    chart("Intake", "a second", "plain", (index) => rate("accepted", SMOOTHING_SECONDS, index)),
    chart("Delivery", "a second", "good", (index) => rate("delivered", SMOOTHING_SECONDS, index)),
    chart("Backlog", "waiting", "warn", (index) => samples[index]?.pending),
  );
}
