"""Turns the hunks of a patch into numbered, highlighted lines, and says what in them would not show."""

import codecs
import re
import time
from collections.abc import Callable, Iterator, Sequence

from pygments.lexer import Lexer

from smolforge.diffs.painting import paint
from smolforge.diffs.parsing import RawFile, RawHunk
from smolforge.diffs.records import Hunk, Line, Token

PAINTING_SECONDS = 2.0  # for a whole diff; the rest of it is plain
LOOK_BACK = 300  # lines above a hunk, for a place that is outside any string or comment
LOOK_BACK_IN_ALL = 3000

_FOOTHOLD = re.compile(
    rb"\s*(?:(?:async|export|pub|public|private|static) +)*"
    rb"(?:(?:def|class|function|fn|func) +\w+ *[(:{<]|<script|<style)"
)


class Reader:
    """For the files of one diff, which share its allowances."""

    def __init__(self, read: Callable[[str], bytes] | None) -> None:
        self._read = read
        self._deadline = time.monotonic() + PAINTING_SECONDS
        self._spare = LOOK_BACK_IN_ALL

    def hunks(self, file: RawFile, lexer: Lexer | None) -> tuple[Hunk, ...]:
        old, new = (
            self._source(blob if lexer and any(hunk.new_start > 1 for hunk in file.hunks) else "")
            for blob in (file.old_blob, file.new_blob)
        )
        return tuple(self._hunk(hunk, lexer, old, new) for hunk in file.hunks)

    def _hunk(self, hunk: RawHunk, lexer: Lexer | None, old: Sequence[bytes], new: Sequence[bytes]) -> Hunk:
        rows = hunk.body.split(b"\n")[1:]
        # Lines that stay are painted on the new side, so the old one is needed only up to its last removed line.
        end = max((at for at, row in enumerate(rows, 1) if row[:1] == b"-"), default=0)
        before = self._side([row[1:] for row in rows[:end] if row[:1] in b" -"], lexer, old, hunk.old_start)
        after = self._side([row[1:] for row in rows if row[:1] in b" +"], lexer, new, hunk.new_start)
        lines, i, j = [], 0, 0
        for row, following in zip(rows, [*rows[1:], b""], strict=True):
            sign, is_open = row[:1], following[:1] == b"\\"
            if sign == b"+":
                lines.append(Line("added", None, hunk.new_start + j, after[j], is_open))
            elif sign == b"-":
                lines.append(Line("removed", hunk.old_start + i, None, before[i], is_open))
            elif sign == b" ":
                lines.append(Line("context", hunk.old_start + i, hunk.new_start + j, after[j], is_open))
            i, j = i + (sign in b" -"), j + (sign in b" +")
        (heading,) = paint(None, [_text(hunk.heading.removeprefix(codecs.BOM_UTF8))], 0)
        words = "".join(text for _, text in heading)
        return Hunk(hunk.old_start, hunk.old_lines, hunk.new_start, hunk.new_lines, words, tuple(lines))

    def _side(
        self, rows: list[bytes], lexer: Lexer | None, source: Sequence[bytes], start: int
    ) -> list[tuple[Token, ...]]:
        if not rows:
            return []
        if start == 1:
            rows[0] = rows[0].removeprefix(codecs.BOM_UTF8)
        lead = self._lead(source, start - 1)
        return paint(lexer, list(map(_text, (*lead, *rows))), self._deadline)[len(lead) :]

    def _lead(self, source: Sequence[bytes], end: int) -> Sequence[bytes]:
        """The lines that a lexer needs to see first, so that a hunk which starts inside a string is known to."""
        for at in range(min(end, len(source) - 1), max(end - min(LOOK_BACK, self._spare), 0) - 1, -1):
            if at == 0 or _FOOTHOLD.match(source[at], 0, 200):
                self._spare -= end - at
                return source[at:end]
        return ()

    def _source(self, blob: str) -> Sequence[bytes]:
        return self._read(blob).split(b"\n") if blob and self._read else ()


def unseen(file: RawFile) -> Iterator[str]:
    """The differences that the lines, as they are shown, leave out."""
    body = b"".join(hunk.body for hunk in file.hunks)
    old, new = (_endings(body, sign) for sign in (b"-", rb"\+"))
    if old and new and old != new:
        yield f"Line endings changed from {old} to {new}."
    had, has = (b"\n%b%b" % (sign, codecs.BOM_UTF8) in body for sign in (b"-", b"+"))
    if had != has and file.old_mode and file.new_mode:
        yield f"A byte order mark was {'added' if has else 'removed'}."
    try:
        body.decode()
    except UnicodeDecodeError:
        yield "Not UTF-8. Shown as Windows-1252."


def _endings(body: bytes, sign: bytes) -> str:
    ends = {row.endswith(b"\r") for row in re.findall(rb"(?m)^%b.*$(?!\n\\)" % sign, body)}
    return " and ".join("CRLF" if end else "LF" for end in sorted(ends))


def _text(row: bytes) -> str:
    try:
        return row.decode().removesuffix("\r")
    except UnicodeDecodeError:
        return row.decode("cp1252", "replace").removesuffix("\r")
