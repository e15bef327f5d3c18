// Sends the user's message and line comments back to the model.

import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { drafted, type } from "../lib/drafts.js";
import { field, iconButton, pill } from "../lib/widgets.js";
import { count, visible } from "../lib/words.js";
import { linesOf } from "../diff/comments.js";

export function requestChanges(watch, comments) {
  const text = drafted(`${watch.id}:revision`, h("textarea", { rows: 4, required: !comments.written.length }));
  function entry(comment) {
    function remove() {
      comments.remove(comment);
      item.remove();
      text.required = !comments.written.length;
      text.focus();
    }
    const item = h(
      "li.line",
      h(
        "div.grow",
        h(
          "p.hint",
          h("span.mono", visible(comment.path)),
          `, ${linesOf(comment)} `,
          !comments.isCurrent(comment) && pill({ label: "The line has changed since", tone: "warn" }),
        ),
        h("p.wrap", comment.text),
      ),
      iconButton("trash", "Delete comment", remove),
    );
    return item;
  }
  async function act() {
    await watch.continueWith("revise", {
      text: text.value,
      comments: comments.written.map((comment) => {
        const { path, side, line, end_line, text: words, quote } = comment;
        // A line number of an earlier version would point at something else, so such a comment brings its code.
        return { path, side, line, end_line, text: words, quote: comments.isCurrent(comment) ? null : quote };
      }),
    });
    type(text, "");
    comments.clear();
  }
  const { written } = comments;
  const hint = written.length
    ? `Optional. It goes with your ${count(written.length, "line comment")}.`
    : watch.diff?.files.length > 0 && "To comment on a line of the diff, click its number.";
  dialog(
    "Request changes",
    [field("What should change?", text, hint), written.length > 0 && h("ul.card.rows", written.map(entry))],
    { confirm: "Send to the model", act },
  );
}
