// Trades the server's token for a cookie.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form, submit } from "../lib/widgets.js";
import { brand } from "./shell.js";

export function signIn() {
  const token = h("input", { type: "password", required: true, autofocus: true, autocomplete: "off" });
  async function enter() {
    const text = token.value.trim();
    await post("/session", { token: /[?&]token=([^&#]+)/.exec(text)?.[1] ?? text });
    location.reload();
  }
  return h(
    "main.gate",
    h("p.brand", brand()),
    form(
      "card.padded.stack",
      enter,
      h("h1", "Sign in"),
      field("Token", token, [
        "Open the link that ",
        h("code", "smolforge serve"),
        " printed, or paste its token here.",
      ]),
      h("div.actions", submit("Sign in")),
    ),
  );
}
