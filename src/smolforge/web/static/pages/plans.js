// A project's plans, and one of them in full.

import { get, newKey, post, send } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { drafted, keep, recall, type } from "../lib/drafts.js";
import { coalesced } from "../lib/flow.js";
import { icon } from "../lib/icons.js";
import { go, href, titled } from "../lib/router.js";
import { runsChanged } from "../lib/runs.js";
import { button, empty, failure, field, loading, pageHead } from "../lib/widgets.js";
import { planProgress, planSteps } from "../run/plan.js";
import { planEditor } from "./plan-editor.js";
import { currentProject, projectPicker } from "./project.js";

export function plansPage({ path: [, name], query, signal }, server) {
  titled.tell(name ? `Plan ${name}` : "Plans");
  if (query.has("dir")) keep("project", query.get("dir"));
  return name ? onePlan(name, currentProject(server), signal) : allPlans(server, signal);
}

function allPlans(server, signal) {
  const list = h("div", loading());
  const load = coalesced(async () => {
    try {
      const { plans } = await get("/plans", { dir: currentProject(server) });
      const none = empty("list", "No plans yet", "Write one here, or start a task with “Show me a plan first”.");
      fill(list, plans.length ? h("ul.runs.card", plans.map(row)) : none);
    } catch (error) {
      fill(list, failure(error, load));
    }
  });
  const row = (plan) =>
    h(
      "li",
      h(
        "a.run",
        { href: href("plans", plan.name), "data-key": plan.name },
        icon("list"),
        h("span.run-text", h("span.run-title", plan.name), h("span.meta", h("span", plan.goal))),
        planProgress(plan),
      ),
    );
  runsChanged.listen(load, signal);
  load();
  return h(
    "div.page",
    pageHead(
      "Plans",
      "Steps that a run carries out in order. A step with a check is done only when it passes.",
      projectPicker(server, load),
    ),
    h(
      "div.row",
      button("New plan", () => create(currentProject(server)), { style: "primary", icon: "plus" }),
    ),
    list,
  );
}

function create(dir) {
  const name = drafted("plan:name", h("input", { required: true, placeholder: "export", autocomplete: "off" }));
  const goal = drafted("plan:goal", h("input", { placeholder: "Export the cart as CSV", autocomplete: "off" }));
  async function act() {
    const plan = await send("POST", "/plans", { query: { dir }, body: { name: name.value.trim(), goal: goal.value } });
    for (const each of [name, goal]) type(each, "");
    go("plans", plan.name);
  }
  dialog("New plan", [field("Name", name, "Letters, digits, - _ and ."), field("Goal", goal)], {
    confirm: "Create plan",
    act,
  });
}

function onePlan(name, dir, signal) {
  const body = h("div.stack", loading());
  const draft = `plan:${dir}:${name}`;
  const call = (method, json) => send(method, `/plans/${encodeURIComponent(name)}`, { query: { dir }, body: json });
  const key = newKey();

  const load = coalesced(async () => {
    try {
      const plan = await call("GET");
      if (recall(draft)) edit(plan);
      else show(plan);
    } catch (error) {
      fill(body, failure(error, load));
    }
  });
  function edit(plan) {
    fill(
      body,
      pageHead(name, "Your edit is merged with what a run changes meanwhile."),
      planEditor(plan, draft, (edited) => call("PUT", edited), load),
    );
    body.querySelector("input").focus();
  }
  function show(plan) {
    const carryOut = async () => go("runs", (await post("/runs", { dir, plan: name }, key)).run);
    const remove = () =>
      dialog(`Delete the plan ${name}?`, h("p", "Its steps cannot be brought back."), {
        confirm: "Delete",
        style: "danger",
        act: () => call("DELETE").then(() => go("plans")),
      });
    const isDue = plan.steps.some((step) => step.status !== "done");
    fill(
      body,
      pageHead(
        name,
        plan.goal,
        h(
          "div.row",
          button("Delete", remove, { style: "quiet", "data-key": "delete" }),
          button("Edit", () => edit(plan), { icon: "edit", "data-key": "edit" }),
          button("Carry it out", carryOut, { style: "primary", icon: "play", disabled: !isDue, "data-key": "run" }),
        ),
      ),
      plan.steps.length
        ? h("div.card.padded.stack", planProgress(plan), planSteps(plan, { full: true }))
        : empty(
            "list",
            "No steps yet",
            "",
            button("Add steps", () => edit(plan)),
          ),
    );
  }
  runsChanged.listen(() => body.querySelector("form") || load(), signal);
  load();
  return h("div.page", h("a.back", { href: "#/plans" }, "All plans"), body);
}
