"""Edits text files as the model sees them, changing no byte that the edit is not about."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise

from smolforge.seams import ToolError
from smolforge.text import BOMS, bom_of

# A byte that is not UTF-8 is held as a lone surrogate and shown as its Windows-1252 character, one for one.
_SHOWN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(0x80, 0x100)}
_STRAY = re.compile("[\udc80-\udcff]")
_MULTIBYTE = re.compile("[^\0-\x7f\udc80-\udcff]")
_ENDING = re.compile(r"\r\n?|\n")
_MOST_MATCHES = 50

_COMMENT = re.compile(r"(?:^|\s)(?:#|//|/\*|\{/\*|<!--|--\s)(.*)|^([;%*(\[<…].*|\.\.\..+)")
_STANDS_IN = re.compile(
    r"\b(unchanged|unmodified|untouched|omitted|elided|snip|brevity|the same$|same as|as (before|is)$|no changes?"
    r"|(rest|remainder) of|(existing|remaining|previous|original|other) \w+( go(es)?)?( here)?$)"
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a above all and any are as before below body brevity change changes class classes code content contents
        continues definitions document elided else everything exactly existing file follows for from function functions
        go goes helper helpers here implementation implementations imports is it keep kept left lines logic method
        methods module needed no of omitted original other others previous previously remain remainder remaining
        remains rest routes same script section sections snip stay stays test tests the these this to unchanged
        unmodified untouched version was your""",
    )
)


def view(data: bytes) -> str:
    """The text that `replace` matches against: no BOM, every line ending as LF."""
    return _File(data).text


def replace(data: bytes, old: str, new: str, *, line: int | None = None) -> bytes:
    """Replace the one occurrence of `old`, or the one that starts on `line`."""
    file = _File(data)
    old, new = file.as_seen(old), file.as_seen(new)
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    if not old:
        if file.text.strip():
            raise ToolError("`old` is empty. To insert text, put a line next to the place in both `old` and `new`.")
        return rewrite(data, new)
    _refuse_placeholders(old, new)
    start, end, new = _locate(file, old, new, line)
    if file.text[start:end] == new:
        raise ToolError("The file already reads like `new` there, so nothing would change.")
    return file.spliced(start, end, new)


def rewrite(before: bytes | None, content: str) -> bytes:
    """The whole file, saved the way that it was saved before."""
    _refuse_surrogates(content)
    try:
        file = _File(before or b"")
    except ToolError:
        return content.encode()
    if not before:
        return content.encode()
    seen = file.as_seen(content)
    _refuse_placeholders(file.text, seen)
    return file.spliced(0, len(file.text), seen, "\r\n" if "\r\n" in content else "\n")


class _File:
    def __init__(self, data: bytes) -> None:
        self._bom = bom_of(data)
        self._encoding = BOMS.get(self._bom, "utf-8")
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "strict"
        try:
            self._raw = data[len(self._bom) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            self._raw = "\0"
        if "\0" in self._raw[:8000]:
            raise ToolError("This is a binary file, not text. Use a shell command to inspect or change it.")
        has_strays = _STRAY.search(self._raw) is not None
        self._is_legacy = has_strays and not self._bom and not _MULTIBYTE.search(self._raw)
        self.text = _unix(self._raw.translate(_SHOWN) if has_strays else self._raw)

    def as_seen(self, text: str) -> str:
        _refuse_surrogates(text)
        return _unix(text.removeprefix("\ufeff") if self._bom else text)

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def spliced(self, start: int, end: int, new: str, usual: str = "\n") -> bytes:
        """The file with this span of `text` replaced. `usual` is the line ending for a file that has none."""
        lines = list(zip(_ENDING.split(self._raw), [*_ENDING.findall(self._raw), ""], strict=True))
        first, last = self.line_at(start) - 1, self.line_at(end)
        head, tail = self.text[:start].rpartition("\n")[2], self.text[end:].partition("\n")[0]
        nearby = lines[first][1] or lines[first - 1][1] or usual
        lines[first:last] = self._redrawn(lines[first:last], (head + new + tail).split("\n"), nearby)
        pieces: list[str] = []
        for body, ending in lines:
            fuses = not body and ending == "\n" and pieces[-1:] == ["\r"]  # CR, then LF, would read as one ending
            pieces += body, "\r\n" if fuses else ending
        return self._bom + "".join(pieces).encode(self._encoding, self._errors)

    def _redrawn(self, old: list[tuple[str, str]], new: list[str], ending: str) -> list[tuple[str, str]]:
        """Give each new line the bytes and ending of the old line that reads the same, or else of its neighbour."""
        seen = [body if body.isascii() else body.translate(_SHOWN) for body, _ in old]
        places: defaultdict[str, deque[int]] = defaultdict(deque)
        for number, text in enumerate(seen):
            places[text].append(number)
        raw = "".join(body for body, _ in old)
        strays = {_SHOWN[ord(char)]: char for char in set(_STRAY.findall(raw))}
        spelling = {ord(char): stray for char, stray in strays.items() if char not in raw}
        if self._is_legacy:
            spelling = {ord(char): chr(code) for code, char in _SHOWN.items()}
        kept = set(new)
        lines, at = [], 0
        for text in new:
            same = places.get(text)
            while same and len(same) > 1 and same[0] < at:
                same.popleft()
            number = same[0] if same else min(at, len(old) - 1)
            if same or seen[number] not in kept:  # otherwise the line is inserted before that one
                at, ending = number + 1, old[number][1] or ending
            lines.append((self._spelled(text, seen[number], old[number][0], spelling), ending))
        lines[-1] = lines[-1][0], old[-1][1]
        return lines

    def _spelled(self, text: str, seen: str, raw: str, spelling: dict[int, str]) -> str:
        if text == seen:
            return raw
        if text.isascii():
            return text
        head = _alike(text, seen)
        tail = _alike(text[head:][::-1], seen[head:][::-1])
        middle = text[head : len(text) - tail].translate(spelling)
        if self._is_legacy and (foreign := _MULTIBYTE.search(middle)):
            raise ToolError(
                f"This file is not UTF-8, and its encoding has no {foreign[0]!r}. Use an escape sequence or plain "
                "ASCII instead, or convert the file with iconv first."
            )
        return raw[:head] + middle + raw[len(raw) - tail :]


def _locate(file: _File, old: str, new: str, line: int | None) -> tuple[int, int, str]:
    """The span to replace, and what to put there."""
    text = file.text
    starts = list(islice(_occurrences(text, old), _MOST_MATCHES + 1))
    if len(starts) > 1 and line is not None:
        starts = list(islice(_occurrences(text, old, line), 2)) or starts
    if len(starts) > 1:
        raise _ambiguous([file.line_at(start) for start in starts], line)
    # A match that begins within a line's indentation means that the model has the depth wrong.
    shallow = starts and old.startswith(("  ", "\t")) and text[: starts[0]].rpartition("\n")[2].isspace()
    if not starts or shallow:
        found = _reindented(text, old, new, file.line_at(starts[0]) if starts else line)
        if found and (not starts or found[0] <= starts[0] < found[1]):
            return found
    if not starts:
        raise ToolError(_not_found(text, old, new))
    return starts[0], starts[0] + len(old), new


def _occurrences(text: str, part: str, line: int | None = None) -> Iterator[int]:
    """Where `part` starts, overlaps included; with `line`, on that line only."""
    at, stop = 0, len(text)
    if line is not None:
        pieces = text.split("\n", min(max(line, 0), len(text)))
        if not 0 < line <= len(pieces):
            return
        at = sum(map(len, pieces[: line - 1])) + line - 1
        stop = at + len(pieces[line - 1]) + len(part)
    while (at := text.find(part, at, stop)) >= 0:
        yield at
        at += 1


def _reindented(text: str, old: str, new: str, line: int | None) -> tuple[int, int, str] | None:
    """Match whole lines that differ only in trailing space, in tabs for spaces, or by one shift of indentation."""
    if not old.strip():
        return None
    while old.startswith("\n") and new.startswith("\n"):
        old, new, line = old[1:], new[1:], line and line + 1
    lines, wanted = text.split("\n"), old.removesuffix("\n").split("\n")
    bare, part = ("\n".join(["", *(row.strip(" \t") for row in rows), ""]) for rows in (lines, wanted))
    starts = list(islice(_occurrences(bare, part), _MOST_MATCHES + 1))
    if len(starts) > 1 and line is not None:
        starts = list(_occurrences(bare, part, line)) or starts
    numbers = [bare.count("\n", 0, start) for start in starts]
    if len(numbers) > _MOST_MATCHES:
        raise _ambiguous([number + 1 for number in numbers], line)
    fitting = {number: fits for number in numbers if (fits := _shifts(lines[number : number + len(wanted)], wanted))}
    if len(fitting) > 1:
        raise _ambiguous([number + 1 for number in fitting], line)
    if not fitting:
        return None
    number, shifts = fitting.popitem()
    real = lines[number : number + len(wanted)]
    start = sum(map(len, lines[:number])) + number
    end = start + len("\n".join(real))
    if old.endswith("\n"):
        end, new = (end + 1, new) if end < len(text) else (end, new.removesuffix("\n"))
    styles = Counter(row[0] for row in real if _indent(row)) or Counter(row[0] for row in lines if _indent(row))
    shifted = _shifted(new.split("\n"), wanted, real, shifts, tabs=styles["\t"] > styles[" "])
    return None if shifted is None else (start, end, shifted)


def _shifts(real: Sequence[str], wanted: Sequence[str]) -> list[tuple[int, int]]:
    """Each tab width at which all the lines are off by the same number of columns, with that number."""
    pairs = {(_indent(ours), _indent(theirs)) for ours, theirs in zip(real, wanted, strict=True) if ours.strip()}
    gaps = {tab: {len(a.expandtabs(tab)) - len(b.expandtabs(tab)) for a, b in pairs} for tab in (4, 2, 8, 3)}
    return [(tab, found.pop()) for tab, found in gaps.items() if len(found) == 1]


def _shifted(
    new: list[str], wanted: Sequence[str], real: Sequence[str], shifts: list[tuple[int, int]], *, tabs: bool
) -> str | None:
    indents = {_indent(row) for row in new if row.strip()}

    def awkwardness(fit: tuple[int, int]) -> tuple[bool, bool]:
        return any((len(indent.expandtabs(fit[0])) + fit[1]) % fit[0] for indent in indents), fit[1] != 0

    tab, shift = min(shifts, key=awkwardness)
    widths = {indent: len(indent.expandtabs(tab)) + shift for indent in indents}
    if any(width < 0 for width in widths.values()):
        return None
    fitted = {
        key: "\t" * (width // tab) + " " * (width % tab) if tabs else " " * width for key, width in widths.items()
    }
    fitted |= {_indent(theirs): _indent(ours) for ours, theirs in zip(real, wanted, strict=True) if ours.strip()}
    unchanged: defaultdict[str, deque[str]] = defaultdict(deque)
    for ours, theirs in zip(real, wanted, strict=True):
        unchanged[theirs].append(ours)
    rows = []
    for number, row in enumerate(new, 1):
        if unchanged.get(row) and (row or number < len(new)):
            rows.append(unchanged[row].popleft())
        else:
            rows.append(fitted[_indent(row)] + row.lstrip(" \t") if row.strip() else row)
    return "\n".join(rows)


def _ambiguous(numbers: Sequence[int], line: int | None) -> ToolError:
    if set(numbers) == {line}:
        return ToolError(f"`old` occurs more than once on line {line}. Include more of the text around it.")
    count = f"more than {_MOST_MATCHES}" if len(numbers) > _MOST_MATCHES else len(numbers)
    places = ", ".join(map(str, numbers[:10])) + ", …" * (len(numbers) > 10)
    missed = "" if line is None else f", not on line {line}"
    return ToolError(
        f"`old` occurs {count} times, starting on lines {places}{missed}. "
        "Include more of the lines around it, or choose one with `line`."
    )


def _not_found(text: str, old: str, new: str) -> str:
    def marks(row: str) -> set[str]:
        return {mark for word in re.findall(r"\w+", row) for mark in (word, word[:3], word[-3:])} | {row.strip()}

    lines, wanted = text.removesuffix("\n").split("\n"), old.strip("\n").split("\n")
    sought = set().union(*map(marks, wanted)) - {""}
    scores = (len(found & sought) ** 2 / len(found) for found in map(marks, lines))
    sums, size = [0.0, *accumulate(scores)], min(len(wanted), len(lines))
    best = max(range(len(lines) - size + 1), key=lambda at: sums[at + size] - sums[at])
    message = "`old` is not in the file, so nothing was changed."
    if len(new.strip()) > 10 and new not in old and new in text:
        message += " `new` is: the edit may have been made already."
    if sums[best + size] == sums[best]:
        return f"{message} Read the file again, and copy `old` from it."
    first, last = max(best - 1, 0), min(best + min(size, 40) + 1, len(lines))
    nearest = "\n".join(row[:400] + "…" * (len(row) > 400) for row in lines[first:last])
    return f"{message} Copy it exactly. The nearest lines are {first + 1} to {last}:\n{nearest}"


def _refuse_placeholders(before: str, after: str) -> None:
    """A new comment is a placeholder if it reads like one, and lines have gone from the place where it stands."""
    old, new = ([row for line in text.split("\n") if (row := line.strip())] for text in (before, after))
    in_old, in_new = Counter(old), Counter(new)
    gone = [row not in in_new and not row.startswith(("#", "//")) for row in old]
    if not any(gone):
        return
    lost = [0, *accumulate(gone)]
    names = set(re.findall(r"[^\W_]+", " ".join(row for row in old if row not in in_new).lower()))
    unique = {row: number for number, row in enumerate(old) if in_old[row] == 1 == in_new[row]}
    anchors = [(-1, -1), *((at, unique[row]) for at, row in enumerate(new) if row in unique), (len(new), len(old))]
    for (start, low), (stop, high) in pairwise(anchors):
        dropped = lost[high] - lost[low + 1] if high > low else lost[-1]
        added = [row for row in new[start + 1 : stop] if row not in in_old]
        for row in added if dropped else ():
            if _is_placeholder(row, names, shrunk=dropped >= len(added)):
                raise ToolError(
                    f"`{row}` stands in for lines that would be lost, so nothing was changed. "
                    "Write every line out in full, or edit only the part that changes."
                )


def _is_placeholder(row: str, names: set[str], *, shrunk: bool) -> bool:
    comment = _COMMENT.search(row) if len(row) < 200 else None
    if not comment:
        return False
    text = (comment[1] or comment[2] or "").strip(" */#<>-{}()[]").lower().replace("…", "...")
    words = re.findall(r"[^\W_]+", text)
    dotted = text.startswith("...") or text.endswith("...")
    if not words:
        return dotted and shrunk
    foreign = set(words) - _FILLER
    if not _STANDS_IN.search(" ".join(words)):
        return dotted and not foreign and shrunk
    if text.startswith("..."):
        return True
    return (len(words) > 2 or shrunk) if not foreign else (shrunk and (dotted or foreign <= names))


def _refuse_surrogates(text: str) -> None:
    if broken := re.search("[\ud800-\udfff]", text):
        raise ToolError(f"The text holds {broken[0]!a}, half of a surrogate pair. Send the whole character.")


def _alike(a: str, b: str) -> int:
    """How many characters the two begin with in common."""
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _indent(row: str) -> str:
    return row[: len(row) - len(row.lstrip(" \t"))]


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
