"""Where the user's words come from, and the plain way of reading them: a message to a line."""

import sys
from collections.abc import Callable
from typing import Protocol

from smolforge.cli.chat.interrupts import drop_typed
from smolforge.cli.terminal import Terminal
from smolforge.seams import UsageError
from smolforge.text import decode

MAX_LINE_BYTES = 2**20


class Reader(Protocol):
    def message(self, status: Callable[[int], str]) -> str | None:
        """None at the end of the input. `status` gives the status line for a width."""

    def answer(self, question: str) -> str:
        """Empty if there is none."""


class Lines:
    def __init__(self, notes: Terminal) -> None:
        self._notes = notes

    def message(self, status: Callable[[int], str]) -> str | None:
        if sys.stdin.isatty():
            self._notes.write(self._notes.paint(f"{status(self._notes.width)}\n> "))
        return self._read()

    def answer(self, question: str) -> str:
        """A script's next line is its next message, and no answer to a question that it could not foresee."""
        if not sys.stdin.isatty():
            return ""
        drop_typed()
        self._notes.write(self._notes.paint(question))
        return (self._read() or "").strip()

    def _read(self) -> str | None:
        try:
            line = sys.stdin.buffer.readline(MAX_LINE_BYTES)
        except OSError:
            return None
        if len(line) == MAX_LINE_BYTES:
            raise UsageError("A line of the input is over 1 MB. Put long material in the project, and name its file.")
        if b"\0" in line:
            raise UsageError("The input is not plain text. Save it as UTF-8.")
        return decode(line).rstrip("\n") if line else None
