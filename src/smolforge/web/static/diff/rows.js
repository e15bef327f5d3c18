// The lines of a file's diff as rows, unified or side by side. This runs for every line, so it uses the DOM directly.

const BLOCK = 50; // rows that the browser lays out, or skips, together
const ROW_HEIGHT = 20;
const SIDES = ["old", "new"];

export const textOf = (line) => line.tokens.map(([, text]) => text).join("");

/** The rows; each line's `{line, row, gutter}` under "new:12" and "old:11"; and `repaint`, for new tokens. */
export function drawRows(hunks, isSplit) {
  const root = make("div", isSplit ? "lines split" : "lines");
  const places = new Map();
  const last = hunks.at(-1);
  const widest = Math.max(last.old_start + last.old_lines, last.new_start + last.new_lines);
  root.style.setProperty("--digits", Math.max(2, String(widest).length));

  function gutter(row, line, sides) {
    const side = sides.findLast((each) => line[each] != null);
    const element = make("button", `gutter ${line.kind}`);
    element.tabIndex = -1;
    element.ariaLabel = `Comment on ${line.kind === "context" ? "" : `${line.kind} `}line ${line[side]}`;
    element.dataset.at = line.new == null ? `old:${line.old}` : `new:${line.new}`;
    for (const each of sides) {
      element.setAttribute(`data-${each}`, line[each] ?? "");
      if (line[each] != null) places.set(`${each}:${line[each]}`, { line, row, gutter: element });
    }
    return element;
  }
  const blocks = [];
  function append(row, cells = []) {
    if (!blocks.length || blocks.at(-1).rows === BLOCK) blocks.push(new Block(root));
    blocks.at(-1).add(row, cells);
  }
  for (const hunk of hunks) {
    append(
      make(
        "div",
        "hunk",
        `@@ −${hunk.old_start},${hunk.old_lines} +${hunk.new_start},${hunk.new_lines} @@ ${hunk.heading}`,
      ),
    );
    const pairs = paired(hunk.lines);
    const pairOf = new Map(pairs.flatMap((pair) => pair.map((line) => [line, pair])));
    for (const shown of isSplit ? pairs : hunk.lines.map((line) => [line])) {
      const row = make("div", "diff-row");
      const cells = [];
      shown.forEach((line, column) => {
        if (!line) return row.append(make("span", "blank"));
        const cell = make("span", `code ${line.kind}`, textOf(line));
        row.append(gutter(row, line, isSplit ? [SIDES[column]] : SIDES), cell);
        cells.push({ cell, line, pair: pairOf.get(line) });
      });
      append(row, cells);
    }
  }
  for (const block of blocks) block.element.style.containIntrinsicBlockSize = `auto ${block.rows * ROW_HEIGHT}px`;
  blocks[0].paint();
  return { element: root, places, repaint: () => blocks.forEach((block) => block.repaint()) };
}

/** Every line's text is in the page at once, to be found and copied. It is coloured when it comes near the screen. */
class Block {
  element = make("div", "block");
  rows = 0;
  #cells = [];
  #isPainted = false;

  constructor(parent) {
    parent.append(this.element);
    this.element.addEventListener(
      "contentvisibilityautostatechange",
      ({ skipped }) => skipped || this.#isPainted || this.paint(),
    );
  }

  add(row, cells) {
    this.element.append(row);
    this.#cells.push(...cells);
    this.rows += 1;
  }

  paint() {
    this.#isPainted = true;
    for (const { cell, line, pair } of this.#cells) colour(cell, line, changedSpan(line, pair));
  }

  repaint() {
    if (this.#isPainted) this.paint();
  }
}

/** `[old, new]` for each row of the side-by-side view. */
function paired(lines) {
  const pairs = [];
  let unmatched = 0;
  for (const line of lines) {
    if (line.kind === "removed") pairs.push([line, null]);
    else if (line.kind === "context") unmatched = pairs.push([line, line]);
    else if (unmatched < pairs.length) pairs[unmatched++][1] = line;
    else unmatched = pairs.push([null, line]);
  }
  return pairs;
}

/** If the line is mostly like its counterpart, the `[from, to]` of what differs, in whole words. */
function changedSpan(line, [old, fresh]) {
  if (!old || !fresh || old === fresh) return [0, 0];
  const [a, b] = [old, fresh].map((each) => textOf(each).match(/[\p{L}\p{M}\p{N}_]+|[^]/gu) ?? []);
  const shortest = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [before, after] = [a.slice(0, head).join(""), a.slice(a.length - tail).join("")];
  const longest = Math.max(textOf(old).trimStart().length, textOf(fresh).trimStart().length);
  const isAlike = 3 * (before.trimStart().length + after.length) >= longest;
  return isAlike ? [before.length, textOf(line).length - after.length] : [0, 0];
}

function colour(element, line, [from, to]) {
  element.replaceChildren();
  const add = (style, text) => text && element.append(style ? make("span", style, text) : text);
  let at = 0;
  for (const [kind, text] of line.tokens) {
    const style = kind && `t-${kind}`;
    const [start, end] = [Math.max(0, from - at), Math.max(0, to - at)];
    if (start < end && start < text.length) {
      add(style, text.slice(0, start));
      add(`${style} changed`, text.slice(start, end));
      add(style, text.slice(end));
    } else {
      add(style, text);
    }
    at += text.length;
  }
  if (line.no_newline) add("no-newline", "no newline at the end");
}

function make(tag, style, text) {
  const element = document.createElement(tag);
  element.className = style;
  if (text) element.textContent = text;
  return element;
}
