// One call of a tool, and then what it gave.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { fold, output, pill } from "../lib/widgets.js";
import { argumentsOf, firstLine, subjectOf, visible } from "../lib/words.js";

const TOOLS = new Map([
  ["sh", ["terminal", ""]],
  ["read", ["file", "Read"]],
  ["search", ["search", "Search"]],
  ["write", ["edit", "Write"]],
  ["edit", ["edit", "Edit"]],
  ["install", ["apply", "Install"]],
  ["fetch", ["globe", "Fetch"]],
]);
const ENDING = /\[(exit -?\d+|stopped at the limit on \w+)\]$/;

export function callEntry(call) {
  const [name, verb] = TOOLS.get(call.name) ?? ["play", call.name];
  const subject = subjectOf(call);
  const title = firstLine(subject, 300);
  const [mark, result] = [h("span.call-mark", icon("spinner", "info")), h("div")];
  const summary = [icon(name, "plain"), verb && h("span", verb), h("span.mono.grow.clip", title), mark];
  const element = fold(summary, () => [given(call, title !== subject.trim()), result], { style: "card.call" });

  function finish({ output: text, ok }) {
    const shown = text.split("\n\n<instructions ")[0];
    const ending = call.name === "sh" && ENDING.exec(shown.slice(-60));
    fill(mark, (ending || !ok) && pill({ label: ending ? ending[1] : "refused", tone: ending ? "bad" : "warn" }));
    fill(result, output(ending ? shown.slice(0, -ending[0].length) : shown, call.name === "sh" ? "tail" : ""));
    if (call.name === "sh" || !ok) element.open = true;
  }
  return { element, finish };
}

function given(call, isCut) {
  const { old, new: fresh, content } = argumentsOf(call);
  const block = (style, text) =>
    typeof text === "string" &&
    text &&
    h(`pre.output.${style}`, { tabindex: 0 }, visible(text.replaceAll("\r\n", "\n")));
  if (call.name === "edit" || call.name === "write") return [block("removed", old), block("added", fresh ?? content)];
  if (call.name === "sh") return isCut && block("", subjectOf(call));
  return !TOOLS.has(call.name) && block("", call.arguments);
}
