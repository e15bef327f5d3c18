"""What a program's output would look like on a terminal."""

from contextlib import suppress

import pyte

from smolforge.text import shorten

ROWS, COLUMNS = 40, 120
SCROLLED_LINES = 200
MAX_SCROLLED = 6000  # characters


class Display(pyte.Screen):
    def __init__(self) -> None:
        super().__init__(COLUMNS, ROWS)
        self.replies = ""  # to the program's questions about its terminal
        self._scrolled: list[str] = []
        self._has_lost = False
        self._stream = pyte.ByteStream(self)

    def feed(self, output: bytes, *, after_gap: bool) -> None:
        self._has_lost |= after_gap
        for piece in (b"\x1b" * bool(n) + part for n, part in enumerate(output.split(b"\x1b"))):
            with suppress(TypeError, ValueError, LookupError):  # an escape sequence that pyte does not know
                self._stream.feed(piece)

    def index(self) -> None:
        if self.cursor.y == ROWS - 1:
            self._scrolled.append(self._line(0))
            self._has_lost |= len(self._scrolled) > SCROLLED_LINES
            del self._scrolled[:-SCROLLED_LINES]
        super().index()

    def write_process_input(self, data: str) -> None:
        self.replies = (self.replies + data)[-200:]

    @property
    def text(self) -> str:
        """The screen, after what has scrolled off it since the last look."""
        screen = "\n".join(map(self._line, range(ROWS))).rstrip()
        earlier = shorten("\n".join(self._scrolled), MAX_SCROLLED)
        return "\n".join(filter(None, ("[earlier output left out]" * self._has_lost, earlier, screen)))

    def look(self) -> str:
        text, self._scrolled, self._has_lost = self.text, [], False
        return text

    def _line(self, row: int) -> str:
        return "".join(self.buffer[row][column].data for column in range(COLUMNS)).rstrip()
