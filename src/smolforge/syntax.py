"""Source code as syntax trees, with the few questions that are asked of every language."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from smolforge.seams import Files
from smolforge.text import decode

if TYPE_CHECKING:
    from ast_grep_py import SgNode

Family = Literal["python", "js", "rust", "go"]
MAX_SOURCE_BYTES = 2**20  # anything larger is generated

_LANGUAGES: dict[str, tuple[str, Family]] = {
    ".py": ("python", "python"),
    ".rs": ("rust", "rust"),
    ".go": ("go", "go"),
    ".tsx": ("tsx", "js"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), ("javascript", "js")),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("typescript", "js")),
}
FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration", "method_definition"),
    *("arrow_function", "function_expression", "function_item", "method_declaration"),
}
CALLS = {"call", "call_expression", "macro_invocation"}
COMMENTS = {"comment", "line_comment", "block_comment"}
NUMBERS = {"integer", "float", "number", "integer_literal", "float_literal", "int_literal"}
STRINGS = {
    *("string", "template_string", "string_literal", "raw_string_literal", "interpreted_string_literal"),
    *("char_literal", "rune_literal"),
}
CONSTANTS = {"true", "false", "none", "null", "undefined", "nil", "boolean_literal"}
_INTERPOLATIONS = {"interpolation", "template_substitution"}
_LAYOUT = {"(", ")", ",", ";", "\n", "\\\n", ""}
_QUOTED = re.compile(r"""[a-zA-Z]*#*(\"\"\"|'''|["'`])(.*)\1#*""", re.DOTALL)


class Function(Struct, frozen=True, eq=False, dict=True):
    name: str
    node: "SgNode"
    first: int
    last: int

    @cached_property
    def full_name(self) -> str:
        """With its class, `impl` or receiver type."""
        receiver = re.findall(r"\w+", field_text(self.node, "receiver"))[-1:]
        holders = (node for node in self.node.ancestors() if node.kind().startswith(("class", "impl_item")))
        owners = [name for node in holders if (name := field_text(node, "name", "type"))]
        return ".".join([*reversed(owners), *receiver, self.name])


class Source(Struct, frozen=True, eq=False, dict=True):
    path: str
    text: str
    family: Family
    root: "SgNode"

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def functions(self) -> list[Function]:
        """Named functions and methods in order, without those nested in them."""
        found: list[Function] = []
        end = -1
        for node in find(self.root, FUNCTIONS):
            if node.range().start.index >= end and (name := _name(node)):
                found.append(Function(name, node, first_line(node), last_line(node)))
                end = node.range().end.index
        return found

    def function_at(self, line: int) -> Function | None:
        index = bisect_right(self.functions, line, key=lambda function: function.first) - 1
        return self.functions[index] if index >= 0 and line <= self.functions[index].last else None


def family(path: str) -> Family | None:
    language = _LANGUAGES.get(PurePosixPath(path).suffix)
    return language[1] if language else None


def parse(path: str, text: str) -> Source | None:
    """None for a language that smolforge cannot read."""
    language = _LANGUAGES.get(PurePosixPath(path).suffix)
    if language is None:
        return None
    from ast_grep_py import SgRoot

    return Source(path, text, language[1], SgRoot(text, language[0]).root())


def load(files: Files, path: str) -> Source | None:
    data = files.read(path) if family(path) else None
    return None if data is None or len(data) > MAX_SOURCE_BYTES else parse(path, decode(data))


def walk(node: "SgNode", *, whole: Collection[str] = ()) -> Iterator["SgNode"]:
    """The node and all below it in source order, not going into nodes of the kinds in `whole`."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        if node.kind() not in whole:
            stack.extend(reversed(node.children()))


def find(node: "SgNode", kinds: Collection[str]) -> Iterator["SgNode"]:
    return (found for found in walk(node) if found.kind() in kinds and found.is_named())


def parts(node: "SgNode | None") -> list["SgNode"]:
    """The children that are neither punctuation nor comments."""
    return [child for child in node.children() if child.is_named() and child.kind() not in COMMENTS] if node else []


def field_text(node: "SgNode", *names: str) -> str:
    return next((child.text() for name in names if (child := node.field(name))), "")


def first_line(node: "SgNode") -> int:
    return node.range().start.line + 1


def last_line(node: "SgNode") -> int:
    end = node.range().end
    return end.line + (1 if end.column else 0)


def is_docstring(node: "SgNode") -> bool:
    parent = node.parent()
    return node.kind() == "string" and parent is not None and parent.kind() == "expression_statement"


def is_template(node: "SgNode") -> bool:
    return any(child.kind() in _INTERPOLATIONS for child in node.children())


def literal(node: "SgNode") -> str | None:
    """A number or a string in one spelling: `1_000.0` is 1000, and a string is its text behind one quote mark."""
    if not node.is_named():
        return None
    if node.kind() in STRINGS:
        quoted = _QUOTED.fullmatch(node.text())
        return '"' + re.sub(r"""\\(["'])""", r"\1", quoted[2] if quoted else node.text())
    if node.kind() in NUMBERS:
        digits = re.sub(r"_|(?<=[\d_])([iuf](8|16|32|64|128|size)|n)$", "", node.text().lower())
        return re.sub(r"\.0*$", "", digits)
    return None


def tokens(node: "SgNode") -> list[tuple[str, "SgNode"]]:
    """What the code says, leaving out what a formatter or a documenter may change."""
    found = []
    for leaf in walk(node, whole=STRINGS | COMMENTS):
        if leaf.kind() in COMMENTS or is_docstring(leaf):
            continue
        word = literal(leaf) or (" ".join(leaf.text().split()) if leaf.is_leaf() else "")
        if word not in _LAYOUT:
            found.append((word, leaf))
    return found


def words(node: "SgNode") -> tuple[str, ...]:
    return tuple(word for word, _ in tokens(node))


def literals(node: "SgNode") -> list[str]:
    return [word for word, leaf in tokens(node) if literal(leaf)]


def _name(function: "SgNode") -> str:
    if name := field_text(function, "name"):
        return name
    for holder in function.ancestors()[:3]:  # const f = () => …, also inside a wrapper such as memo(…)
        if name := field_text(holder, "name", "key", "left", "property"):
            return name.rpartition(".")[2]
        if holder.kind() == "export_statement":
            return "default"
    return ""
