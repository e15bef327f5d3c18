// The one event stream, shared by every tab: a browser allows only six connections to a host.

import { get, signedOut } from "./api.js";
import { channel } from "./flow.js";

const ENDS_REPLY = new Set(["Replied", "Sampled", "Retried", "StageStarted", "RunEnded"]);
const LONGEST_WAIT = 4000;

/** Frames `{kind, data}`. After "ready" anything may have been missed, so listeners fetch what they show again. */
export const news = channel();

let texts = new Map();
let isDown = false;

export const isDisconnected = () => isDown;

/** What the model has written so far of the reply that it is at. */
export const streamed = (run) => texts.get(run) ?? "";

export function connect() {
  if (!navigator.locks) return open(take);
  const tabs = new BroadcastChannel("smolforge");
  let isLeader = false;
  tabs.onmessage = ({ data: frame }) => {
    if (frame.kind !== "hello") take(frame);
    else if (isLeader) tabs.postMessage({ kind: "welcome", data: { texts, isDown } });
  };
  // The lock is held until this tab closes, and then the next tab opens the stream.
  navigator.locks.request("smolforge-stream", () => {
    isLeader = true;
    open((frame) => {
      tabs.postMessage(frame);
      take(frame);
    });
    return new Promise(() => {});
  });
  tabs.postMessage({ kind: "hello" });
}

function open(tell, wait = 250) {
  const source = new EventSource("/api/events");
  for (const [name, kind] of [
    ["message", "logged"],
    ["live", "live"],
    ["state", "state"],
    ["ready", "ready"],
  ]) {
    source.addEventListener(name, ({ data }) => tell({ kind, data: JSON.parse(data) }));
  }
  source.onopen = () => (wait = 250);
  source.onerror = () => {
    const wasRefused = source.readyState === EventSource.CLOSED;
    source.close();
    tell({ kind: "down" });
    if (wasRefused)
      get("/session").then(
        (session) => session.signed_in || signedOut.tell(),
        () => {},
      );
    setTimeout(() => open(tell, Math.min(2 * wait, LONGEST_WAIT)), wait);
  };
}

function take(frame) {
  const { kind, data } = frame;
  if (kind === "welcome") ({ texts, isDown } = data);
  if (kind === "ready") texts = new Map();
  if (kind === "ready" || kind === "down") isDown = kind === "down";
  if (kind === "live" && data.event.type === "TextStreamed") texts.set(data.run, streamed(data.run) + data.event.text);
  if (kind === "logged" && ENDS_REPLY.has(data.event.type)) texts.delete(data.run);
  news.tell(frame);
}
