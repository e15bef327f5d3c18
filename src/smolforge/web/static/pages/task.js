// The form that starts a task, above the runs that are under way or wait for a review.

import { newKey, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { drafted, keep, recall, type } from "../lib/drafts.js";
import { go, titled } from "../lib/router.js";
import { latestRuns, runsChanged } from "../lib/runs.js";
import { checkbox, field, fold, form, pageHead, submit } from "../lib/widgets.js";
import { isBusy, lines } from "../lib/words.js";
import { optionFields } from "./options.js";
import { currentProject, projectPicker } from "./project.js";
import { runList } from "./run-list.js";

const OPEN_RUNS = 20;

export function taskPage({ signal }, server) {
  titled.tell("New task");
  return h(
    "div.page.narrow",
    pageHead("What should be done?", "The work happens in a private copy. Your folder changes only when you apply it."),
    taskForm(server),
    openRuns(signal),
  );
}

function taskForm(server) {
  const request = drafted(
    "task:request",
    h("textarea.request", {
      "aria-label": "Request",
      required: true,
      "data-autofocus": true,
      placeholder: "Describe a bug to fix, a feature to add or a project to make",
    }),
  );
  const criteria = drafted("task:criteria", h("textarea", { rows: 2, placeholder: "An empty cart costs 0" }));
  const folder = drafted("task:folder", h("input", { placeholder: "Only for a new project", autocomplete: "off" }));
  const flag = (name, label) =>
    checkbox(label, {
      name,
      checked: recall(`task:${name}`, false),
      onchange: ({ target }) => keep(`task:${name}`, target.checked || null),
    });
  const options = optionFields(server);

  async function start() {
    const body = {
      request: request.value,
      dir: currentProject(server),
      new_folder: folder.value.trim() || undefined,
      criteria: lines(criteria.value),
      options: options.chosen(),
      plan_first: element.elements.plan_first.checked,
      apply: element.elements.apply.checked,
    };
    const { run } = await post("/runs", body, keyFor(body));
    for (const each of [request, criteria, folder]) type(each, "");
    for (const name of ["sent", "plan_first", "apply"]) keep(`task:${name}`, null);
    go("runs", run);
  }

  const element = form(
    "card.padded.stack",
    start,
    request,
    field("Acceptance criteria", criteria, "Optional. One on each line."),
    h(
      "div.grid",
      projectPicker(server, () => {}),
      field("New folder in it", folder),
      options.main,
    ),
    fold([h("span", "Checks and limits"), options.changed], () => options.more, { style: "plain" }),
    h(
      "div.actions",
      h("div.row.grow.wrapping", flag("plan_first", "Show me a plan first"), flag("apply", "Apply if it passes")),
      submit("Start task"),
    ),
  );
  element.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  return element;
}

/** The same form sent again, after its answer was lost, must not start a second run. */
function keyFor(body) {
  const [json, sent] = [JSON.stringify(body), recall("task:sent")];
  const key = sent?.json === json ? sent.key : newKey();
  keep("task:sent", { json, key });
  return key;
}

function openRuns(signal) {
  const list = runList({ signal });
  const element = h("section.stack.tight", h("h2.eyebrow", "Open runs"), list.element);
  function show() {
    const runs = latestRuns() ?? [];
    const open = [
      ...runs.filter(isBusy),
      ...runs.filter((status) => status.state === "waiting_for_review").slice(0, OPEN_RUNS),
    ];
    element.hidden = !open.length;
    list.show(open);
  }
  runsChanged.listen(show, signal);
  show();
  return element;
}
