"""Cuts lines of code into tokens for highlighting."""

import re
import time
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from pygments import lexers, token
from pygments.lexer import Lexer

from smolforge.diffs.records import Token

MAX_WIDTH = 1000  # characters; a longer line is data or minified code, on which a lexer can take very long

# What would be invisible, or would reorder the text around it. Joiners are left alone, as scripts and emoji need them.
_HIDDEN = re.compile(
    "([\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f])"
)
_CLASSES = {
    token.Keyword.Type: "builtin",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.Operator: "operator",
    token.String: "string",
    token.Comment.Preproc: "keyword",
    token.Comment: "comment",
    token.Number: "number",
    token.Name.Builtin: "builtin",
    token.Name.Exception: "builtin",
    token.Name.Function: "name",
    token.Name.Class: "name",
    token.Name.Decorator: "attribute",
    token.Name.Attribute: "attribute",
    token.Name.Tag: "tag",
    token.Generic.Heading: "keyword",
    token.Generic.Subheading: "keyword",
}
_ALIASES = {"*.h": "c", "*.sql": "sql", "*.html": "html", "*.xml": "xml", "*.mts": "ts", "*.cts": "ts", "*.svg": "xml"}


def lexer_for(path: str) -> Lexer | None:
    name = path.rpartition("/")[2]
    pattern = next((each for each in (name, f"*.{name.rpartition('.')[2].lower()}") if each in _patterns()), None)
    return _lexer(pattern) if pattern else None


def paint(lexer: Lexer | None, lines: Sequence[str], deadline: float) -> list[tuple[Token, ...]]:
    """The tokens of each line. Those that are too long, or are reached after the deadline, are plain."""
    painted = _lex(lexer, ["" if len(line) > MAX_WIDTH else line for line in lines], deadline) if lexer else []
    painted += [()] * (len(lines) - len(painted))
    for number, line in enumerate(lines):
        if "".join([text for _, text in painted[number]]) != line:  # some lexers drop or rewrite characters
            painted[number] = (("", line),) if line else ()
        if not line.isprintable() and _HIDDEN.search(line):
            painted[number] = tuple(piece for each in painted[number] for piece in _revealed(*each))
    return painted


def _lex(lexer: Lexer, lines: Sequence[str], deadline: float) -> list[tuple[Token, ...]]:
    painted: list[tuple[Token, ...]] = []
    line: list[Token] = []
    for _, kind, value in lexer.get_tokens_unprocessed("\n".join(lines) + "\n"):
        name = _class_of(kind)
        while True:
            text, ends, value = value.partition("\n")
            if text and line and line[-1][0] == name:
                line[-1] = name, line[-1][1] + text
            elif text:
                line.append((name, text))
            if not ends:
                break
            painted.append(tuple(line))
            line.clear()
        if time.monotonic() > deadline:
            break
    return painted[: len(lines)]


def _revealed(name: str, text: str) -> list[Token]:
    pieces = enumerate(_HIDDEN.split(text))
    return [("hidden", f"<U+{ord(piece):04X}>") if at % 2 else (name, piece) for at, piece in pieces if piece]


@cache
def _class_of(kind: Any) -> str:
    return next((name for family, name in _CLASSES.items() if kind in family), "")


@cache
def _patterns() -> dict[str, list[str]]:
    """Asking pygments by file name would search every installed package for plug-ins, each time."""
    found: dict[str, list[str]] = {}
    for _, aliases, patterns, _ in lexers.get_all_lexers(plugins=False):
        for pattern in patterns if aliases else ():
            found.setdefault(pattern, []).append(aliases[0])
    return found | {pattern: [alias] for pattern, alias in _ALIASES.items()}


@lru_cache(maxsize=256)
def _lexer(pattern: str) -> Lexer:
    return max(map(lexers.find_lexer_class_by_name, _patterns()[pattern]), key=lambda kind: kind.priority)()
