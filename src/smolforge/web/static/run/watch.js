// All that is known of one run, kept current from the stream.

import { get, post } from "../lib/api.js";
import { news } from "../lib/feed.js";
import { channel, coalesced } from "../lib/flow.js";
import { go } from "../lib/router.js";
import { isBusy } from "../lib/words.js";

const MOVES_FILES = new Set(["Snapshot", "RunEnded", "Rebased", "Rewound"]);
const MOVES_AUDIT = new Set([
  "BaselineChecked",
  "Verified",
  "AttemptEnded",
  "RunEnded",
  "SelectionVerified",
  "Applied",
  "Undone",
]);

const outline = ({ tree, files }) =>
  JSON.stringify([tree, files.map((file) => file.hunks.map((hunk) => hunk.lines.length))]);

/**
 * `changed` tells which part is new: "run" (the status, with the result once there is one), "events", "diff", its
 * "colours", or "audit". A part that could not be loaded has its error in `problems`.
 */
export class Watch {
  run = null;
  events = [];
  diff = null;
  audit = null;
  problems = {};
  changed = channel();
  #signal;
  #early = []; // events that came while the log was being fetched; null at other times
  #heard = null;

  constructor(id, signal) {
    this.id = id;
    this.path = `/runs/${encodeURIComponent(id)}`;
    this.#signal = signal;
    news.listen((frame) => this.#hear(frame), signal);
    this.reload();
  }

  get result() {
    return this.run && !isBusy(this.run) && "reason" in this.run ? this.run : null;
  }

  /** Calls `listener` now, and whenever one of these parts changes. */
  on(parts, listener) {
    this.changed.listen((part) => parts.includes(part) && listener(), this.#signal);
    listener();
  }

  cancel() {
    return post(`${this.path}/cancel`).then(this.refresh);
  }

  /** Sets the run to work again, and has the page follow it. */
  async continueWith(route, body) {
    await post(`${this.path}/${route}`, body);
    await this.refresh();
    if (!this.#signal.aborted) go("runs", this.id);
  }

  reload = coalesced(async () => {
    await this.refresh();
    if (this.problems.run) return;
    await Promise.all([(!this.diff || this.problems.diff) && this.#loadDiff(), this.#loadLog(), this.loadAudit()]);
    const latest = this.events.findLast(({ event }) => event.type === "Snapshot" || event.type === "RunEnded");
    if (latest && latest.event.tree !== this.diff?.tree) await this.#loadDiff();
  });

  refresh = this.#loader("run", async () => {
    this.#heard = null;
    const run = await get(this.path, { diff: false });
    this.run = { ...run, ...this.#heard }; // a state that came meanwhile is newer, and has asked for another fetch
    this.id = run.run; // the address may have had only a prefix of it
  });

  #loadDiff = this.#loader("diff", async () => {
    // Highlighting takes the server most of the time, so the lines are shown first and coloured afterwards.
    const diff = await get(`${this.path}/diff`, { highlight: false });
    if (this.diff && outline(diff) === outline(this.diff)) return;
    this.diff = diff;
    if (diff.files.some((file) => file.hunks.length)) this.#loadColours();
  });

  #loadColours = this.#loader("colours", async () => {
    const coloured = await get(`${this.path}/diff`);
    if (outline(coloured) !== outline(this.diff)) return;
    const [from, to] = [coloured, this.diff].map(({ files }) =>
      files.flatMap((file) => file.hunks).flatMap((hunk) => hunk.lines),
    );
    to.forEach((line, index) => (line.tokens = from[index].tokens));
  });

  loadAudit = this.#loader("audit", async () => {
    if (this.run?.started || this.events.length) this.audit = await get(`${this.path}/audit`);
  });

  #loadLog = this.#loader("events", async () => {
    const isFirst = !this.events.length;
    this.#early ??= [];
    for (let more = true; more;) {
      const part = await get(`${this.path}/log`, { after: this.events.at(-1)?.id ?? 0 });
      this.#add(part.events, !isFirst);
      more = part.more;
    }
    const early = this.#early;
    this.#early = null; // only now: after a failure, a later event must not hide the gap before it
    this.#add(early, true);
  });

  #loader(part, load) {
    return coalesced(async () => {
      if (this.#signal.aborted) return;
      try {
        await load();
        delete this.problems[part];
      } catch (error) {
        if (error.code === undefined) throw error;
        this.problems[part] = error;
      }
      this.changed.tell(part);
    });
  }

  #hear({ kind, data }) {
    if (kind === "ready") {
      this.#early ??= [];
      this.reload();
    }
    if (data?.run !== this.id) return;
    if (kind === "state") {
      this.#heard = data;
      this.refresh();
    } else if (kind === "logged" && this.#early) {
      this.#early.push(data);
    } else if (kind === "logged") {
      this.#add([data], true);
      this.changed.tell("events");
    }
  }

  #add(entries, mayBeNews) {
    const types = new Set();
    for (const entry of entries) {
      if (entry.id <= (this.events.at(-1)?.id ?? 0)) continue;
      this.events.push(entry);
      types.add(entry.event.type);
    }
    const has = (wanted) => [...types].some((type) => wanted.has(type));
    if (mayBeNews && has(MOVES_FILES)) this.#loadDiff();
    if ((mayBeNews || !this.audit) && has(MOVES_AUDIT)) this.loadAudit();
  }
}
