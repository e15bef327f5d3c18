// A web project, served from the run's sandbox on an origin of its own.

import { send } from "../lib/api.js";
import { fill, h, region } from "../lib/dom.js";
import { drafted } from "../lib/drafts.js";
import { every } from "../lib/flow.js";
import { icon } from "../lib/icons.js";
import { button, callout, card, failure, field, form, iconButton, loading, output, submit } from "../lib/widgets.js";

export function previewCard(watch, signal) {
  const [body, stale, log] = [h("div.stack.tight", loading()), h("div"), h("div")];
  let state = null;

  async function call(method, json) {
    state = await send(method, `${watch.path}/preview`, { body: json });
    draw(state.offer, state.preview?.url);
    showStale(Boolean(state.preview && watch.diff && state.preview.tree !== watch.diff.tree));
    showLog(state.preview && state.output);
  }
  const load = () => call("GET").catch((error) => state || fill(body, failure(error, load)));
  const command = drafted(`${watch.id}:preview`, h("input.mono", { autocomplete: "off", spellcheck: "false" }));
  const start = () => call("POST", { command: command.value.trim() || undefined });

  function starter({ kind, command: detected }) {
    command.placeholder = kind === "static" ? "Serve the files as they are" : detected || "python -m http.server $PORT";
    command.required = !kind;
    const hint = kind
      ? "Leave it empty to start the project as detected."
      : "This does not look like a web project. If it is, give a command that listens on $PORT.";
    return form(
      "stack.tight",
      start,
      field("Command that serves it", command, hint),
      h("div.actions.start", submit("Start preview", kind ? "primary" : "")),
    );
  }
  function viewer(url) {
    const frame = () =>
      h("iframe", {
        title: "Preview",
        sandbox: "allow-scripts allow-forms allow-same-origin allow-modals",
        referrerpolicy: "no-referrer",
        src: url,
      });
    const screen = h("div", frame());
    return h(
      "div.card.browser",
      h(
        "div.row.browser-bar",
        iconButton("undo", "Reload the preview", () => fill(screen, frame())),
        h("span.mono.grow.clip.muted", url),
        h("a.button.small", { href: url, target: "_blank", rel: "noopener noreferrer" }, icon("external"), "Open"),
        button("Stop", () => call("DELETE"), { style: "small" }),
      ),
      screen,
    );
  }
  const draw = region(body, (offer, url) => (url ? viewer(url) : starter(offer)));
  const restart = () => call("DELETE").then(start);
  const showStale = region(
    stale,
    (isStale) =>
      isStale &&
      callout(
        "warn",
        "alert",
        "This shows an earlier version of the change. ",
        button("Restart", restart, { style: "small" }),
      ),
  );
  const showLog = region(log, (text) => text && [h("h3.eyebrow", "Its output"), output(text)]);

  const element = card("Live preview", stale, body, log);
  watch.on(["diff"], load);
  every(5000, () => state?.preview && element.checkVisibility() && !document.hidden && load(), signal);
  return element;
}
