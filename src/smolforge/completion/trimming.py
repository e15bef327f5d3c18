"""Makes what a model wrote fit the cursor: its end, its overlap with what follows, and its indentation."""

import re
from collections.abc import Iterator
from itertools import accumulate

from smolforge.completion.cursor import Cursor
from smolforge.completion.source import margin_of
from smolforge.redaction import MARK
from smolforge.text import comment_mark, plain

MAX_LINES, MAX_WIDTH = 20, 500

_STRINGS = r'''"""[\s\S]*?(?:"""|\Z)|\'\'\'[\s\S]*?(?:\'\'\'|\Z)|"(?:\\.|[^"\\\n])*+"|`[^`]*+`'''
_QUOTED = r"'(?:\\.|[^'\\\n])*+'"
_TOKENS = {
    "hash": re.compile(rf"{_STRINGS}|{_QUOTED}|#.*|[][(){{}}]"),
    "slash": re.compile(rf"{_STRINGS}|{_QUOTED}|//.*|/\*[\s\S]*?(?:\*/|\Z)|[][(){{}}]"),
    "rust": re.compile(rf"{_STRINGS}|'\\?.'|//.*|[][(){{}}]"),  # a lifetime has one quote mark
}
_GOES_ON = re.compile(r"(?:\\| (?:[-+*/=]|=>|&&|\|\|))\s*$|^\s*@")
_SEQUEL = re.compile(r"\s*(?:else|elif|except|catch|finally)\b")
_SWITCH, _CASE = re.compile(r"\s*(?:switch|select)\b"), re.compile(r"\s*(?:case\b|default:)")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|<\\|\\w+\\|>|" + re.escape(MARK))


def is_enough(written: str, cursor: Cursor) -> bool:
    """Whether more text, after these whole lines, could not change the suggestion."""
    return _extent(_aligned(written, cursor).split("\n")[:-1], cursor)[1]


def trim(written: str, cursor: Cursor, *, is_cut: bool = False) -> str:
    """`is_cut` says that the limit on output ended the text, so its last line is not whole."""
    lines = _aligned(written, cursor).split("\n")
    if is_cut and len(lines) > 1:
        lines.pop()
    elif is_cut:
        lines[0] = lines[0].rpartition(" ")[0] or lines[0]
    text = "\n".join(lines[: _extent(lines, cursor)[0]])
    if _UNPRINTABLE.search(text):
        return ""
    return _before_right(text, cursor) if cursor.right.strip() else text.rstrip()


def _aligned(written: str, cursor: Cursor) -> str:
    """Chat models repeat the start of the line, write from the left edge, or indent in their own way."""
    first, *rest = plain(written).split("\n")
    typed, margin = cursor.left.strip(), cursor.margin
    if not typed and margin and not first.strip() and rest:
        first, *rest = rest
    if len(typed) > 2 and first.lstrip().startswith(typed):
        first = first.lstrip().removeprefix(typed)
    if cursor.left.endswith((" ", "\t")) and (typed or not _opens(cursor.previous, cursor) or _is_inside(cursor)):
        first = first.lstrip(" \t")
    sample = _sample(cursor)
    rest = [_respaced(line, sample) for line in rest]
    body = next((line for line in rest if line.strip()), "")
    depth = len(margin_of(body))
    is_from_edge = not depth if _is_flat(cursor.left + first, cursor) else 0 < depth <= len(margin)
    if body.strip(" \t)]};,") and _opens(cursor.left + first, cursor) and is_from_edge:
        rest = [margin + line if line.strip() else line for line in rest]
    return "\n".join([first if cursor.left else _respaced(first, sample), *rest])


def _sample(cursor: Cursor) -> str:
    """An indented line nearby. The one space before the stars of a block comment is no indentation."""
    near = (cursor.left, *cursor.above[:-50:-1], *cursor.below[:50])
    return next((line for line in near if margin_of(line) and not line.startswith(" *")), "")


def _is_flat(head: str, cursor: Cursor) -> bool:
    """Go's cases stand at the margin of their `switch` or `select`."""
    return cursor.path.endswith(".go") and bool(_SWITCH.match(head))


def _respaced(line: str, sample: str) -> str:
    margin = margin_of(line)
    if sample.startswith("\t"):
        return margin.replace("    ", "\t") + line[len(margin) :]
    return margin.expandtabs(4) + line[len(margin) :] if sample else line


def _is_inside(cursor: Cursor) -> bool:
    return len(cursor.margin) > len(margin_of(cursor.previous))


def _extent(lines: list[str], cursor: Cursor) -> tuple[int, bool]:
    """How many lines to keep, and whether that is final: one statement, or the whole of a block that is empty."""
    if not lines:
        return 0, False
    if cursor.right.strip():
        return 1, True
    whole = [cursor.left + lines[0], *lines[1:]]
    start = next((n for n, line in enumerate(lines) if line.strip()), len(lines))
    if start == len(lines) or start > 3:
        return 0, start > 3
    level, following = len(margin_of(whole[start])), cursor.following
    above = whole[0] if start and whole[0].strip() else cursor.previous
    fills = _opens(above, cursor) and len(margin_of(following)) <= len(margin_of(above)) < level
    has_cases = _is_flat(whole[start], cursor) and bool(_CASE.match(following))
    if _opens(whole[start], cursor) and len(margin_of(following)) + has_cases > level:
        return start + 1, True  # the block is there already
    kept = depth = 0
    for number, line in enumerate(whole[start:MAX_LINES], start):
        if not line.strip():
            continue
        indent, is_later = len(margin_of(line)), number > start
        if depth <= 0 and (line.rstrip() == following.rstrip() or (is_later and line == whole[number - 1])):
            return kept or (start + 1) * is_later, True
        if depth <= 0 and kept and (indent < level or (indent == level and not (fills or _SEQUEL.match(line)))):
            return kept, True
        depth = _depth("\n".join(whole[start : number + 1]), cursor)
        if depth <= 0 and not _opens(line, cursor) and not _GOES_ON.search(_code(line, cursor)):
            kept = number + 1
            if indent <= level and not fills:
                return kept, True
    return kept or start + 1, len(whole) >= MAX_LINES


def _before_right(text: str, cursor: Cursor) -> str:
    """Without what the rest of the line already has. A bracket that the suggestion opened keeps its own closer."""
    left, right, text = cursor.left[-MAX_WIDTH:], cursor.right[:MAX_WIDTH].strip(), text[:MAX_WIDTH]
    closed = -min(accumulate((step for _, step in _brackets(right, cursor)), initial=0))
    goal = min(closed, _depth(left, cursor))  # brackets that should be open where the suggestion ends

    def overlaps(end: int) -> bool:
        tail, is_mid_word = text[end:].strip(), end and re.fullmatch(r"\w\w", text[end - 1 : end + 1])
        return not is_mid_word and (tail.startswith(right) or right.startswith(tail))

    def fault(end: int) -> tuple[bool, int, int]:
        repeats_words = re.search(r"\w", right) and text[end:].lstrip().startswith(right)
        return not repeats_words, abs(_depth(left + text[:end], cursor) - goal), end

    ends = (end for end in range(len(text) + 1) if not text[end : end + 1].isspace() and overlaps(end))
    text, depth = text[: min(ends, key=fault)], 0
    for position, step in _brackets(left + text, cursor) if closed else ():
        if (depth := depth + step) < goal and position >= len(left):
            text = text[: position - len(left)]
            break
    return text.rstrip() if cursor.right[0].isspace() or not text.strip() else text


def _opens(line: str, cursor: Cursor) -> bool:
    return (
        _code(line, cursor).rstrip().endswith((":", "{", "(", "[") if cursor.path.endswith(".py") else ("{", "(", "["))
    )


def _code(line: str, cursor: Cursor) -> str:
    """Without its comment."""
    return _pattern(cursor).sub(lambda found: "" if found[0][0] in "#/" else found[0], line)


def _depth(text: str, cursor: Cursor) -> int:
    return sum(step for _, step in _brackets(text, cursor))


def _brackets(text: str, cursor: Cursor) -> Iterator[tuple[int, int]]:
    """Where each is, with 1 if it opens and -1 if it closes. A long string that is still open counts as one."""
    for found in _pattern(cursor).finditer(text):
        token = found[0]
        if token in "([{" or (token[:3] in ('"""', "'''") and (len(token) < 6 or token[-3:] != token[:3])):
            yield found.start(), 1
        elif token in ")]}":
            yield found.start(), -1


def _pattern(cursor: Cursor) -> re.Pattern[str]:
    return _TOKENS["hash" if comment_mark(cursor.path) == "#" else "rust" if cursor.path.endswith(".rs") else "slash"]
