// The records that were not delivered, a page at a time.

/** @import {Letter} from "./types.js" */
import { get } from "./api.js";
import { el, filledIn, show } from "./dom.js";
import { between, count } from "./format.js";
import { badge, button, controls, footer, idButton, note, table } from "./widgets.js";

const SHOWN = 10;
/** A record may be a megabyte. `batchd failed` exports it whole. */
const SHOWN_CHARACTERS = 300;

/** @type {string | undefined} */
let after;

/** @param {string} [cursor] Without one, the first page. */
export function turnPage(cursor) {
  after = cursor;
}

/** @param {string} now */
export async function showLetters(now) {
  const filter = filledIn("letter-filter");
  /** @type {{dead_letters: Letter[], total: number, next: string | null}} */
  const { dead_letters, total, next } = await get("dead-letters", { ...filter, after, limit: `${SHOWN}` });
  show(
    "letters",
    table(dead_letters, (row) => row.id, {
      Record: (row) => [idButton(row.id), note(`${between(row.finished_at, now)} ago`)],
      Group: (row) => [row.group || "(direct)", note(row.task_id)],
      Error: (row) => [badge(row.status, row.error.code), note(row.error.message)],
      Parameters: (row) => [el("code", {}, JSON.stringify(row.parameters).slice(0, SHOWN_CHARACTERS))],
      "": (row) => [controls(button("Replay", "replay", { id: row.id }, { "aria-label": `Replay ${row.id}` }))],
    }, total ? "None on this page matches." : "There are none."),
    total > 0 && footer(
      button(Object.keys(filter).length ? "Replay all that match" : "Replay all", "replay", filter),
      after && button("First page", "page", {}, { "data-key": "first" }),
      next && button("Next page", "page", { after: next }, { "data-key": "next" }),
      `${count(total, "dead letter")} in all, oldest first.`,
    ),
  );
}
