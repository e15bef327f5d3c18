"""Puts text on a terminal so that it stays text, whoever wrote it."""

import os
import re
import sys
from typing import TextIO

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
VERDICT_STYLES = {"passed": "green", "failed": "red", "suspect": "red", "unverified": "yellow"}


def safe(text: str) -> str:
    """Control characters are shown, not obeyed, so that nothing can hide a line or steer the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def uncoloured(output: str) -> str:
    return _COLOUR_CODES.sub("", output).replace("\r\n", "\n")


def one_line(text: str, width: int) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else line[: width - 1] + "…"


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colour = (self.is_live or bool(os.environ.get("FORCE_COLOR"))) and not os.environ.get("NO_COLOR")

    @property
    def width(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).columns or 100
        except (OSError, ValueError):
            return 100

    def paint(self, text: str, *styles: str) -> str:
        codes = ";".join(str(_STYLES[style]) for style in styles if style)
        return f"\x1b[{codes}m{safe(text)}\x1b[0m" if codes and text and self._colour else safe(text)

    def write(self, painted: str) -> None:
        """Write what `paint` made."""
        self._stream.write(painted)
        self._stream.flush()

    def line(self, text: str = "", *styles: str) -> None:
        self.write(self.paint(text, *styles) + "\n")


def out() -> Terminal:
    return Terminal(sys.stdout)


def err() -> Terminal:
    return Terminal(sys.stderr)
