// Line icons on a 16-unit grid. They are decoration: the words beside them carry the meaning.

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  alert: "M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.4v.1",
  apply: "M8 2v7.5M5 6.8l3 3 3-3M2.5 10.5v3h11v-3",
  check: "M3 8.5l3.3 3.2L13 4.5",
  chevron: "M6 3.5L10.5 8 6 12.5",
  circle: RING,
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  comment: "M2 3h12v8H7.5l-3 2.7V11H2z",
  cross: "M4 4l8 8M12 4l-8 8",
  down: "M8 3v10M4 9l4 4 4-4",
  edit: "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8zM9.5 4.2l2.3 2.3",
  external: "M9.5 2.5h4v4M13.5 2.5L7.5 8.5M11.5 9.5v4h-9v-9h4",
  eye: "M1.5 8C3 5 5.2 3.5 8 3.5S13 5 14.5 8C13 11 10.8 12.5 8 12.5S3 11 1.5 8zM8 6.2a1.8 1.8 0 1 0 0 3.6a1.8 1.8 0 0 0 0-3.6z",
  file: "M3.5 1.8h5.7l3.3 3.4v9H3.5zM9 2v3.5h3.3",
  flag: "M3.5 14V2.5h9l-2 3 2 3h-9",
  flask: "M5.5 2h5M6.5 2v4.5L2.8 13.7h10.4L9.5 6.5V2M4.5 10.5h7",
  folder: "M1.8 3.2h4.4l1.5 1.8h6.5v8H1.8z",
  globe: `${RING}M1.8 8h12.4M8 1.8c-3.3 3.5-3.3 8.9 0 12.4c3.3-3.5 3.3-8.9 0-12.4`,
  half: `${RING}M8 2v12M8 5h5M8 8h6M8 11h5`,
  info: `${RING}M8 7.5V11M8 5v.1`,
  list: "M6.5 4h7.5M6.5 8h7.5M6.5 12h7.5M2 4l1 1 1.5-2M2 8l1 1 1.5-2M2.5 12h1",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.8a2.5 2.5 0 0 1 5 0V7",
  memory: "M4 2h8v12l-4-3-4 3z",
  menu: "M2 4h12M2 8h12M2 12h12",
  moon: "M13.5 9.7A6 6 0 0 1 6.3 2.5a6 6 0 1 0 7.2 7.2z",
  more: "M3 7.5a.5.5 0 1 0 0 1a.5.5 0 0 0 0-1M8 7.5a.5.5 0 1 0 0 1a.5.5 0 0 0 0-1M13 7.5a.5.5 0 1 0 0 1a.5.5 0 0 0 0-1",
  play: "M4.5 2.8L13 8l-8.5 5.2z",
  plus: "M8 3v10M3 8h10",
  pulse: "M1.5 8h3l2-5 3 10 2-5h3",
  question: "M5.3 5.6a2.7 2.7 0 1 1 4.2 2.2C8.5 8.5 8 9 8 10.2M8 13v.1",
  screen: "M2 3h12v8H2zM5.5 13.8h5M8 11v2.8",
  search: "M7 2.2a4.8 4.8 0 1 0 0 9.6a4.8 4.8 0 0 0 0-9.6zM10.6 10.6L14 14",
  shield: "M8 1.8l5.3 1.9v4c0 3.2-2.2 5.4-5.3 6.6C4.9 13.1 2.7 10.9 2.7 7.7v-4z",
  spinner: "M8 2a6 6 0 1 1-6 6",
  stop: `${RING}M3.7 12.3l8.6-8.6`,
  sun: "M8 5.3a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 0 0 0-5.4zM8 1.3v1.2M8 13.5v1.2M1.3 8h1.2M13.5 8h1.2M3.3 3.3l.8.8M11.9 11.9l.8.8M3.3 12.7l.8-.8M11.9 4.1l.8-.8",
  terminal: "M2.5 4l4 4-4 4M8.5 12.5h5",
  trash: "M2.5 4.2h11M6 4V2.2h4V4M4 4.5l.6 9.3h6.8l.6-9.3",
  undo: "M5.5 2.5l-3 3 3 3M2.8 5.5h6.7a4 4 0 0 1 0 8H6",
  up: "M8 13V3M4 7l4-4 4 4",
};

export function icon(name, tone = "") {
  return svg(
    `svg.icon.icon-${name}.${tone}`,
    { viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: PATHS[name] }),
  );
}
