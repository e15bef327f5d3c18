"""Plays a stored run back as it was shown, with what the user and the model said."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from smolforge.cli.progress import LiveView
from smolforge.cli.terminal import VERDICT_STYLES, Terminal
from smolforge.events import (
    Answered,
    Applied,
    Continued,
    Discarded,
    Event,
    Replied,
    Rewound,
    RunEnded,
    RunStarted,
    TextStreamed,
    Undone,
)

MAX_GAP = 2.0  # seconds between two events, before the speed is applied
_FRAME = 0.04  # seconds between two pieces of a reply


def play(
    timeline: Sequence[tuple[float, Event]],
    terminal: Terminal,
    speed: float,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Where nobody watches, nothing waits."""
    before, has_ended = timeline[0][0], False
    with closing(LiveView(terminal)) as view:
        for when, event in timeline:
            gap = min(max(when - before, 0), MAX_GAP) / speed if terminal.is_live else 0
            before = when
            pieces = _pieces(event, gap)
            for piece in pieces:
                if gap:
                    sleep(gap / len(pieces))
                view(piece)
            if isinstance(event, Replied):
                view.close()
            if line := _line(event):
                view.close()
                terminal.line(*line)
            has_ended = isinstance(event, RunEnded) or (has_ended and not isinstance(event, Continued))
    if not has_ended:
        terminal.line("The record ends here: the run is still going, or was killed.", "yellow")


def _pieces(event: Event, gap: float) -> Sequence[Event]:
    """A reply streams in over the time that it took."""
    if not isinstance(event, Replied) or not (text := event.reply.text):
        return [event]
    step = math.ceil(len(text) / max(gap / _FRAME, 1))
    return [TextStreamed(text[start : start + step]) for start in range(0, len(text), step)]


def _line(event: Event) -> tuple[str, ...]:
    """What the live view leaves out, because the user had just typed it or was shown the review."""
    match event:
        case RunStarted(request=text) | Continued(feedback=text) | Answered(text) if text:
            return "> " + text.replace("\n", "\n> "), "bold"
        case RunEnded(stopped, reason) if stopped != "done":
            return f"Stopped ({stopped.replace('_', ' ')}): {reason}", "yellow"
        case RunEnded(judgement=judgement) if judgement.reason != "Nothing changed." or judgement.checks:
            return f"Verdict: {judgement.verdict}. {judgement.reason}", VERDICT_STYLES[judgement.verdict]
        case Applied(commit=commit):
            return f"Applied{f' and committed as {commit[:12]}' if commit else ''}.", "dim"
        case Undone() | Discarded() | Rewound():
            return f"{type(event).__name__}.", "dim"
    return ()
