// Modal dialogs. The browser's own element holds the focus, closes on Escape and gives the focus back.

import { h, uniqueId } from "./dom.js";
import { button, form, submit } from "./widgets.js";

/** Closes when `act` has succeeded. Without a `confirm` label it only informs. */
export function dialog(title, body, { confirm, act, style = "primary", dismiss = "Cancel" }) {
  const id = uniqueId();
  const close = () => element.close();
  const actions = h("div.actions", button(dismiss, close), confirm && submit(confirm, style));
  async function settle() {
    await act();
    close();
  }
  const element = h(
    "dialog",
    { "aria-labelledby": id, onclose: () => element.remove() },
    form("stack", settle, h("h2", { id }, title), body, actions),
  );
  document.body.append(element);
  element.showModal();
  addEventListener("hashchange", close, { once: true });
}
