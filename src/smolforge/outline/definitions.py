"""Finds a file's definitions: by pattern where speed counts or the language is unknown, else from the syntax tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from smolforge import syntax
from smolforge.outline.kinds import language

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MAX_SIGNATURE = 100  # characters
MAX_DEPTH = 8

_MODIFIERS = (
    r"(?:(?:export|default|declare|public|private|protected|internal|static|final|abstract|async|override|open|sealed"
    r"|data|local|unsafe|extern|inline|virtual|get|set|pub(?:\([\w :]+\))?) ){0,5}"
)
# Each starts at a line feed, which the engine finds far faster than it tries `^` everywhere.
_PATTERNS = {
    "python": r"(?:[ \t]*+(?:def|class|async def) +|(?=\w++(?:: [^=\n]{1,80})? = ))(\w+)",
    "go": r"(?:func (?:\([^)\n]{1,200}\) )?|type |var |const )(\w+)",
    "rust": rf"[ \t]*+{_MODIFIERS}(?:(?:const )?fn|struct|enum|trait|type|union|const|static|macro_rules!) +(\w+)",
    "js": rf"(?:(?:export )?(?:const|let|var) +|(?:module\.)?exports\.(?=\w+ =)|[ \t]*+{_MODIFIERS}"
    r"(?:(?:function\*?|class|interface|enum|namespace) +|type (?=\w+(?:<| =))|(?=\w++ ?[:=] (?:async )?(?:function\b"
    r"|\([^()\n]{0,200}\) =>))|(?=\w++(?:<[^>\n]{1,80}>)?\([^()'\"\n]{0,200}\)(?:: [^\n{]{1,80})? \{)))(\w+)",
    None: rf"[ \t]*+{_MODIFIERS}(?:(?:defp?|defmodule|class|module|interface|struct|enum|trait|object|record|protocol"
    r"|function|func|fun|fn|sub|proc|message) +(?:\w+[.:])?|(?!(?:return|else|new|throw|await)\b)"
    r"(?:[\w:<>,\[\]]++[ *&]++){1,5}(?:\w+::)?(?=\w++\([^;\n]{0,300}$)|(?=\w++\(\) \{))(\w+)",
}
_KEYWORDS = {"if", "for", "while", "switch", "catch", "function", "return", "with"}
_TYPES = {
    *("class_definition", "class_declaration", "abstract_class_declaration", "impl_item", "trait_item", "mod_item"),
    "internal_module",
}
_PLAIN = {
    *("interface_declaration", "type_alias_declaration", "enum_declaration", "struct_item", "enum_item", "type_item"),
    *("union_item", "const_item", "static_item", "macro_definition", "function_signature_item", "type_spec"),
    *("const_spec", "var_spec", "variable_declarator", "assignment", "assignment_expression"),
}
_FIELDS = {"field_definition", "public_field_definition", "pair"}
_WRAPPERS = {
    *("decorated_definition", "export_statement", "expression_statement", "lexical_declaration", "block", "object"),
    *("variable_declaration", "type_declaration", "const_declaration", "var_declaration", "var_spec_list"),
    *("if_statement", "else_clause", "try_statement", "except_clause"),
}


@dataclass(frozen=True)
class Definition:
    name: str
    first: int
    last: int
    depth: int  # how many definitions it lies in
    head: str  # as written

    @property
    def signature(self) -> str:
        head = " ".join(re.sub(r"\s(?:#|//) .*|[\x00-\x08\x0e-\x1f\x7f]", "", self.head[:2000]).split())
        head = head.replace("( ", "(").replace(", )", ")").replace(" )", ")").rstrip(" :{;")
        return head if len(head) <= MAX_SIGNATURE else head[: MAX_SIGNATURE - 1] + "…"


def names(path: str, text: str) -> list[str]:
    return [name for name in _pattern(path).findall("\n" + text) if name not in _KEYWORDS]


def outermost(path: str, text: str) -> dict[str, int]:
    """The first line on which each name is defined without indentation. Go's methods do not count."""
    found: dict[str, int] = {}
    number = position = 0
    text = "\n" + text
    for match in re.finditer(rf"\n(?![\s)}}]|func \(){_PATTERNS[language(path)]}", text, re.MULTILINE):
        number += text.count("\n", position, match.start() + 1)
        position = match.start() + 1
        if match[1] not in _KEYWORDS:
            found.setdefault(match[1], number)
    return found


def scanned(path: str, text: str) -> list[Definition]:
    """In order. A definition ends where the indentation says."""
    lines, found = text.split("\n"), []
    ends: list[int] = []
    number = position = 0
    text = "\n" + text
    for match in _pattern(path).finditer(text):
        number += text.count("\n", position, match.start() + 1)
        position = match.start() + 1
        ends = [end for end in ends if end >= number]
        if match[1] not in _KEYWORDS and len(ends) < MAX_DEPTH:
            last = _last_line(text, match.start(), number, lines[number - 1])
            found.append(Definition(match[1], number, last, len(ends), lines[number - 1]))
            ends.append(last)
    return found


def parsed(path: str, text: str) -> list[Definition]:
    """In order, without those inside functions."""
    source = syntax.parse(path, text)
    return (list(_below(source.root, 0, 0)) if source else []) or scanned(path, text)


@lru_cache(maxsize=256)
def _pattern(path: str) -> re.Pattern[str]:
    return re.compile("\n" + _PATTERNS[language(path)], re.MULTILINE)


def _last_line(text: str, start: int, first: int, head: str) -> int:
    """Of the definition whose line begins after the line feed at `start`."""
    margin = len(head) - len(head.lstrip())
    outdented = re.compile(rf"\n[ \t]{{0,{margin}}}+(?:((?:\}}|end)[;,]?$)|[^\s)\]}}{{])", re.MULTILINE)
    stop = outdented.search(text, start + 1)
    end = len(text) if stop is None else stop.end() if stop[1] else stop.start()
    return first + text[start + 1 : end].rstrip().count("\n")


def _below(holder: "SgNode", depth: int, nesting: int) -> Iterator[Definition]:
    for node in holder.children() if nesting < 3 * MAX_DEPTH else ():
        kind = node.kind()
        if kind in _WRAPPERS:
            yield from _below(node, depth, nesting + 1)
        elif kind in _TYPES or kind in syntax.FUNCTIONS or kind in _FIELDS or (kind in _PLAIN and not depth):
            name = syntax.field_text(node, "name", "left", "property", "key", "type").partition("<")[0]
            value = node.field("value") or node.field("right")
            function = value if value and value.kind() in syntax.FUNCTIONS else None
            is_import = value is not None and value.text().startswith("require(")
            if is_import or (kind in _FIELDS and not function) or not node.is_named():
                continue
            body = (function or node).field("body")
            head = node.text()[: body.range().start.index - node.range().start.index] if body else None
            head = "type " * (kind == "type_spec") + (head or node.text().partition("\n")[0])
            if kind in _TYPES and not body:
                continue
            lines = syntax.first_line(node), syntax.last_line(node)
            yield Definition(name.rpartition(".")[2] or "default", *lines, depth, head)
            if inner := (body if kind in _TYPES else value if value and value.kind() == "object" else None):
                yield from _below(inner, depth + 1, nesting + 1)
