// Which files of a change are to be applied.

import { keep, recall } from "../lib/drafts.js";
import { channel } from "../lib/flow.js";

export class Selection {
  changed = channel();
  #watch;
  #leftOut;
  #applied = new Set();

  constructor(watch) {
    this.#watch = watch;
    this.#leftOut = new Set(recall(`${watch.id}:left-out`, []));
    watch.on(["audit", "run"], () => {
      this.#applied = new Set(watch.audit?.applied);
      this.changed.tell();
    });
  }

  get isOpen() {
    return Boolean(this.#watch.result) && !this.#watch.result.discarded;
  }

  get pending() {
    return (this.#watch.diff?.files ?? []).filter(({ path }) => !this.isApplied(path));
  }

  get chosen() {
    return this.pending.filter(({ path }) => this.has(path));
  }

  has(path) {
    return !this.#leftOut.has(path);
  }

  isApplied(path) {
    const { state, applied, discarded } = this.#watch.run;
    return this.#applied.has(path) || (state === "succeeded" && applied && !discarded);
  }

  set(paths, isChosen) {
    for (const path of paths) this.#leftOut[isChosen ? "delete" : "add"](path);
    keep(`${this.#watch.id}:left-out`, [...this.#leftOut]);
    this.changed.tell();
  }

  reset() {
    this.set([...this.#leftOut], true);
  }
}
