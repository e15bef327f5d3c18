// A project's memory: short facts that later runs are given.

import { get, send } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { drafted, type } from "../lib/drafts.js";
import { coalesced, debounced } from "../lib/flow.js";
import { titled } from "../lib/router.js";
import {
  empty,
  failure,
  field,
  form,
  iconButton,
  loading,
  pageHead,
  searchBox,
  submit,
  toast,
} from "../lib/widgets.js";
import { currentProject, projectPicker } from "./project.js";

export function memoryPage(_, server) {
  titled.tell("Memory");
  const list = h("div", loading());
  const name = drafted(
    "memory:id",
    h("input.mono", { required: true, maxlength: 80, placeholder: "build", autocomplete: "off" }),
  );
  const text = drafted(
    "memory:text",
    h("textarea", { required: true, rows: 3, placeholder: "Run make generate before the tests" }),
  );
  const change = (method, id, body) =>
    send(method, `/memory/${encodeURIComponent(id)}`, { query: { dir: currentProject(server) }, body });

  const load = coalesced(async () => {
    const q = search.input.value.trim();
    try {
      const { memories } = await get("/memory", { q, dir: currentProject(server) });
      fill(list, memories.length ? h("ul.card.rows", memories.map(entry)) : nothing(q));
    } catch (error) {
      fill(list, failure(error, load));
    }
  });
  const search = searchBox("Search the memory", { oninput: debounced(load) });

  function entry(memory) {
    function edit() {
      type(name, memory.id);
      type(text, memory.text);
      text.focus();
    }
    const forget = () =>
      dialog(`Forget ${memory.id}?`, h("p.wrap", memory.text), {
        confirm: "Forget",
        style: "danger",
        act: () => change("DELETE", memory.id).then(load),
      });
    return h(
      "li.memory",
      h("div.grow", h("strong.mono.wrap", memory.id), h("p.wrap", memory.text)),
      iconButton("edit", `Edit ${memory.id}`, edit),
      iconButton("trash", `Forget ${memory.id}`, forget),
    );
  }
  async function remember() {
    const { id } = await change("PUT", name.value.trim(), { text: text.value });
    for (const each of [name, text]) type(each, "");
    toast(`Remembered ${id}.`);
    await load();
  }

  load();
  return h(
    "div.page",
    pageHead(
      "Memory",
      "Short facts about a project. A new run is given those that bear on its request.",
      projectPicker(server, load),
    ),
    h(
      "div.columns",
      h("div.stack", search.element, list),
      form(
        "card.padded.stack",
        remember,
        h("h2", "Add a fact"),
        field("Name", name, "A fact of the same name is replaced."),
        field("Fact", text),
        h("div.actions", submit("Remember")),
      ),
    ),
  );
}

function nothing(query) {
  return query
    ? empty("search", "No fact matches", "Try other words.")
    : empty(
        "memory",
        "Nothing is remembered yet",
        "Add how to build or test the project. The model can add facts too.",
      );
}
