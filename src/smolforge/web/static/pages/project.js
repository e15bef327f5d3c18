// Chooses the folder to work in: one that the server was started with, or any below those.

import { get } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { fill, h, uniqueId } from "../lib/dom.js";
import { keep, recall } from "../lib/drafts.js";
import { button, failure, loading } from "../lib/widgets.js";
import { baseName, visible } from "../lib/words.js";

const isWithin = (dir, root) => dir === root || dir.startsWith(root.replace(/\/?$/, "/"));

export function currentProject({ projects }) {
  const dir = recall("project", "");
  return projects.some((root) => isWithin(dir, root)) ? dir : projects[0];
}

export function projectPicker(server, changed) {
  const list = h("select", { id: uniqueId(), onchange: () => choose(list.value) });
  function show() {
    const dir = currentProject(server);
    const option = (each) => h("option", { value: each }, visible(`${baseName(each)}  (${each})`));
    fill(list, [...new Set([...server.projects, dir])].map(option)).value = dir;
  }
  function choose(dir) {
    keep("project", dir);
    show();
    changed(dir);
  }
  show();
  const browse = button("Browse", () => browser(server, list.value, choose), { icon: "folder" });
  return h("div.field.project", h("label", { for: list.id }, "Project"), h("div.row", list, browse));
}

function browser(server, start, choose) {
  const where = h("p.mono.wrap");
  const list = h("div.folders.card", loading());
  let dir = start;
  const entry = (label, to, name) =>
    button(label, () => open(to), { style: "quiet", icon: name, "data-key": "folder" });
  async function open(wanted) {
    const { folders } = await get("/folders", { dir: wanted });
    const parent = wanted.slice(0, wanted.lastIndexOf("/")) || "/";
    dir = wanted;
    fill(where, visible(dir));
    fill(
      list,
      parent !== dir && server.projects.some((root) => isWithin(parent, root)) && entry("Up one level", parent, "up"),
      folders.map((folder) => entry(visible(baseName(folder)), folder, "folder")),
      !folders.length && h("p.hint", "It has no subfolders."),
    );
  }
  dialog("Choose a folder", [where, list], { confirm: "Use this folder", act: () => choose(dir) });
  open(start).catch((error) => fill(list, failure(error)));
}
