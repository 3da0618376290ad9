// Requests to the daemon.

/** @import {Query} from "./types.js" */
import { token } from "./session.js";

/** A daemon that hangs must look different from one with nothing new to say. */
const READ_TIMEOUT_MS = 15_000;

export class TokenRefused extends Error {}

/**
 * A vendor's long numeric id would be shown with its last digits changed, so it stays text.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {RequestInit} options
 */
async function request(path, query, options) {
  // Relative, so that the page also works under a proxy's prefix.
  const url = new URL(`v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, value);
  }
  const headers = new Headers();
  try {
    headers.set("Authorization", `Bearer ${token()}`);
  } catch {
    throw new TokenRefused("That is not a token.");
  }
  const reply = await fetch(url, { ...options, headers, cache: "no-store" });
  if (reply.status === 401) throw new TokenRefused("The token is wrong, or its link is from before a restart.");
  if (reply.status === 403) throw new TokenRefused("That is the submit token. The dashboard needs the admin token.");
  const body = JSON.parse(await reply.text(), keepDigits);
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

/** @type {<T>(path: string, query?: Query) => Promise<T>} */
export const get = (path, query = {}) => request(path, query, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });

/** @type {<T>(path: string, query: Query) => Promise<T>} */
export const post = (path, query) => request(path, query, { method: "POST" });

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
