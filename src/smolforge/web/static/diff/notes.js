// What the verifier has to say about particular lines.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { inline } from "../lib/prose.js";

export const disagreement = ({ call, chosen, other }) => [
  h("code", call),
  " gives ",
  h("code", chosen),
  " here, but ",
  h("code", other),
  " in another attempt.",
];

/** Lists of notes by path. */
export function notesOf(result) {
  const notes = [
    ...(result?.findings ?? []).map((each) => ({
      ...each,
      tone: each.advice ? "warn" : "bad",
      title: each.advice ? "Advice" : "Finding",
    })),
    ...(result?.mutants.survivors ?? []).map((each) => ({
      ...each,
      tone: "warn",
      title: "Surviving mutant",
      message: `The tests still pass with ${each.description}`,
    })),
    ...(result?.attempts.disagreements ?? []).map((each) => ({ ...each, tone: "warn", title: "Attempts differ" })),
  ];
  return Map.groupBy(notes, (note) => note.path);
}

export function noteBox(note, isOnItsLine) {
  const title = isOnItsLine || !note.line ? note.title : `${note.title} on line ${note.line}`;
  return h(
    `div.note.${note.tone}`,
    icon(note.description ? "flask" : "alert"),
    h("p.wrap", h("strong", `${title}. `), note.call ? disagreement(note) : inline(note.message)),
  );
}
