"""Reads import statements by pattern, in one form for every language: a path, and the names taken from it."""

import re
from collections.abc import Iterator

from smolforge.outline.kinds import language
from smolforge.outline.words import NAME

_PYTHON = re.compile(r"\n[ \t]*+(?:from (\.*+)([\w.]*+) import +(\([^()]{0,5000}\)|.*)|import ([\w., ]+))")
_DOTTED = re.compile(r"""["']([a-z_]\w*+(?:\.\w++){2,12}+)["']""")  # loaded or patched by name
_JS = re.compile(
    r"""\b(?:(?:import|export)\b([\w\s{},*$]{0,2000}?)from ?|(?:const|let|var) ([\w\s{},:$]{1,500})= require\("""
    r"""|import[ (]|require\()['"]([^'"\n]{1,300})['"]"""
)
_RUST = re.compile(r"\n[ \t]*+(?:pub(?:\([\w :]+\))? )?(?:use ([\w\s:{},*]{1,5000});|mod (\w+);)")
_GO = re.compile(r'\nimport (\([^()]{0,10000}\)|.*")')
_OTHER = re.compile(r"""\n[ \t]*+(?:#include|import|using|use|require(?:_relative|_once)?) \(?['"]?([\w./\\-]+)""")


def written(path: str, text: str) -> tuple[tuple[str, str], ...]:
    """A relative module starts with a dot. The name `*` stands for all of them."""
    return tuple(dict.fromkeys(_imports(path, "\n" + text)))


def _imports(path: str, text: str) -> Iterator[tuple[str, str]]:
    match language(path):
        case "python":
            for dots, module, taken, plain in _PYTHON.findall(text):
                if plain:
                    yield from ((each.split()[0].replace(".", "/"), "") for each in plain.split(",") if each.strip())
                else:
                    start = "./" + "../" * (len(dots) - 1) if dots else ""
                    yield start + module.replace(".", "/"), _names(re.sub("#.*", "", taken))
            for dotted in _DOTTED.findall(text):
                module, _, name = dotted.rpartition(".")
                yield module.replace(".", "/"), name
        case "js":
            for taken, required, module in _JS.findall(text):
                yield re.sub(r"^[@~#]/", "", module), _names(taken or required)
        case "rust":
            for used, module in _RUST.findall(text):
                yield from _rust(used) if used else [(f"self/{module}", "")]
        case "go":
            yield from ((module, "") for block in _GO.findall(text) for module in re.findall(r'"([^"\n]+)"', block))
        case _:
            for module in _OTHER.findall(text):
                is_dotted = "/" not in module and not module.endswith((".h", ".hpp"))
                yield re.sub(r"[.\\]", "/", module) if is_dotted else module, "*"


def _names(text: str) -> str:
    return "*" if "*" in text else " ".join(name for name in NAME.findall(text) if name not in ("as", "type"))


def _rust(tree: str) -> Iterator[tuple[str, str]]:
    """`a::{b::C, d}` is C from a/b, and d from a."""
    starts: list[int] = []
    parts: list[str] = []
    for token in [*re.findall(r"\w+|[{},*]", re.sub(r"\bas \w+", "", tree)), ","]:
        if token == "{":
            starts.append(len(parts))
        elif token in ",}":
            start = starts[-1] if starts else 0
            if len(parts) > max(start, 1):
                yield "/".join(parts[:-1]), parts[-1]
            del parts[start:]
            if token == "}" and starts:
                starts.pop()
                del parts[starts[-1] if starts else 0 :]
        else:
            parts.append(token)
