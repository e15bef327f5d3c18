// The latest runs and what each is doing, kept current from the stream.

import { get } from "./api.js";
import { news } from "./feed.js";
import { channel, coalesced } from "./flow.js";
import { doingOf, isBusy } from "./words.js";

const statuses = new Map();
const doings = new Map();
let heard = new Set();
let isLoaded = false;

export const runsChanged = channel();
export const doingChanged = channel();

/** Newest first, or null until they are known. */
export const latestRuns = () => (isLoaded ? [...statuses.values()].sort((a, b) => b.created - a.created) : null);
export const doing = (run) => doings.get(run) ?? "";

export function followRuns() {
  news.listen(({ kind, data }) => {
    if (kind === "ready") load();
    if (kind === "state") {
      heard.add(data.run);
      statuses.set(data.run, data);
      if (!isBusy(data)) doings.delete(data.run);
      runsChanged.tell(data);
    }
    const text = (kind === "logged" || kind === "live") && doingOf(data.event);
    if (text && text !== doing(data.run)) {
      doings.set(data.run, text);
      doingChanged.tell(data.run);
    }
  });
  load();
}

const load = coalesced(async () => {
  heard = new Set();
  const found = await get("/runs", { limit: 50 }).catch(() => null); // the shell says that the server is away
  if (!found) return;
  // What the stream said while the list was on its way is newer than the list.
  for (const run of statuses.keys()) if (!heard.has(run)) statuses.delete(run);
  for (const status of found.runs) if (!heard.has(status.run)) statuses.set(status.run, status);
  isLoaded = true;
  runsChanged.tell(null);
});
