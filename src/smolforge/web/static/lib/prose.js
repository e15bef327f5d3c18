// The little Markdown that a model's words need: fences, lists, headings, code and bold. Links and HTML stay text.

import { h } from "./dom.js";

const FENCE = /^ {0,3}(`{3,}|~{3,})/;
const ITEM = /^ {0,8}(?:[-*•]|(\d{1,9})[.)]) +/;
const HEADING = /^#{1,6} +/;
const INLINE = /(`[^`\n]{1,500}`|\*\*[^*\s][^*\n]{0,500}\*\*)/;

export function prose(text) {
  const root = h("div.prose");
  let block = null;
  let fence = "";
  const begin = (element) => (block = root.appendChild(element));
  for (const line of text.split(/\r?\n/)) {
    const item = ITEM.exec(line);
    if (fence) {
      if (line.trim().startsWith(fence) && !line.trim().replaceAll(fence[0], "")) [fence, block] = ["", null];
      else block.append(`${line}\n`);
    } else if (FENCE.test(line)) {
      fence = FENCE.exec(line)[1];
      begin(h("pre.output", { tabindex: 0 }));
    } else if (!line.trim()) {
      block = null;
    } else if (HEADING.test(line)) {
      root.append(h("p", h("strong", inline(line.replace(HEADING, "")))));
      block = null;
    } else if (item) {
      const tag = item[1] ? "ol" : "ul";
      if (block?.localName !== tag) begin(h(tag, { start: item[1] }));
      block.append(h("li", inline(line.slice(item[0].length))));
    } else if (block) {
      (block.localName === "p" ? block : block.lastChild).append(h("span", "\n", inline(line)));
    } else {
      begin(h("p", inline(line)));
    }
  }
  return root;
}

export function inline(text) {
  return text.split(INLINE).map((part, index) => {
    if (index % 2 === 0) return part;
    return part[0] === "`" ? h("code", part.slice(1, -1)) : h("strong", inline(part.slice(2, -2)));
  });
}
