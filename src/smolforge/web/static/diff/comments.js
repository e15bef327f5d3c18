// Comments on lines. Each keystroke is kept in the browser until they are sent as a request for changes.

import { newKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { keep, recall } from "../lib/drafts.js";
import { channel } from "../lib/flow.js";
import { icon } from "../lib/icons.js";
import { button, form, iconButton, submit } from "../lib/widgets.js";
import { textOf } from "./rows.js";

export function linesOf({ side, line, end_line: end }) {
  return `${side === "old" ? "old " : ""}${end ? `lines ${line}–${end}` : `line ${line}`}`;
}

export class Comments {
  changed = channel();
  #watch;

  constructor(watch) {
    this.#watch = watch;
  }

  /** Read anew each time, since another tab may have added some. */
  get all() {
    return recall(`${this.#watch.id}:comments`, []);
  }

  get written() {
    return this.all.filter(({ text }) => text.trim());
  }

  /** Whether its line still says what it did. */
  isCurrent({ path, side, line, quote, tree }) {
    const { diff } = this.#watch;
    if (tree === diff?.tree) return true;
    const hunks = diff?.files.find((file) => file.path === path)?.hunks ?? [];
    return hunks.some((hunk) => hunk.lines.some((each) => each[side] === line && textOf(each) === quote));
  }

  add(place) {
    const comment = { id: newKey(), text: "", isOpen: true, tree: this.#watch.diff.tree, ...place };
    this.#store([...this.all, comment]);
    return comment;
  }

  update(comment, change) {
    Object.assign(comment, change);
    const { all } = this;
    this.#store(
      all.some(({ id }) => id === comment.id)
        ? all.map((each) => (each.id === comment.id ? comment : each))
        : [...all, comment],
    );
  }

  remove({ id }) {
    this.#store(this.all.filter((each) => each.id !== id));
    document.querySelector(`[data-comment="${id}"]`)?.remove();
  }

  clear() {
    for (const comment of this.all) this.remove(comment);
  }

  #store(all) {
    keep(`${this.#watch.id}:comments`, all);
    this.changed.tell();
  }
}

/** `leave` takes the focus back to the comment's line. */
export function commentBox(comments, comment, leave) {
  const element = h("div.note.comment", { "data-comment": comment.id });
  function remove() {
    comments.remove(comment);
    leave();
  }
  function settle() {
    if (!comment.text.trim()) return remove();
    comments.update(comment, { isOpen: false });
    show();
    leave();
  }
  function edit() {
    comments.update(comment, { isOpen: true });
    show().querySelector("textarea").focus();
  }
  function editor() {
    const text = h("textarea", {
      "aria-label": `Your comment on ${linesOf(comment)}`,
      placeholder: "What should change here?",
      rows: 2,
      value: comment.text,
      oninput: () => comments.update(comment, { text: text.value }),
      onkeydown: ({ key }) => key === "Escape" && settle(),
    });
    return form(
      "stack.tight.grow",
      settle,
      text,
      h(
        "div.actions",
        h("span.hint.grow", `On ${linesOf(comment)}`),
        button("Delete", remove, { style: "quiet.small" }),
        submit("Add comment", "primary.small"),
      ),
    );
  }
  const show = () =>
    fill(
      element,
      comment.isOpen
        ? editor()
        : [
            icon("comment", "info"),
            h(
              "div.grow",
              h("p.hint", `Your comment on ${linesOf(comment)}, sent when you request changes`),
              h("p.wrap", comment.text),
            ),
            iconButton("edit", "Edit comment", edit),
            iconButton("trash", "Delete comment", remove),
          ],
    );
  return show();
}
