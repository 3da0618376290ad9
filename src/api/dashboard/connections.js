// Each connection's state and quota, and the pauses in force.

/** @import {Quota, Scope, Status} from "./types.js" */
import { commandButton, scopeButtons } from "./commands.js";
import { el, show } from "./dom.js";
import { allowance, count, number, scopeName, span } from "./format.js";
import { badge, controls, footer, gauge, note, table } from "./widgets.js";

/** @param {Quota} quota */
function quotaGauge(quota) {
  const label = `${quota.class ? `${quota.class}: ` : ""}${number(quota.left)} of ${allowance(quota)}`;
  return gauge(quota.left, quota.calls, label, quota.left < quota.calls / 10 ? "warn" : "plain");
}

/** @param {Scope} scope */
function pauseLine(scope) {
  const line = footer(badge("pause", "paused"), scopeName(scope), commandButton("resume", scope));
  line.setAttribute("data-key", scopeName(scope));
  return line;
}

/** @param {Status} status */
export function showConnections({ connections, pauses }) {
  /** @param {string} id */
  const isPaused = (id) => pauses.some((pause) => scopeName(pause) === scopeName({ connection: id }));
  show("everything", commandButton("flush", {}, "Flush everything"), commandButton("pause", {}, "Pause everything"));
  show(
    "connections",
    table(connections, (row) => row.connection_id, {
      Connection: (row) => [el("b", {}, row.connection_id)],
      State: (row) => [badge(row.state), note(row.reason)],
      Waiting: (row) => [count(row.pending, "record"), row.pending > 0 && note(`oldest ${span(row.oldest_age_seconds)}`)],
      "Open calls": (row) => [`${row.calls_in_flight} of ${row.max_concurrent_calls}`],
      "Quota left": (row) => [row.quota.length ? el("div", { class: "gauges" }, ...row.quota.map(quotaGauge)) : "no limit"],
      "": (row) => [controls(...scopeButtons({ connection: row.connection_id }, isPaused(row.connection_id)))],
    }, "The profile has no connections."),
    ...pauses.map(pauseLine),
  );
}
