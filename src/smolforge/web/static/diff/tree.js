// The changed files as a tree of folders.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { baseName, count, visible } from "../lib/words.js";
import { fileMark } from "./marks.js";

export function fileTree(files, notes, reveal) {
  function leaf(file) {
    const many = notes.get(file.path)?.length;
    return h(
      "li",
      h(
        "button.tree-item",
        { type: "button", title: file.path, onclick: () => reveal(file.path) },
        fileMark(file),
        h("span.grow.clip", visible(baseName(file.path))),
        many > 0 && h("span.badge.warn", { role: "img", "aria-label": count(many, "note") }, String(many)),
      ),
    );
  }
  function branch(entries, depth) {
    const groups = Map.groupBy(entries, ({ parts }) => (parts.length > depth + 1 ? parts[depth] : null));
    return h(
      "ul",
      [...groups].map(([name, inside]) =>
        name === null ? inside.map(({ file }) => leaf(file)) : folder(inside, depth),
      ),
    );
  }
  function folder(entries, depth) {
    const { parts } = entries[0];
    let end = depth + 1; // folders that hold only one folder share a row
    while (entries.every((each) => each.parts.length > end + 1 && each.parts[end] === parts[end])) end++;
    const name = visible(parts.slice(depth, end).join("/"));
    return h(
      "li",
      h(
        "details",
        { open: true },
        h("summary.tree-item", icon("folder", "plain"), h("span.grow.clip", name)),
        branch(entries, end),
      ),
    );
  }
  return h(
    "nav.tree",
    { "aria-label": "Changed files" },
    branch(
      files.map((file) => ({ file, parts: file.path.split("/") })),
      0,
    ),
  );
}
