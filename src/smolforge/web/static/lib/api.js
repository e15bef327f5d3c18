// Calls the HTTP API.

import { channel } from "./flow.js";

export const signedOut = channel();

export class ApiError extends Error {
  constructor({ message, code = "", paths = [] }) {
    super(message);
    this.code = code;
    this.paths = paths;
  }
}

export function address(path, query = {}) {
  const search = String(
    new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")),
  );
  return `/api${path}${search && `?${search}`}`;
}

export async function request(method, path, { query, body, key } = {}) {
  const headers = { ...(body && { "Content-Type": "application/json" }), ...(key && { "Idempotency-Key": key }) };
  const options = { method, headers, body: body && JSON.stringify(body, wellFormed) };
  const response = await fetch(address(path, query), options).catch(() => {
    throw new ApiError({ message: "The server cannot be reached. Is smolforge serve still running?", code: "offline" });
  });
  if (response.ok) return response;
  if (response.status === 401) signedOut.tell();
  throw new ApiError(await response.json().catch(() => ({ message: `The server answered ${response.status}.` })));
}

export async function send(method, path, options) {
  return (await request(method, path, options)).json();
}

export const get = (path, query) => send("GET", path, { query });
export const post = (path, body = {}, key = "") => send("POST", path, { body, key });

export function newKey() {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16)).join("-");
}

/** Half of a surrogate pair, as a cut paste leaves, is not valid in JSON for the server. */
function wellFormed(_, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}
