// A run as it happens: the transcript, a box to speak in, and gauges at the side.

import { fill, h } from "../lib/dom.js";
import { news, streamed } from "../lib/feed.js";
import { icon } from "../lib/icons.js";
import { doing, doingChanged } from "../lib/runs.js";
import { button, failure } from "../lib/widgets.js";
import { isBusy } from "../lib/words.js";
import { composer } from "./composer.js";
import { gauges } from "./gauges.js";
import { said, transcript } from "./transcript.js";

const SHOWN = 1000; // events of a long run that are drawn before the user asks for the rest
const NEAR_END = 120; // pixels

export function activityTab(watch, signal) {
  const [before, entries, reply, now] = [h("div"), h("div"), h("p.streaming"), h("p.now")];
  const log = h("div.log", before, entries, reply, now);
  const element = h("div.columns.activity", h("div", log, composer(watch)), gauges(watch, signal));
  let script, drawn;

  function begin(first) {
    [script, drawn] = [transcript(), first];
    fill(entries, script.element);
    fill(before, first > 0 && button("Show earlier activity", () => [begin(0), draw()], { style: "small" }));
  }
  function draw() {
    if (!script && watch.events.length) begin(Math.max(0, watch.events.length - SHOWN));
    if (!script)
      fill(entries, watch.problems.events ? failure(watch.problems.events, watch.reload) : said(watch.run.request));
    while (script && drawn < watch.events.length) script.add(watch.events[drawn++]);
    drawLive();
  }
  function drawLive() {
    const { state } = watch.run;
    reply.textContent = isBusy(watch.run) ? streamed(watch.id) : "";
    now.hidden = state !== "queued" && state !== "running";
    status.textContent = state === "queued" ? "Waiting for a worker" : doing(watch.id) || "Working";
    log.classList.toggle("asking", Boolean(watch.run.question));
    log.classList.toggle("over", !isBusy(watch.run));
  }
  const status = h("span");
  fill(now, icon("spinner", "info"), status);

  watch.on(["events", "run"], draw);
  news.listen(
    ({ kind, data }) => (kind === "welcome" || (kind === "live" && data.run === watch.id)) && drawLive(),
    signal,
  );
  doingChanged.listen((run) => run === watch.id && drawLive(), signal);
  followEnd(log, () => isBusy(watch.run) && !element.hidden, signal);
  return element;
}

/** Keeps the newest entry in view, until the user scrolls up. */
function followEnd(log, isLive, signal) {
  let [isFollowing, lastTop] = [true, 0];
  const hidden = () => log.parentElement.getBoundingClientRect().bottom - innerHeight;
  addEventListener(
    "scroll",
    () => {
      if (isLive()) isFollowing = hidden() < NEAR_END || (isFollowing && scrollY >= lastTop);
      lastTop = scrollY;
    },
    { signal },
  );
  const growth = new ResizeObserver(() => isFollowing && isLive() && hidden() > 0 && scrollBy(0, hidden()));
  growth.observe(log);
  signal.addEventListener("abort", () => growth.disconnect());
}
