"""The figures as Markdown tables, and the bars that smolforge is held to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from .agents import AGENTS, CODEX, PI, SMOLFORGE, Agent
from .rounds import ORDINARY_TURNS, Samples
from .trial import BenchError

BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    scale: float
    decimals: int = 0

    def show(self, figure: float) -> str:
        return f"{figure * self.scale:,.{self.decimals}f}"


MEASURES = {
    "start": Measure("Start to first request", "ms", 1e3),
    "checked": Measure("Start with the baseline check", "ms", 1e3),
    "turn": Measure("Overhead per shell turn", "ms", 1e3, 1),
    "memory": Measure(f"Peak memory, {ORDINARY_TURNS} turns", "MB", 1e-6),
    "largest": Measure(f"Largest process, {ORDINARY_TURNS} turns", "MB", 1e-6),
    "flood": Measure("Peak memory, 200 MB printed", "MB", 1e-6),
    "flood_largest": Measure("Largest process, 200 MB printed", "MB", 1e-6),
    "request": Measure("First request", "bytes", 1),
    "install": Measure("Install", "MB", 1e-6),
    "uncompiled": Measure("Install without Python's bytecode", "MB", 1e-6),
}
# A measure, the most that smolforge may take, and the peers of whose best figure that is a share.
SHARES = [
    ("start", 0.8, [CODEX]),
    ("start", 0.5, [PI]),
    ("turn", 0.1, [CODEX]),
    ("turn", 0.5, [PI]),
    ("memory", 0.5, [CODEX, PI]),
    ("flood", 0.5, [CODEX, PI]),
]
LIMITS = [("request", 4500, "at most"), ("install", 100e6, "under")]


@dataclass(frozen=True)
class Bar:
    title: str
    limit: str
    measured: str
    held: bool


def medians(samples: Samples, measure: str) -> dict[str, float]:
    return {name: median(figures) for name, figures in samples.get(measure, {}).items()}


def bars(samples: Samples) -> Iterator[Bar]:
    """Those bars for which every agent concerned was measured."""
    for name, share, peers in SHARES:
        figures = medians(samples, name)
        if all(agent.name in figures for agent in (SMOLFORGE, *peers)):
            ratio = figures[SMOLFORGE.name] / min(figures[peer.name] for peer in peers)
            whom = ("the lighter of " if peers[1:] else "") + " and ".join(peer.title for peer in peers)
            yield Bar(MEASURES[name].title, f"at most {share} of {whom}", f"{ratio:#.3g}", ratio <= share)
    for name, limit, word in LIMITS:
        if (figure := medians(samples, name).get(SMOLFORGE.name)) is not None:
            measure = MEASURES[name]
            shown = [f"{measure.show(each)} {measure.unit}" for each in (limit, figure)]
            held = figure < limit if word == "under" else figure <= limit
            yield Bar(measure.title, f"{word} {shown[0]}", shown[1], held)


def tables(samples: Samples) -> str:
    agents = [agent for agent in AGENTS.values() if any(agent.name in figures for figures in samples.values())]
    figures = [["", *(f"{agent.title} {agent.version}".strip() for agent in agents)]]
    figures += [
        [f"{measure.title}, {measure.unit}", *(_cell(samples, name, agent) for agent in agents)]
        for name, measure in MEASURES.items()
        if name in samples
    ]
    figures.append(["Commands sandboxed", *(("yes" if a.sandboxed else "no") if a.shell else "n/a" for a in agents)])
    verdicts = [[bar.title, bar.limit, bar.measured, "held" if bar.held else "**missed**"] for bar in bars(samples)]
    return _table(figures) + ("\n\n" + _table([["", "Bar", "smolforge", ""], *verdicts]) if verdicts else "")


def between_markers(page: str, text: str) -> str:
    before, _, rest = page.partition(BEGIN)
    if END not in rest:
        raise BenchError(f"The page has no place for the tables. Add the lines {BEGIN} and {END}.")
    return f"{before}{BEGIN}\n\n{text}\n\n{rest[rest.index(END) :]}"


def _cell(samples: Samples, name: str, agent: Agent) -> str:
    if not (figures := samples[name].get(agent.name)):
        return "n/a"
    show = MEASURES[name].show
    spread = f" ({show(min(figures))} to {show(max(figures))})" if name in ("start", "turn") and figures[1:] else ""
    return show(median(figures)) + spread


def _table(rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])
