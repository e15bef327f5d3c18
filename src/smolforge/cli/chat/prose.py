"""Shows Markdown as it arrives. A finished line or table is printed once, and only what is unfinished is redrawn."""

import re
from dataclasses import dataclass
from functools import partial

from smolforge.cli.chat.painting import MAX_LINE, Highlighter, Painter
from smolforge.cli.chat.screen import Screen

MAX_TABLE_ROWS = 200  # that are held back to be aligned

_FENCE = re.compile(r"( *+(?:(?:[-*+]|\d{1,9}[.)]) ++)?)(`{3,}+(?=[^`]*+$)|~{3,}+) *+([\w+#-]*)")
_ITEM = re.compile(r" *+(?:[-*+]|\d{1,9}[.)]) ")


@dataclass(frozen=True)
class _Code:
    fence: str
    indent: int
    highlighter: Highlighter


class Prose:
    """One reply. With `apart`, an empty line comes before it."""

    def __init__(self, screen: Screen, *, apart: bool = False) -> None:
        self._screen, self._painter = screen, Painter(screen)
        self._pieces: list[str] = []  # of the unfinished line
        self._tail = ""  # their end
        self._table: list[str] = []
        self._code: _Code | None = None
        self._is_in_list = False
        self._has_text = False
        self._owes_gap = apart

    def feed(self, text: str) -> None:
        *ends, rest = text.replace("\r", "").split("\n")
        rows: list[str] = []
        for end in ends:
            line, self._pieces, self._tail = "".join([*self._pieces, end]), [], ""
            rows += self._take(line)
        self._pieces.append(rest)
        self._tail = (self._tail + rest)[-MAX_LINE:]
        self._screen.draft(partial(self._preview, tuple(self._table), self._tail, bool(self._code), self._owes_gap))
        self._print(rows)

    def close(self) -> None:
        self._screen.draft(None)
        line, self._pieces = "".join(self._pieces), []
        self._print([*(self._take(line) if line else ()), *self._end_table()])

    def _print(self, rows: list[str]) -> None:
        if rows:
            self._screen.write("\n".join(rows) + "\n")

    def _take(self, line: str) -> list[str]:
        if self._code:
            return self._in_code(self._code, line)
        line = line.expandtabs(4).rstrip()
        is_row = line.lstrip().startswith("|") and len(line) <= MAX_LINE
        rows = self._end_table() if not is_row or len(self._table) == MAX_TABLE_ROWS else []
        if is_row:
            self._table.append(line)
        elif not line:
            self._owes_gap |= self._has_text
        elif fence := _FENCE.match(line):
            self._code = _Code(fence[2], len(fence[1]), Highlighter(fence[3]))
            rows += self._spaced(self._painter.line(fence[1])) if fence[1].strip() else []
        elif line.startswith("    ") and not self._is_in_list:
            rows += self._spaced([self._screen.paint(line)])
        else:
            self._is_in_list = bool(_ITEM.match(line)) or (self._is_in_list and line.startswith(" "))
            rows += self._spaced(self._painter.line(line))
        return rows

    def _in_code(self, code: _Code, line: str) -> list[str]:
        mark, indent = line.strip(), len(line) - len(line.lstrip(" "))
        if mark.startswith(code.fence) and not mark.strip(code.fence[0]) and indent < code.indent + 4:
            self._code = None
            return []
        text = code.highlighter.next(line[min(indent, code.indent) :])
        return self._spaced([" " * (code.indent + 2) * bool(mark) + self._painter.paint(text)])

    def _end_table(self) -> list[str]:
        table, self._table = self._table, []
        return self._spaced(self._painter.table(table)) if table else []

    def _spaced(self, rows: list[str]) -> list[str]:
        gap, self._owes_gap, self._has_text = [""] * self._owes_gap, False, True
        return gap + rows

    def _preview(self, table: tuple[str, ...], line: str, is_code: bool, has_gap: bool) -> list[str]:
        rows = [self._screen.paint(row, "dim") for row in table]
        if line.strip(" `~"):
            rows += [self._screen.paint("  " + line)] if is_code else self._painter.line(line.expandtabs(4))
        return [""] * (has_gap and bool(rows)) + rows
