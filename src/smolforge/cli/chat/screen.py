"""A scrolling terminal with a few rows at its foot that show what is going on, and leave no trace."""

import os
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from smolforge.cli.terminal import Terminal, one_line

Draft = Callable[[], Sequence[str]]  # painted rows; called from another thread, and only if they are to be drawn

_FRAME = 0.08  # seconds
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Screen(Terminal):
    """While it is `busy`, only whole lines may be written."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.activity = ""
        self._draft: Draft | None = None
        self._rows: Sequence[str] | None = ()  # of the draft, once it is painted
        self._drawn = 0
        self._began: float | None = None  # None: there is no foot
        self._lock = threading.RLock()

    @property
    def has_colour(self) -> bool:
        return self._colour

    def write(self, painted: str) -> None:
        with self._lock:
            erase = "\r" + "\x1b[A" * (self._drawn - 1) + "\x1b[J" if self._drawn else ""
            foot = self._foot()
            self._drawn = len(foot)
            # With wrapping off, a row is one row however wide this terminal takes its characters to be.
            self._send(erase + painted + ("\x1b[?7l" + "\n".join(foot) + "\x1b[?7h" if foot else ""))

    def line(self, text: str = "", *styles: str) -> None:
        """On a terminal a long line is wrapped at words, and keeps its indent."""
        self.write("".join(self.paint(row, *styles) + "\n" for row in self._wrapped(text)))

    def draft(self, draft: Draft | None) -> None:
        with self._lock:
            self._draft, self._rows = draft, None if draft else ()

    @contextmanager
    def busy(self, activity: str) -> Iterator[None]:
        done = threading.Event()
        try:
            if self.is_live:
                self.activity, self._began = activity, time.monotonic()
                threading.Thread(target=self._animate, args=(done,), daemon=True).start()
            yield
        finally:
            done.set()
            self._began = None
            self.draft(None)
            self.write("")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Gives the foot of the screen to a prompt."""
        began, self._began = self._began, None
        self.write("")
        try:
            yield
        finally:
            self._began = began

    def _wrapped(self, text: str) -> Iterator[str]:
        for line in text.split("\n"):
            width, indent = self.width - 1, len(line) - len(line.lstrip(" "))
            if self.is_live and 2 * indent + 10 < width < len(line):
                hang = " " * (indent + 2 * bool(indent))
                yield from textwrap.wrap(
                    line, width, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False
                )
            else:
                yield line

    def _animate(self, done: threading.Event) -> None:
        while not done.wait(_FRAME):
            with self._lock:
                if self._began is not None:
                    if self._rows is None and self._draft:
                        self._rows = self._draft()
                    self.write("")

    def _foot(self) -> list[str]:
        if (began := self._began) is None:
            return []
        seconds = time.monotonic() - began
        clock = f" · {seconds:.0f} s" if seconds >= 1 else ""
        text = f"{one_line(self.activity, max(self.width - len(clock) - 3, 8))}{clock}"
        if len(text) + 18 < self.width:
            text += " · Ctrl-C stops"
        spinner = _SPINNER[int(seconds / _FRAME) % len(_SPINNER)]
        # A row that scrolled off the top could not be erased.
        return [*(self._rows or ()), self.paint(f"{spinner} {text}", "dim")][-max(self._height - 2, 1) :]

    @property
    def _height(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).lines or 24
        except (OSError, ValueError):
            return 24

    def _send(self, text: str) -> None:
        try:
            super().write(text)
        except OSError:  # the terminal was closed, and the run has yet to be put away
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
