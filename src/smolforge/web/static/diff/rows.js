// The lines of a file's diff as rows, unified or side by side. This runs for every line, so it uses the DOM directly.

const BLOCK = 50; // rows that the browser lays out, or skips, together
const ROW_HEIGHT = 20;

export const textOf = (line) => line.tokens.map(([, text]) => text).join("");

/** The rows, and for each line its `{line, row, gutter}` under "new:12" and "old:11". */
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
  function* rows() {
    for (const hunk of hunks) {
      const heading = `@@ −${hunk.old_start},${hunk.old_lines} +${hunk.new_start},${hunk.new_lines} @@ ${hunk.heading}`;
      yield make("div", "hunk", heading);
      const pairs = paired(hunk.lines);
      const spans = changedSpans(pairs);
      for (const item of isSplit ? pairs : hunk.lines) {
        const row = make("div", "diff-row");
        const cells = (line, sides) =>
          line ? [gutter(row, line, sides), code(line, spans.get(line))] : [make("span", "blank")];
        row.append(
          ...(isSplit ? [...cells(item[0], ["old"]), ...cells(item[1], ["new"])] : cells(item, ["old", "new"])),
        );
        yield row;
      }
    }
  }

  const all = [...rows()];
  for (let start = 0; start < all.length; start += BLOCK) {
    const block = root.appendChild(make("div", "block"));
    block.append(...all.slice(start, start + BLOCK));
    block.style.containIntrinsicBlockSize = `auto ${block.childElementCount * ROW_HEIGHT}px`;
  }
  return { element: root, places };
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

/** For lines that are mostly like their counterpart, the `[from, to]` of what differs, in whole words. */
function changedSpans(pairs) {
  const spans = new Map();
  for (const [old, fresh] of pairs) {
    if (!old || !fresh || old === fresh) continue;
    const [a, b] = [old, fresh].map((line) => textOf(line).match(/[\p{L}\p{M}\p{N}_]+|[^]/gu) ?? []);
    const shortest = Math.min(a.length, b.length);
    let [head, tail] = [0, 0];
    while (head < shortest && a[head] === b[head]) head++;
    while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
    const [before, after] = [a.slice(0, head).join(""), a.slice(a.length - tail).join("")];
    const lengths = [a, b].map((words) => words.join("").length);
    if (3 * (before.trim().length + after.length) < Math.max(...lengths) - (before.length - before.trimStart().length))
      continue;
    spans.set(old, [before.length, lengths[0] - after.length]).set(fresh, [before.length, lengths[1] - after.length]);
  }
  return spans;
}

function code(line, [from, to] = [0, 0]) {
  const element = make("span", `code ${line.kind}`);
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
  return element;
}

function make(tag, style, text) {
  const element = document.createElement(tag);
  element.className = style;
  if (text) element.textContent = text;
  return element;
}
