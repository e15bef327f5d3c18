// The review: the verdict and its evidence first, then the model's words, the diff and the decision.

import { get, post, request } from "../lib/api.js";
import { fill, h, region } from "../lib/dom.js";
import { prose } from "../lib/prose.js";
import { href } from "../lib/router.js";
import { button, callout, card, link, loading } from "../lib/widgets.js";
import { cost, count, duration, isBusy, number } from "../lib/words.js";
import { changes } from "../diff/changes.js";
import { Comments } from "../diff/comments.js";
import { Selection } from "../diff/selection.js";
import { decisionBar } from "./decide.js";
import { planSteps } from "./plan.js";
import { requestChanges } from "./revise.js";
import { verdictCard } from "./verdict.js";

export function reviewTab(watch, signal) {
  const [top, picture] = [h("div.review-top"), h("div.picture")];
  const [comments, selection] = [new Comments(watch), new Selection(watch)];
  const diff = changes(watch, comments, selection, signal);
  const bar = decisionBar(watch, comments, selection);

  const showTop = region(top, (result, busy, criteria) => {
    if (!result)
      return (
        busy &&
        callout(
          "info",
          "spinner",
          "The run is still working. These are its files so far, and they have no verdict yet.",
        )
      );
    if (result.awaits_approval && result.plan) return proposal(watch, result, comments);
    return [verdictCard(watch, result, criteria, diff.reveal), account(result)];
  });
  const showPicture = region(picture, (tree) => tree && screenshot(watch, signal));
  watch.on(["run", "audit", "diff"], () => {
    const { result } = watch;
    // Applying changes the status and not the evidence, so what the user has opened stays open.
    showTop(result && { ...result, state: 0, applied: 0, worker: 0 }, isBusy(watch.run), watch.audit?.criteria ?? []);
    showPicture(result?.files.length && watch.diff?.tree);
    diff.element.hidden = Boolean(result?.awaits_approval);
  });
  return h("div.stack.review", top, picture, diff.element, bar);
}

function account({ summary, assumptions, questions, usage, model }) {
  const list = (title, items) =>
    items.length > 0 &&
    h(
      "div",
      h("h3.eyebrow", title),
      h(
        "ul.bullets",
        items.map((item) => h("li", item)),
      ),
    );
  const spent = usage.requests > 0 && [
    count(usage.requests, "request"),
    `${number(usage.input_tokens + usage.output_tokens)} tokens`,
    usage.cost_usd > 0 && cost(usage),
  ];
  return card(
    ["Summary", h("span.hint", "Not part of the verdict")],
    prose(summary),
    list("Assumptions", assumptions),
    list(
      "Questions",
      questions.map(({ question, answer }) => [
        question,
        " ",
        h("span.muted", answer ? `You said: ${answer}` : "Nobody answered."),
      ]),
    ),
    h(
      "div.spent",
      model && h("p.meta", model),
      h(
        "p.meta",
        [...(spent || []), duration(usage.seconds)].filter(Boolean).map((text) => h("span", text)),
      ),
    ),
  );
}

function proposal(watch, { plan, dir, assumptions, discarded }, comments) {
  const approve = () => watch.continueWith("resume");
  const steps = h("div", planSteps(plan, { full: true }));
  // It is approved as it is stored, and the user may have edited it since it was proposed.
  get("/plans", { dir }).then(
    ({ plans }) => fill(steps, planSteps(plans.find(({ name }) => name === plan.name) ?? plan, { full: true })),
    () => {},
  );
  return card(
    discarded ? `The plan ${plan.name}` : `The plan ${plan.name} awaits your approval`,
    plan.goal && h("p", plan.goal),
    steps,
    assumptions.map((text) => h("p.muted", `Assumed: ${text}`)),
    !discarded &&
      h(
        "div.actions",
        button("Discard", () => post(`${watch.path}/discard`).then(watch.refresh), { style: "quiet" }),
        link(`${href("plans", plan.name)}?${new URLSearchParams({ dir })}`, "Edit it"),
        button("Request changes", () => requestChanges(watch, comments)),
        button("Approve and start", approve, { style: "primary", icon: "play" }),
      ),
  );
}

function screenshot(watch, signal) {
  const element = h("div");
  async function load() {
    const { offer } = await get(`${watch.path}/preview`).catch(() => ({}));
    if (!offer?.kind || !offer.can_screenshot) return;
    const frame = h("div.shot", loading("Taking a screenshot"));
    fill(
      element,
      card(["Screenshot", h("a", { href: href("runs", watch.id, "try") }, "Open the live preview")], frame),
    );
    try {
      const src = URL.createObjectURL(await (await request("GET", `${watch.path}/screenshot`)).blob());
      signal.addEventListener("abort", () => URL.revokeObjectURL(src));
      fill(frame, h("img", { src, alt: "The project's first page, with this change" }));
    } catch (error) {
      fill(frame, callout("warn", "alert", `No screenshot could be taken. ${error.message}`));
    }
  }
  load();
  return element;
}
