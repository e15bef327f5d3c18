// Edits a plan's goal and steps. The edit is a draft until it is saved, together with the plan that it began from.

import { fill, h } from "../lib/dom.js";
import { keep, recall } from "../lib/drafts.js";
import { button, field, form, iconButton, select, submit } from "../lib/widgets.js";
import { lines } from "../lib/words.js";

const STATUSES = [
  ["todo", "To do"],
  ["doing", "Begun"],
  ["done", "Done"],
];
const blank = () => ({ id: "", title: "", criteria: [], check: "", after: [], status: "todo" });

export function planEditor(stored, draft, save, done) {
  const { base, plan } = recall(draft) ?? { base: stored, plan: structuredClone(stored) };
  const steps = h("ol.stack");
  const store = () => keep(draft, { base, plan });
  const bound = (record, name, read = String, write = String) => ({
    value: write(record[name]),
    oninput: ({ target }) => {
      record[name] = read(target.value);
      store();
    },
  });
  function rearrange(change) {
    change(plan.steps);
    store();
    show();
  }
  function remove(gone) {
    const inherited = (step) => [...new Set(step.after.flatMap((id) => (id === gone.id ? gone.after : id)))];
    for (const step of plan.steps) step.after = inherited(step);
    rearrange((all) => all.splice(all.indexOf(gone), 1));
  }
  function add() {
    rearrange((all) => all.push(blank()));
    steps.lastChild.querySelector("input").focus();
  }
  function editor(step, index) {
    const label = step.id ? `Step ${step.id}` : "New step";
    const mover = (name, by) =>
      iconButton(name, `Move ${name}`, () => rearrange((all) => all.splice(index + by, 0, ...all.splice(index, 1))), {
        disabled: !plan.steps[index + by],
        "data-key": `${name}:${step.id}:${step.title}`,
      });
    return h(
      "li",
      h(
        "div.card.padded.stack",
        { role: "group", "aria-label": label },
        h(
          "div.row",
          h("h2.grow", label),
          mover("up", -1),
          mover("down", 1),
          iconButton("trash", "Remove step", () => remove(step)),
        ),
        field("Title", h("input", { required: true, ...bound(step, "title") })),
        h(
          "div.grid",
          field(
            "Criteria",
            h("textarea", { rows: 1, ...bound(step, "criteria", lines, (all) => all.join("\n")) }),
            "One on each line.",
          ),
          field("Check", h("input.mono", bound(step, "check")), "A command that must pass."),
          field(
            "After steps",
            h(
              "input",
              bound(
                step,
                "after",
                (text) => text.split(/[\s,]+/).filter(Boolean),
                (all) => all.join(", "),
              ),
            ),
            "Their numbers, such as 1, 2.",
          ),
          field("Status", select(STATUSES, bound(step, "status")), "Marking it done runs its check."),
        ),
      ),
    );
  }
  const show = () => fill(steps, plan.steps.map(editor));
  function leave() {
    keep(draft, null);
    return done();
  }

  if (!plan.steps.length && !recall(draft)) plan.steps.push(blank());
  show();
  return form(
    "stack",
    () => save({ base, plan }).then(leave),
    field("Goal", h("input", bound(plan, "goal"))),
    steps,
    h(
      "div.actions",
      h("div.grow", button("Add a step", add, { icon: "plus" })),
      button("Cancel", leave),
      submit("Save plan"),
    ),
  );
}
