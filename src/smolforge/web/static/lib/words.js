// How states, amounts and events are put into words.

export const VERDICTS = {
  passed: { label: "Passed", tone: "good", icon: "check" },
  failed: { label: "Failed", tone: "bad", icon: "cross" },
  suspect: { label: "Suspect", tone: "bad", icon: "alert" },
  unverified: { label: "Unverified", tone: "warn", icon: "question" },
};

const STATES = {
  queued: { label: "Queued", tone: "plain", icon: "clock" },
  running: { label: "Running", tone: "info", icon: "pulse" },
  waiting_for_answer: { label: "Needs an answer", tone: "warn", icon: "comment" },
  waiting_for_review: { label: "Ready for review", tone: "info", icon: "eye" },
  succeeded: { label: "Done", tone: "done", icon: "check" },
  failed: { label: "Failed", tone: "bad", icon: "cross" },
  canceled: { label: "Cancelled", tone: "plain", icon: "stop" },
};

export const isBusy = ({ state }) => ["queued", "running", "waiting_for_answer"].includes(state);

export function stateOf(status) {
  if (status.state === "succeeded" && status.applied) {
    return { label: status.discarded ? "Partly applied" : "Applied", tone: "done", icon: "apply" };
  }
  return status.discarded ? { label: "Discarded", tone: "plain", icon: "trash" } : STATES[status.state];
}

export const number = (value) => value.toLocaleString("en-US");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
export const baseName = (path) => path.split("/").findLast(Boolean) ?? path;
export const place = ({ path, line }) => visible(line ? `${path}:${line}` : path);

export function firstLine(text, most = 200) {
  const line = text
    .trimStart()
    .slice(0, most + 1)
    .split("\n")[0]
    .trim();
  return line.length > most ? `${line.slice(0, most)}…` : line;
}

/** Spells out the characters that could hide or reorder part of a name or a command. */
export function visible(text) {
  const spelled = (found) => `<U+${found.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`;
  return text.replace(/[\0-\x08\x0b-\x1f\x7f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, spelled);
}

/** A program's output without its terminal codes. */
export function plain(output) {
  const bare = output.replace(/\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\))/g, "");
  return visible(bare.replace(/\r\n?/g, "\n")).trimEnd();
}

export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() / 1000 - time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time * 1000).toLocaleDateString(undefined, { dateStyle: "medium" });
}

export function cost({ cost_usd: dollars }) {
  if (dollars == null) return "unknown";
  return dollars ? `$${dollars.toFixed(dollars < 1 ? 4 : 2)}` : "none";
}

export function counts(check) {
  if (!check.counted) return `exit ${check.exit}, no per-test results`;
  const parts = ["passed", "failed", "skipped"].filter((name) => check[name]).map((name) => `${check[name]} ${name}`);
  return (parts.join(", ") || "no tests") + (check.exit && !check.failed ? `, exit ${check.exit}` : "");
}

export function tally({ tried, green, agreeing }) {
  const alike = agreeing > 1 ? `, ${agreeing} of them behave alike` : ", no other behaves like the one kept";
  return `${tried} attempts tried, ${green} passed the checks${green > 1 && agreeing ? alike : ""}`;
}

/** The model wrote the arguments, so they may be anything. */
export function argumentsOf(call) {
  try {
    const found = JSON.parse(call.arguments);
    return found?.constructor === Object ? found : {};
  } catch {
    return {};
  }
}

export function subjectOf(call) {
  const given = argumentsOf(call);
  const subject = given.command ?? given.pattern ?? given.path ?? Object.values(given)[0] ?? "";
  return visible(
    [subject]
      .flat()
      .map((each) => (typeof each === "string" ? each : JSON.stringify(each)))
      .join(" "),
  );
}

/** What a run is at, if this event tells. */
export function doingOf(event) {
  switch (event.type) {
    case "Progress":
      return event.total && event.done != null
        ? `${event.text}: ${number(Math.round(event.done / 1e6))} of ${number(Math.round(event.total / 1e6))} MB`
        : event.text;
    case "StageStarted":
      return event.stage.title;
    case "ToolStarted":
      return firstLine(`${event.call.name === "sh" ? "$" : event.call.name} ${subjectOf(event.call)}`);
    case "ToolFinished":
      return "Waiting for the model";
    case "TextStreamed":
      return "Writing";
    default:
      return "";
  }
}
