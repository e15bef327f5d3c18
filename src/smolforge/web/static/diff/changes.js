// A run's change: the file tree beside each file's diff.

import { fill, h } from "../lib/dom.js";
import { keep, recall } from "../lib/drafts.js";
import { checkbox, empty, failure, loading, pill, segmented } from "../lib/widgets.js";
import { count, isBusy } from "../lib/words.js";
import { fileView, lengthOf } from "./file.js";
import { lineCounts } from "./marks.js";
import { notesOf } from "./notes.js";
import { fileTree } from "./tree.js";

const LAYOUTS = [
  ["unified", "Unified"],
  ["split", "Side by side"],
];
const DRAWN_LINES = 12_000; // past these, a file's lines wait for a click
const narrow = matchMedia("(max-width: 760px)");

export function changes(watch, comments, selection, signal) {
  const [head, body] = [h("div.row.wrapping.changes-head"), h("div")];
  const element = h("section.stack.tight.changes", { "aria-label": "Changes" }, head, body);
  const summary = h("div.row.grow");
  const all = checkbox("All files", {
    onchange: ({ target }) =>
      selection.set(
        selection.pending.map(({ path }) => path),
        target.checked,
      ),
  });
  let [views, choosers, drawn] = [new Map(), new Map(), null];
  const reveal = (path, line) => views.get(path)?.reveal(line);

  function chooser({ path }) {
    const box = checkbox("Include", {
      "aria-label": `Include ${path}`,
      onchange: ({ target }) => selection.set([path], target.checked),
    });
    const applied = pill({ label: "Applied", tone: "done" });
    choosers.set(path, { box, applied });
    return [box, applied];
  }
  function showSelection() {
    const [chosen, pending] = [selection.chosen.length, selection.pending.length];
    const canChoose = selection.isOpen && pending > 1;
    for (const [path, { box, applied }] of choosers) {
      applied.hidden = !selection.isApplied(path);
      box.hidden = !applied.hidden || !(canChoose || (selection.isOpen && !selection.has(path)));
      box.control.checked = selection.has(path);
    }
    all.hidden = !canChoose;
    Object.assign(all.control, { checked: chosen === pending, indeterminate: chosen > 0 && chosen < pending });
  }
  function draw() {
    const { diff, result, problems } = watch;
    const notes = notesOf(result);
    const isSplit = recall("layout") === "split" && !narrow.matches;
    const now = JSON.stringify([
      diff?.tree,
      diff?.added,
      diff?.removed,
      [...notes],
      isSplit,
      !diff && problems.diff?.message,
      !diff?.files.length && isBusy(watch.run),
    ]);
    element.classList.toggle("frozen", !selection.isOpen);
    if (now === drawn) return;
    [views, choosers, drawn] = [new Map(), new Map(), now];
    head.hidden = !diff?.files.length;
    if (!diff) return fill(body, problems.diff ? failure(problems.diff, watch.reload) : loading("Loading the diff"));
    if (!diff.files.length)
      return fill(body, empty("file", isBusy(watch.run) ? "No file has changed yet" : "No file changed", ""));

    const written = Map.groupBy(comments.all, ({ path }) => path);
    let room = DRAWN_LINES;
    for (const file of diff.files) {
      const isDeferred = lengthOf(file) > room;
      if (!isDeferred) room -= lengthOf(file);
      const [own, about] = [written.get(file.path) ?? [], notes.get(file.path) ?? []];
      views.set(
        file.path,
        fileView(file, { watch, comments, notes: about, own, isSplit, isDeferred, chooser: chooser(file) }),
      );
    }
    fill(summary, h("h2", `${count(diff.files.length, "file")} changed`), lineCounts(diff));
    fill(
      body,
      h(
        "div.diff",
        fileTree(diff.files, notes, reveal),
        h(
          "div.stack.files",
          [...views.values()].map((view) => view.element),
        ),
      ),
    );
    showSelection();
  }
  function setLayout(layout) {
    keep("layout", layout);
    draw();
  }

  fill(head, summary, all, segmented("Layout of the diff", LAYOUTS, recall("layout", "unified"), setLayout));
  watch.on(["diff", "run"], draw);
  watch.on(["colours"], () => views.forEach((view) => view.repaint()));
  selection.changed.listen(showSelection);
  narrow.addEventListener("change", draw, { signal });
  return { element, reveal };
}
