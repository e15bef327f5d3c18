"""Shows a conversation's events: the model's words as prose, and its work in a line or two."""

from functools import partial
from typing import TYPE_CHECKING

from smolforge.cli.chat.screen import Screen
from smolforge.cli.progress import LiveView
from smolforge.conversation import is_spoken
from smolforge.events import (
    BaselineChecked,
    Compacted,
    Continued,
    Event,
    ModelOpened,
    Progress,
    Replied,
    Retried,
    RunEnded,
    RunStarted,
    Stage,
    StageStarted,
    TextStreamed,
    ToolFinished,
    ToolStarted,
    Verified,
)

if TYPE_CHECKING:
    from smolforge.cli.chat.prose import Prose

DRAFT_ROWS = 4
_WAITING = "Waiting for the model"


class ChatView(LiveView):
    """Replies go to `screen` and all else to `notes`, which on a terminal is the same."""

    def __init__(self, screen: Screen, notes: Screen) -> None:
        super().__init__(notes)
        self.stage: Stage | None = None
        self.has_spoken = False
        self._screen, self._notes = screen, notes
        self._prose: Prose | None = None
        self._code = ""  # the end of what is being written
        self._is_in_call = False
        self._follows_notes = False
        self._verified: Verified | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case TextStreamed(text):
                self._notes.activity = "Writing"
                self._stream(text)
            case Replied(reply):
                if is_spoken(self.stage) and reply.text.strip():
                    self._speak(reply.text)
                self.close()
            case Retried():
                was_speaking = self._prose is not None
                super().__call__(event)
                if was_speaking:
                    self._say("! The reply starts again. Disregard the part above.", "yellow")
            case RunStarted() | Continued():
                self.has_spoken = self._is_in_call = self._follows_notes = False
                self._verified = None
            case BaselineChecked():  # it comes late in a chat, where it would be taken for the state of the work
                pass
            case ModelOpened():
                self._notes.activity = _WAITING
            case StageStarted(stage):
                self._begin(stage)
            case Verified():  # the last one is shown with the turn's outcome
                self._verified = event
            case ToolStarted() | ToolFinished():
                self.close()
                self._is_in_call = isinstance(event, ToolStarted)
                self._notes.activity = f"Running {event.call.name}" if self._is_in_call else _WAITING
                super().__call__(event)
            case Compacted():
                self._say("  The conversation so far was replaced by a summary.", "dim")
            case RunEnded():
                self.close()
            case _:
                super().__call__(event)

    def close(self) -> None:
        prose, self._prose, self._code = self._prose, None, ""
        self._screen.draft(None)
        if prose:
            prose.close()

    def _say(self, text: str, *styles: str) -> None:
        super()._say(text, *styles)
        self._follows_notes = True

    def _begin(self, stage: Stage) -> None:
        self.close()
        verified, self._verified = self._verified, None
        if verified:
            super().__call__(verified)
        self.stage, self._has_worked = stage, True
        if stage.name not in ("work", "answer"):
            self._say(f"● {stage.title}", "bold" if is_spoken(stage) else "dim")
        self._notes.activity = _WAITING

    def _speak(self, text: str) -> None:
        """The whole reply, for where it was not streamed."""
        self.has_spoken = True
        if not self._screen.is_live:
            self._screen.line(text.replace("\r\n", "\n").strip("\n"))
        elif self._prose is None:
            self._stream(text)

    def _stream(self, text: str) -> None:
        if not self._screen.is_live:
            return
        if self._is_in_call or not is_spoken(self.stage):
            self._code = (self._code + text.replace("\r", ""))[-1000:]
            self._screen.draft(partial(self._last_rows, self._code))
            return
        if self._prose is None:
            from smolforge.cli.chat.prose import Prose

            self._prose = Prose(self._screen, apart=self._follows_notes)
            self._follows_notes = False
        self._prose.feed(text)

    def _last_rows(self, code: str) -> list[str]:
        return [self._screen.paint(f"  {line}", "dim") for line in code.rstrip().split("\n")[-DRAFT_ROWS:]]

    def _progress(self, event: Progress) -> None:
        if not self._notes.is_live:
            super()._progress(event)
        elif event.done is not None and event.total:
            self._notes.activity = f"{event.text}: {event.done / event.total:.0%} of {event.total / 1e6:,.0f} MB"
        else:
            self._notes.activity = event.text
