// The options of a run as form fields. An empty field means the server's default, and choices last between tasks.

import { fill, h, uniqueId } from "../lib/dom.js";
import { keep, recall } from "../lib/drafts.js";
import { field, pill, select } from "../lib/widgets.js";
import { lines, number } from "../lib/words.js";

const STRATEGIES = [
  ["", "Default"],
  ["free", "Free: one conversation"],
  ["guided", "Guided: for small models"],
];
const SWITCH = [
  ["", "Default"],
  ["true", "Yes"],
  ["false", "No"],
];
const SANDBOXES = { auto: "Automatic", none: "None: not confined", e2b: "E2B (hosted)", modal: "Modal (hosted)" };
const LIMITS = [
  ["max_cost", "Cost, in dollars", "any"],
  ["max_seconds", "Time, in seconds", "any"],
  ["max_tokens", "Tokens", 1],
  ["max_turns", "Turns", 1],
  ["max_tool_calls", "Tool calls", 1],
  ["command_timeout", "Seconds for a command", "any"],
  ["memory_mb", "Memory, in MB", 1],
  ["attempts", "Attempts", 1],
];

export function optionFields({ defaults, ceilings, locked, models, sandboxes }) {
  const readers = new Map();
  const changed = h("span.grow");

  function option(name, label, control, read = String, hint = "") {
    control.disabled = locked.includes(name);
    control.value = control.disabled ? "" : recall(`option:${name}`, "");
    if (control.selectedIndex < 0 || control.selectedOptions?.[0].disabled) control.value = "";
    control.addEventListener("input", () => {
      keep(`option:${name}`, control.value);
      showChanged();
    });
    readers.set(name, () => (control.value.trim() ? read(control.value.trim()) : undefined));
    return field(label, control, control.disabled ? "Fixed by the server." : hint);
  }
  const chosen = () =>
    Object.fromEntries([...readers].map(([name, read]) => [name, read()]).filter(([, value]) => value !== undefined));
  function showChanged() {
    const many = Object.keys(chosen()).filter((name) => name !== "model" && name !== "sandbox").length;
    fill(changed, many > 0 && pill({ label: `${many} changed`, tone: "info" }));
  }
  const list = (name, label, otherwise, hint) =>
    option(
      name,
      label,
      h("textarea.mono", { rows: 1, placeholder: defaults[name]?.join("\n") || otherwise }),
      lines,
      hint,
    );
  const choice = (name, label) => option(name, label, select(SWITCH), JSON.parse);
  const limit = ([name, label, step]) => {
    const placeholder = defaults[name] == null ? "Default" : number(defaults[name]);
    return option(
      name,
      label,
      h("input", { type: "number", min: step === 1 ? 1 : 0, max: ceilings[name], step, placeholder }),
      Number,
    );
  };

  const suggestions = h(
    "datalist",
    { id: uniqueId() },
    models.map((value) => h("option", { value })),
  );
  const model = h("input", {
    list: suggestions.id,
    placeholder: defaults.model ?? "Default",
    autocomplete: "off",
    spellcheck: "false",
  });
  const named = (name) => SANDBOXES[name] ?? name;
  const boxes = sandboxes
    .filter(({ name }) => name !== defaults.sandbox)
    .map(({ name, available, reason }) => [
      name,
      available ? named(name) : `${named(name)}: ${reason.slice(0, 70)}`,
      !available,
    ]);
  const main = [
    option("model", "Model", model),
    option("sandbox", "Sandbox", select([["", named(defaults.sandbox)], ...boxes])),
    suggestions,
  ];
  const more = h(
    "div.stack",
    h(
      "div.grid",
      list("check", "Checks", "Detected from the project", "Commands that decide success, one on each line."),
      list("allow_test_changes", "Tests that may change", "None", "Globs, one on each line."),
      list("read", "Files that the model may read", "All"),
      list("write", "Files that the model may change", "All"),
    ),
    h(
      "div.grid.four",
      option("strategy", "Strategy", select(STRATEGIES)),
      choice("tests_first", "Write tests first"),
      choice("ignore_failing", "Excuse old failures"),
      choice("no_shell", "Forbid commands"),
      LIMITS.map(limit),
    ),
  );
  showChanged();
  return { main, more, changed, chosen };
}
