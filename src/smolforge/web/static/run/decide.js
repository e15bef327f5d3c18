// What the user does with a change: apply all or part of it, undo that, ask for more, discard or download it.

import { address, newKey, post } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button, menu, toast } from "../lib/widgets.js";
import { baseName, count, visible } from "../lib/words.js";
import { requestChanges } from "./revise.js";
import { evidence, verdictHead } from "./verdict.js";

export function decisionBar(watch, comments, selection) {
  const element = h("section.decision", { "aria-label": "Decision" });
  const verifying = h("span.verifying", { role: "status" });
  const act = actions(watch, selection, (text) => (verifying.textContent = text));

  const draw = region(element, ({ total, applied, chosen, notes, discarded, isPassed, folder }) => {
    const left = total - applied;
    const download = (route, label) =>
      h("a.button.quiet", { href: address(`${watch.path}/${route}`), download: true }, icon("down"), label);
    const label =
      chosen < left
        ? `Apply ${chosen} of ${count(left, "file")}`
        : `Apply ${applied ? "the other " : ""}${count(left, "file")}`;
    return [
      h("p.grow.standing", verifying, h("span", standing({ total, applied, chosen, discarded, folder }))),
      menu(
        "More actions",
        left > 0 &&
          !discarded &&
          button("Apply and commit", () => act.apply(true), { style: "quiet", icon: "apply", disabled: !chosen }),
        total > 0 && download("patch", "Download the patch"),
        download("project", "Download the project"),
        !discarded &&
          (left > 0 || !total) &&
          button(applied ? "Discard the rest" : "Discard", act.discard, { style: "quiet.bad", icon: "trash" }),
      ),
      applied > 0 && button("Undo", act.undo, { icon: "undo", "data-key": left ? "undo" : "main" }),
      !discarded &&
        button(
          ["Request changes", notes > 0 && h("span.badge", String(notes))],
          () => requestChanges(watch, comments),
          { "data-key": "revise" },
        ),
      left > 0 &&
        !discarded &&
        button(label, () => act.apply(false), {
          style: isPassed ? "primary" : "",
          icon: "apply",
          disabled: !chosen,
          "data-key": "main",
        }),
    ];
  });
  function show() {
    const { result, diff } = watch;
    element.hidden = !result || result.awaits_approval || !(diff || watch.problems.diff);
    if (element.hidden) return;
    const total = diff?.files.length ?? 0;
    draw({
      total,
      applied: total - selection.pending.length,
      chosen: selection.chosen.length,
      notes: comments.written.length,
      discarded: result.discarded,
      isPassed: result.verdict === "passed",
      folder: visible(baseName(result.dir)),
    });
  }
  watch.on(["run", "diff", "audit"], show);
  comments.changed.listen(show);
  selection.changed.listen(show);
  return element;
}

function standing({ total, applied, chosen, discarded, folder }) {
  if (discarded && !applied) return "This change was discarded.";
  if (!total) return "No file changed.";
  if (applied === total) return [icon("check", "done"), `Applied to ${folder}.`];
  if (applied)
    return `${applied} of ${count(total, "file")} applied to ${folder}${discarded ? ", and the rest discarded" : ""}.`;
  return chosen && chosen < total
    ? "A part of the change is verified again before it is applied."
    : "Your folder is unchanged until you apply.";
}

function actions(watch, selection, say) {
  async function write(body) {
    say(body.files && !body.force ? "Verifying the selected files…" : "");
    const done = await post(`${watch.path}/apply`, body, newKey()).finally(() => say(""));
    if (!done.applied) return confirm("These files do not pass on their own", done.selection, { ...body, force: true });
    selection.reset();
    await watch.reload();
    toast(
      done.changed.length
        ? `Applied ${body.commit ? "and committed " : ""}${count(done.changed.length, "file")}.`
        : "Your folder already has this change.",
    );
  }
  function confirm(title, judgement, body) {
    const why = h("div.card.rows", verdictHead(judgement), evidence(judgement));
    dialog(title, [why, h("p.muted", "Nothing has been written.")], {
      confirm: "Apply anyway",
      style: "danger",
      act: () => write(body),
    });
  }
  return {
    apply(commit) {
      const isWhole = selection.chosen.length === selection.pending.length;
      const files = isWhole
        ? undefined
        : selection.chosen.flatMap(({ path, old_path: old }) => (old ? [path, old] : path));
      const body = { files, commit, tree: watch.diff.tree };
      return isWhole && watch.result.verdict !== "passed"
        ? confirm("This change did not pass", watch.result, body)
        : write(body);
    },
    async undo() {
      const { changed } = await post(`${watch.path}/undo`);
      await watch.reload();
      toast(`Restored ${count(changed.length, "file")}.`);
    },
    discard() {
      dialog("Discard this change?", h("p", "Your folder stays as it is, and the run stays in the history."), {
        confirm: "Discard",
        style: "danger",
        act: () => post(`${watch.path}/discard`).then(watch.refresh),
      });
    },
  };
}
