"""Puts what is wrong at the cursor into words for the agent."""

import re
from collections.abc import Sequence

from lsprotocol import types

from smolforge.editor.lsp.positions import lines_of
from smolforge.text import quote, shorten

MAX_DIAGNOSTICS = 20
MAX_MESSAGE = 2000  # characters of each

_TEST = re.compile(
    r"\s*(?:(?:async +)?def +(test\w*)|func +(?:\([^)]*\) *)?(Test\w*)"
    r"|(?:it|test)(?:\.\w+)*\( *(?:'(.*?)'|\"(.*?)\"|`(.*?)`))"
)
_RUST_FUNCTION = re.compile(r"\s*(?:async +)?fn +(\w+)")
_RUST_MARK = re.compile(r"\s*#\[(?:\w+::)?test\b")


def request_for(path: str, text: str, line: int, diagnostics: Sequence[types.Diagnostic]) -> str | None:
    """None where there is neither a diagnostic nor a test. What tools have said is quoted, as it is not the user's."""
    if diagnostics:
        problems = "\n".join(_problem(path, each) for each in diagnostics[:MAX_DIAGNOSTICS])
        return f"Fix the cause of what is reported in {path}.\n\n{quote(problems.splitlines())}"
    test = enclosing_test(lines_of(text.removeprefix("\ufeff")), line)
    return f"Fix the failing test in {path}.\n\n{quote([test])}" if test else None


def enclosing_test(lines: Sequence[str], line: int) -> str | None:
    """Goes by indentation, which holds while the file is half edited."""
    depth = float("inf")
    for at in range(min(line, len(lines) - 1), -1, -1):
        code = lines[at].lstrip()
        indent = len(lines[at]) - len(code)
        if not code or code[0] in ")]}#/" or indent >= depth:
            continue
        depth = indent
        if found := _TEST.match(lines[at], 0, 500):
            return found[found.lastindex or 0]
        if (found := _RUST_FUNCTION.match(lines[at])) and any(map(_RUST_MARK.match, lines[max(at - 2, 0) : at])):
            return found[1]
    return None


def _problem(path: str, diagnostic: types.Diagnostic) -> str:
    said = diagnostic.message if isinstance(diagnostic.message, str) else diagnostic.message.value
    source = " ".join(str(part) for part in (diagnostic.source, diagnostic.code) if part)
    return f"{path}:{diagnostic.range.start.line + 1}: {shorten(said, MAX_MESSAGE)}" + f" ({source})" * bool(source)
