// Test counts round by round, as stacked bars.

import { h, svg } from "../lib/dom.js";

const KINDS = [
  ["passed", "good"],
  ["failed", "bad"],
  ["skipped", "plain"],
];
const [WIDTH, TOP, BARS, FOOT] = [260, 16, 64, 18];
const MOST = 9;

export function chart(rounds) {
  const shown = rounds.length > MOST ? [rounds[0], ...rounds.slice(1 - MOST)] : rounds;
  const total = (round) => round.passed + round.failed + round.skipped;
  const tallest = Math.max(1, ...shown.map(total));
  const slot = Math.min(52, WIDTH / shown.length);

  function bar(round, index) {
    const [x, width] = [(index + 0.15) * slot, 0.7 * slot];
    let y = TOP + BARS;
    const parts = KINDS.filter(([kind]) => round[kind]).map(([kind, tone]) => {
      const height = Math.max(3, (BARS * round[kind]) / tallest); // one failure among thousands must still show
      y -= height;
      return svg(`rect.${tone}`, { x, y, width, height: height - 1, rx: 2 });
    });
    const label = (at, text) => svg("text", { x: x + width / 2, y: at }, text);
    return svg(
      "g",
      svg("title", describe(round)),
      parts,
      label(Math.max(9, y - 4), round.counted ? `${round.passed}/${total(round)}` : "–"),
      label(TOP + BARS + 13, round.number ? String(round.number) : "start"),
    );
  }
  return [
    svg(
      "svg.chart",
      { viewBox: `0 0 ${WIDTH} ${TOP + BARS + FOOT}`, role: "img", "aria-label": shown.map(describe).join(" ") },
      svg("line", { x1: 0, x2: WIDTH, y1: TOP + BARS, y2: TOP + BARS }),
      shown.map(bar),
    ),
    h(
      "p.legend",
      { "aria-hidden": true },
      KINDS.map(([kind, tone]) => h("span", h(`i.${tone}`), kind)),
    ),
  ];
}

function describe(round) {
  const counts = round.counted ? KINDS.map(([kind]) => `${round[kind]} ${kind}`).join(", ") : "no per-test results";
  return `${round.number ? `Round ${round.number}` : "Before the change"}: ${counts}.`;
}
