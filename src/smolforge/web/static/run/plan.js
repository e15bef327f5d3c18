// A plan, to be read.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { href } from "../lib/router.js";

const MARKS = { todo: ["circle", "plain", "To do"], doing: ["half", "info", "Begun"], done: ["check", "good", "Done"] };

export function planProgress({ steps }) {
  const done = steps.filter((step) => step.status === "done").length;
  return h(
    "span.plan-progress",
    h("progress", { max: steps.length || 1, value: done, "aria-hidden": true }),
    `${done} of ${steps.length} done`,
  );
}

export function planSteps({ steps }, { full = false } = {}) {
  return h(
    "ol.steps",
    steps.map((step) => {
      const [name, tone, label] = MARKS[step.status];
      return h(
        `li.${step.status}`,
        icon(name, tone),
        h(
          "div.grow",
          h("span.unseen", `${label}: `),
          h("span.muted", `${step.id}. `),
          step.title,
          full && details(step),
        ),
      );
    }),
  );
}

function details({ criteria, check, after, run }) {
  return [
    criteria.length > 0 &&
      h(
        "ul.bullets.muted",
        criteria.map((text) => h("li", text)),
      ),
    h(
      "p.meta",
      check && h("span", "check ", h("code", check)),
      after.length > 0 && h("span", `after ${after.join(", ")}`),
      run && h("span", h("a", { href: href("runs", run) }, `run ${run}`)),
    ),
  ];
}
