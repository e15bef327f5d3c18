"""The figures as an SVG of bar charts, each on a linear scale from zero."""

from collections.abc import Iterator
from html import escape

from .agents import AGENTS, SMOLFORGE
from .report import MEASURES, medians
from .rounds import Samples

PANELS = ["start", "turn", "memory", "flood", "request", "install"]
MARGIN, WIDTH, HEIGHT, ROW, LABEL, LONGEST = 20, 410, 160, 22, 115, 220
# The chart brings its own background, as a page's theme need not be the system's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --peer: #8c959f; --own: #bc4c00; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --peer: #6e7681; --own: #f0883e } }
text { fill: var(--ink) } rect { fill: var(--peer) } .paper { fill: var(--paper) }
.own rect { fill: var(--own) } .own text, .title { font-weight: 600 }
"""


def chart(samples: Samples) -> str:
    width, height = MARGIN + 2 * WIDTH, MARGIN + 3 * HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<title>The overhead of smolforge beside other agents. Shorter is better.</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{width}" height="{height}" rx="8"/>',
    ]
    for index, name in enumerate(PANELS):
        row, column = divmod(index, 2)
        parts.append(f'<g transform="translate({MARGIN + column * WIDTH} {MARGIN + row * HEIGHT})">')
        parts += [*_panel(name, medians(samples, name)), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(name: str, figures: dict[str, float]) -> Iterator[str]:
    measure = MEASURES[name]
    yield f'<text class="title" y="12">{escape(measure.title)} ({measure.unit})</text>'
    for row, agent in enumerate(AGENTS.values(), start=1):
        figure = figures.get(agent.name)
        length = LONGEST * figure / max(figures.values()) if figure else 0
        shown = "n/a" if figure is None else measure.show(figure)
        yield (
            f'<g class="{"own" if agent is SMOLFORGE else "peer"}" transform="translate(0 {row * ROW + 4})">'
            f'<text y="12">{escape(agent.title)}</text><rect x="{LABEL}" width="{length:.1f}" height="15"/>'
            f'<text x="{LABEL + length + 6:.1f}" y="12">{shown}</text></g>'
        )
