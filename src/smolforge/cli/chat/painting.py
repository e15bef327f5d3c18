"""Turns lines of Markdown and code into painted rows. Nothing that they hold is obeyed by the terminal or by rich."""

import io
import re
from collections.abc import Iterable, Sequence

from markdown_it import MarkdownIt
from rich import box
from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from smolforge.cli.chat.screen import Screen
from smolforge.cli.terminal import safe

MAX_LINE = 4000  # characters; a longer line is shown as it is
MAX_CODE_LINE = 400  # that is highlighted: some lexers take quadratic time
MAX_CONTEXT = 600  # characters

# With HTML on, the <T> of Vec<T> would vanish. With entities and autolinks on, &#13; and %1b would be decoded.
_INLINE = MarkdownIt("zero").enable(["backticks", "emphasis", "strikethrough", "escape", "link"])
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_START = re.compile(r"( *+)((?:> ?){0,8})(?:(#{1,6}) +|( *+)([-*+]|\d{1,9}[.)]) +)?")
_RULE = re.compile(r" *+([-*_=])(?: *+\1){2,}+")
_CELL = re.compile(r"((?:\\.|`[^`]*+`|[^|])*+)\|")
_DIVIDER = re.compile(r":?-+:?")


class Painter:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._console = Console(file=io.StringIO(), markup=False, emoji=False, highlight=False)

    def paint(self, text: Text) -> str:
        return self._painted(text.render(self._console))

    def line(self, line: str) -> list[str]:
        """A line of a paragraph, list or quotation, or a heading, wrapped at words."""
        width, start = self._screen.width - 1, _START.match(line)
        assert start
        if _RULE.fullmatch(line):
            return [self._screen.paint("─" * min(width, 40), "dim")]
        indent, quotes, heading, inner, marker = start.groups("")
        margin = indent + "│ " * quotes.count(">") + inner
        marker = marker and ("• " if marker in "-*+" else f"{marker} ")
        if len(line) > MAX_LINE or (room := width - len(margin + marker)) < 10:
            return [safe(line)]
        text = _inline(line[start.end() :])
        if heading:
            text.stylize("bold underline" if len(heading) == 1 else "bold")
        rows: list[str] = []
        for row in text.wrap(self._console, room, overflow="fold"):
            row.rstrip()
            lead = self._screen.paint(margin, "dim") + (" " * len(marker) if rows else marker)
            rows.append(lead + self.paint(row))
        return rows

    def table(self, lines: Sequence[str]) -> list[str]:
        rows = [[cell.strip() for cell in _CELL.findall(line.strip()[1:].removesuffix("|") + "|")] for line in lines]
        columns, width = max(map(len, rows)), self._screen.width - 1
        if len(rows) < 2 or 7 * columns > width:
            return [safe(line) for line in lines]
        has_head = all(map(_DIVIDER.fullmatch, rows[1]))
        head, marks = ([*row, *[""] * columns] if has_head else [""] * columns for row in rows[:2])
        table = Table(box=box.SIMPLE_HEAD, show_header=has_head, show_edge=False, pad_edge=False, border_style="dim")
        for title, mark in zip(head[:columns], marks, strict=False):
            is_right = mark.endswith(":") and not mark.startswith(":")
            table.add_column(_inline(title), justify="right" if is_right else "left", overflow="fold")
        for row in rows[2 * has_head :]:
            table.add_row(*map(_inline, row))
        options = self._console.options.update(width=width)
        return [self._painted(row).rstrip() for row in self._console.render_lines(table, options, pad=False)]

    def _painted(self, segments: Iterable[Segment]) -> str:
        colours = ColorSystem.STANDARD if self._screen.has_colour else None
        pieces = ((safe(text), style) for text, style, _ in Segment.simplify(segments))
        return "".join(style.render(text, color_system=colours) if style else text for text, style in pieces)


class Highlighter:
    """Colours code a line at a time, remembering only the lines that opened a string or comment."""

    def __init__(self, language: str) -> None:
        self._lexer = Syntax("", language).lexer if language else None
        self._theme = Syntax.get_theme("ansi_dark")
        self._context = ""

    def next(self, line: str) -> Text:
        line = safe(line).expandtabs(4)
        if self._lexer is None or len(line) > MAX_CODE_LINE:
            return Text(line)
        code, text, insides = f"{self._context}{line}\n", Text(line), [False]
        for index, token, value in self._lexer.get_tokens_unprocessed(code):
            kind, start = str(token), index - len(self._context)
            if start + len(value) > 0:
                insides.append("String" in kind or "Multiline" in kind)
                if "Error" not in kind and value.strip():
                    text.stylize(self._theme.get_style_for_token(token), max(start, 0), start + len(value))
        if not insides[-1]:
            self._context = ""
        elif not (self._context and all(insides[1:])) and len(code) <= MAX_CONTEXT:
            self._context = code
        return text


def _inline(source: str) -> Text:
    text, styles, address = Text(), list[str](), ""
    for token in _INLINE.parseInline(safe(source))[0].children or ():
        if token.markup == "__":  # far more often __init__ than bold
            text.append(token.markup, " ".join(styles))
        elif token.nesting == 1:
            styles.append(_STYLES[token.tag])
            address = str(token.attrs.get("href", address))
        elif token.nesting == -1:
            del styles[-1:]
            if token.tag == "a" and not text.plain.endswith(address):
                text.append(f" ({address})", "dim")
        else:
            text.append(token.content, " ".join([*styles, *["cyan"] * (token.type == "code_inline")]))
    return text
