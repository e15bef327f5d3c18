// One file of a diff, with the verifier's notes and the user's comments on its lines.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { button, iconButton } from "../lib/widgets.js";
import { count, visible } from "../lib/words.js";
import { commentBox } from "./comments.js";
import { fileMark, lineCounts } from "./marks.js";
import { noteBox } from "./notes.js";
import { drawRows, textOf } from "./rows.js";

export const lengthOf = (file) => file.hunks.reduce((sum, hunk) => sum + hunk.lines.length, 0);

/** `isDeferred`: the diff is so long that this file's lines are drawn only when asked for. */
export function fileView(file, { watch, comments, notes, own, isSplit, isDeferred, chooser }) {
  const body = h("div.file-body");
  const name = visible(file.old_path ? `${file.old_path} → ${file.path}` : file.path);
  const toggle = iconButton("chevron", `Show ${name}`, () => setOpen(body.hidden), { "aria-expanded": true });
  const element = h(
    "section.card.file",
    { "aria-label": name },
    h("header.file-head", toggle, fileMark(file), h("h3.mono.grow.wrap", name), lineCounts(file), chooser),
    body,
  );
  let places = new Map();
  let repaint = null;
  let anchor = null; // the line last commented on, from which Shift extends a range

  function setOpen(isOpen) {
    body.hidden = !isOpen;
    toggle.ariaExpanded = String(isOpen);
  }
  function draw(shown, written) {
    const rows =
      shown.hunks.length > 0 &&
      !isDeferred &&
      drawRows(shown.hunks, isSplit && file.status !== "added" && file.status !== "deleted");
    places = rows ? rows.places : new Map();
    repaint = rows ? rows.repaint : null;
    const loose = notes.filter((note) => !places.has(`new:${note.line}`));
    fill(
      body,
      shown.notes.map((text) => h("p.file-remark", text)),
      loose.map((note) => noteBox(note, false)),
      rows ? rows.element : placeholder(shown),
    );
    for (const note of notes) places.get(`new:${note.line}`)?.row.append(noteBox(note, true));
    for (const comment of written) if (comments.isCurrent(comment)) attach(comment);
    if (rows) steer(rows.element, begin);
  }
  function placeholder(shown) {
    const redraw = (whole) => {
      isDeferred = false;
      draw(
        whole,
        comments.all.filter(({ path }) => path === file.path),
      );
    };
    const load = async () => redraw((await get(`${watch.path}/diff`, { path: file.path })).files[0]);
    if (shown.omitted === "binary") return h("p.file-remark", "A binary file, which is not shown.");
    if (shown.omitted && shown !== file)
      return h("p.file-remark", "It is too large to show. Download the patch to read it.");
    if (shown.omitted) return h("p.file-remark", "This diff is large. ", button("Load it", load, { style: "small" }));
    if (shown.hunks.length)
      return h(
        "p.file-remark",
        button(`Show ${count(lengthOf(shown), "line")}`, () => redraw(shown), { style: "small" }),
      );
    return (
      !shown.notes.length &&
      h("p.file-remark", file.status === "renamed" ? "Renamed, and otherwise the same." : "An empty file.")
    );
  }
  function attach(comment) {
    const place = places.get(`${comment.side}:${comment.end_line ?? comment.line}`);
    return place?.row.appendChild(commentBox(comments, comment, () => place.gutter.focus()));
  }
  function begin(at, isRange) {
    if (!watch.result || watch.result.discarded) return;
    const [side, digits] = at.split(":");
    const ends = [Number(digits), isRange && anchor?.side === side ? anchor.line : Number(digits)];
    const [line, end] = [Math.min(...ends), Math.max(...ends)];
    const earlier = comments.all.find(({ id }) => id === anchor?.id);
    const text = end > line && earlier?.isOpen ? earlier.text : "";
    if (earlier?.isOpen && earlier.text === text) comments.remove(earlier);
    anchor = comments.add({
      path: file.path,
      side,
      line,
      end_line: end > line ? end : null,
      text,
      quote: textOf(places.get(`${side}:${line}`).line),
    });
    attach(anchor).querySelector("textarea").focus();
  }
  function reveal(line) {
    setOpen(true);
    if (isDeferred) body.querySelector(".file-remark button")?.click();
    const place = places.get(`new:${line}`);
    (place?.row ?? element).scrollIntoView({ block: place ? "center" : "start" });
    (place?.gutter ?? toggle).focus({ preventScroll: true });
  }

  draw(file, own);
  return { element, reveal, repaint: () => repaint?.() };
}

/** A file's lines are one stop for Tab, and the arrow keys move among them. */
function steer(lines, begin) {
  const gutters = [...lines.querySelectorAll(".gutter")];
  let stop = gutters[0];
  stop.tabIndex = 0;
  lines.addEventListener(
    "click",
    ({ target, shiftKey }) => target.matches(".gutter") && begin(target.dataset.at, shiftKey),
  );
  lines.addEventListener("focusin", ({ target }) => {
    if (!target.matches(".gutter")) return;
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  lines.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.target !== stop) return;
    let index = gutters.indexOf(stop) + step;
    if (gutters[index]?.dataset.at === stop.dataset.at) index += step; // the other half of an unchanged row
    if (!gutters[index]) return;
    event.preventDefault();
    gutters[index].focus();
  });
}
