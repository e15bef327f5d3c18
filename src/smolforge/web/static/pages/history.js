// Every run, newest first, with a search of what was said and done in them.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { coalesced, debounced } from "../lib/flow.js";
import { titled } from "../lib/router.js";
import { runsChanged } from "../lib/runs.js";
import { button, empty, failure, link, loading, pageHead, searchBox, select } from "../lib/widgets.js";
import { baseName } from "../lib/words.js";
import { runList } from "./run-list.js";

const PAGE = 50;
const STATES = [
  ["", "Any state"],
  ["queued", "Queued"],
  ["running", "Running"],
  ["waiting_for_answer", "Needs an answer"],
  ["waiting_for_review", "Ready for review"],
  ["succeeded", "Applied or done"],
  ["failed", "Failed"],
  ["canceled", "Cancelled or discarded"],
];

export function historyPage({ query, signal }, { projects }) {
  titled.tell("History");
  const list = runList({ signal });
  const foot = h("div.centred", loading());
  let pages = 1;

  const load = coalesced(async () => {
    const filter = { q: search.input.value.trim(), state: state.value, dir: project.value };
    try {
      const { runs, more } = await (filter.q ? found(filter) : listed(filter, pages));
      list.show(runs);
      fill(foot, !runs.length && nothing(filter), more && button("Show more", showMore, { "data-key": "more" }));
    } catch (error) {
      list.show([]);
      fill(foot, failure(error, load));
    }
  });
  function showMore() {
    pages += 1;
    return load();
  }
  const soon = debounced(load);
  function oninput() {
    const given = Object.entries({ q: search.input.value, state: state.value, dir: project.value }).filter(
      ([, value]) => value,
    );
    history.replaceState(null, "", `#/history${given.length ? `?${new URLSearchParams(given)}` : ""}`);
    pages = 1;
    soon();
  }

  const given = (name) => ({ value: query.get(name) ?? "", oninput });
  const search = searchBox("Search requests, replies, commands and files", { ...given("q"), "data-autofocus": true });
  const state = select(STATES, { "aria-label": "State", ...given("state") });
  const folders = [["", "Every project"], ...projects.map((dir) => [dir, baseName(dir)])];
  const project = select(folders, { "aria-label": "Project", hidden: projects.length < 2, ...given("dir") });
  runsChanged.listen(load, signal);
  load();
  return h(
    "div.page",
    pageHead("History", "Runs from this page, the API and the command line."),
    h("div.filters", search.element, state, project),
    list.element,
    foot,
  );
}

async function listed({ state, dir }, pages) {
  const runs = new Map();
  let more = true;
  for (let page = 0; more && page < pages; page++) {
    const part = await get("/runs", { state, dir, limit: PAGE, offset: page * PAGE });
    for (const status of part.runs) runs.set(status.run, status);
    more = part.more;
  }
  return { runs: [...runs.values()], more };
}

async function found({ q, state, dir }) {
  const { hits } = await get("/search", { q, dir, limit: PAGE });
  return {
    runs: hits.map(({ status, matches }) => ({ ...status, matches })).filter((run) => !state || run.state === state),
  };
}

function nothing(filter) {
  return Object.values(filter).some(Boolean)
    ? empty("search", "No run matches", "Try other words, or another state.")
    : empty("clock", "No runs yet", "Every run is kept here with its review.", link("#/", "Start a task"));
}
