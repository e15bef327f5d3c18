// How a changed file is labelled in lists and headings.

import { h } from "../lib/dom.js";
import { number } from "../lib/words.js";

const TONES = { added: "good", modified: "warn", deleted: "bad", renamed: "info" };

export function fileMark({ status }) {
  return h(
    `span.file-mark.${TONES[status]}`,
    { role: "img", "aria-label": status, title: status },
    status[0].toUpperCase(),
  );
}

export function lineCounts({ added, removed }) {
  return h(
    "span.line-counts",
    added > 0 && h("span.good", `+${number(added)}`),
    removed > 0 && h("span.bad", `−${number(removed)}`),
  );
}
