// Where the user answers the model's question, or sends it a message.

import { post } from "../lib/api.js";
import { h, region } from "../lib/dom.js";
import { drafted, keep, recall, type } from "../lib/drafts.js";
import { icon } from "../lib/icons.js";
import { prose } from "../lib/prose.js";
import { go } from "../lib/router.js";
import { button, form, iconButton, submit } from "../lib/widgets.js";
import { count, isBusy } from "../lib/words.js";

export function composer(watch) {
  const asking = h("div", { "aria-live": "polite" });
  const showQuestion = region(asking, (question) => question && questionForm(watch, question));
  const message = messageForm(watch);
  watch.on(["run"], () => {
    showQuestion(watch.run.question);
    message.hidden = Boolean(watch.run.question) || watch.run.discarded || !(isBusy(watch.run) || watch.run.started);
  });
  return h("div.composer", asking, message);
}

function questionForm(watch, { question, options }) {
  const text = drafted(
    `${watch.id}:answer`,
    h("input", { "aria-label": "Your answer", placeholder: "Your answer", required: true, autocomplete: "off" }),
  );
  async function answer(words) {
    await post(`${watch.path}/answer`, { text: words });
    type(text, "");
    await watch.refresh();
  }
  return form(
    "card.padded.stack.tight.question",
    () => answer(text.value),
    h("h2.row", icon("comment", "warn"), "The model has a question"),
    prose(question),
    options.length > 0 &&
      h(
        "div.row.wrapping",
        options.map((option, index) => button(option, () => answer(String(index + 1)), { style: "choice" })),
      ),
    h(
      "div.actions",
      text,
      h(
        "div.row",
        button("Let it choose", () => answer(""), { style: "quiet" }),
        submit("Answer"),
      ),
    ),
  );
}

function messageForm(watch) {
  const text = drafted(`${watch.id}:message`, h("textarea", { "aria-label": "Message", rows: 1, required: true }));
  const waiting = h("p.hint", { role: "status" });
  const stop = iconButton("stop", "Stop the run", () => watch.cancel(), { style: "square" });
  const sent = `${watch.id}:sent`;

  async function send() {
    const [words, after, wasBusy] = [text.value, watch.events.at(-1)?.id ?? 0, isBusy(watch.run)];
    await post(`${watch.path}/messages`, { text: words });
    type(text, "");
    if (wasBusy) keep(sent, [...recall(sent, []), after]);
    else go("runs", watch.id);
    await watch.refresh();
  }
  function show() {
    // A message is in the log only once the model has been given it.
    const heard = recall(sent) && watch.events.findLast(({ event }) => event.by_user || event.feedback)?.id;
    const unheard = isBusy(watch.run) ? recall(sent, []).filter((after) => !(heard > after)) : [];
    if (recall(sent) && watch.events.length) keep(sent, unheard);
    waiting.textContent = unheard.length
      ? `${count(unheard.length, "message")} will reach the model before its next step.`
      : "";
    stop.hidden = !isBusy(watch.run);
    text.placeholder = isBusy(watch.run) ? "Send a message while it works" : "Ask for a change";
  }
  watch.on(["run", "events"], show);
  return form("stack.tight", send, waiting, h("div.actions.bottom", text, submit("Send", ""), stop));
}
