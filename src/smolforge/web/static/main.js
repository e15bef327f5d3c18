// Starts the page: signs in, connects the stream, and shows the view that the address names.

import { get, signedOut } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { connect } from "./lib/feed.js";
import { route } from "./lib/router.js";
import { followRuns } from "./lib/runs.js";
import { empty, failure, link } from "./lib/widgets.js";
import { historyPage } from "./pages/history.js";
import { memoryPage } from "./pages/memory.js";
import { plansPage } from "./pages/plans.js";
import { shell } from "./pages/shell.js";
import { signIn } from "./pages/sign-in.js";
import { taskPage } from "./pages/task.js";
import { runPage } from "./run/page.js";

const PAGES = new Map([
  ["", taskPage],
  ["runs", runPage],
  ["history", historyPage],
  ["plans", plansPage],
  ["memory", memoryPage],
]);

function missingPage() {
  return h("div.page", empty("search", "There is no such page", "", link("#/", "Start a task")));
}

async function start() {
  if (!(await get("/session")).signed_in) return fill(document.body, signIn());
  signedOut.listen(() => location.reload());
  const server = await get("/server");
  const main = h("main", { tabindex: -1 });
  connect();
  followRuns();
  fill(document.body, shell(server, main));
  route(main, (visit) => (PAGES.get(visit.path[0]) ?? missingPage)(visit, server));
}

start().catch((error) =>
  fill(
    document.body,
    h(
      "main.gate",
      failure(error, () => location.reload()),
    ),
  ),
);
