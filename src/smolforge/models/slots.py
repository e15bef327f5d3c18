"""A slot is one piece of code from a small model: how to ask for it, where it ends, and the call that it becomes."""

import re
import textwrap
from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath

import msgspec

from smolforge.events import Call, Reply, Slot
from smolforge.models.fences import blocks, path_of, text_call
from smolforge.seams import Prompt

_PROSE_FILES = (".md", ".markdown", ".rst", ".mdx")
_FENCE_NAMES = {".py": "python", ".js": "javascript", ".ts": "typescript", ".rs": "rust", ".md": "markdown"}
_AFTER_FUNCTION = ("\n#", "\ndef ", "\nclass ", "\nif ", "\nprint", "\nassert", "\nimport ", "\nfrom ", "\n\n\n")
# A Python body with no comments and no second docstring, and then anything that is not indented.
_BARE_BODY = r"""rest ::= "\n"* indent [^ \t\n#"'] text ("\n"+ indent start text)* ("\n"+ ([^ \t\n] .*)?)?
start ::= [^ \t\n#"] | "\"" [^"\n] | "\"\"" [^"\n]
indent ::= [ \t]+
text ::= ([^ \n] | " "+ [^ \n#])*"""


def question(prompt: Prompt, slot: Slot, *, terse: bool = False) -> Prompt:
    """`terse` is for many samples: what would be spent on comments then buys more of them."""
    if slot.shape == "files":
        return replace(prompt, until=lambda text: _is_runaway([line for line in text.split("\n") if line.strip()]))
    suffix = PurePosixPath(slot.path).suffix
    fence = "" if slot.shape == "text" else f"```{_FENCE_NAMES.get(suffix, suffix.lstrip('.'))}\n"
    is_body = suffix == ".py" and slot.shape == "function" and slot.prefill.endswith("\n")
    has_comments = "#" in textwrap.dedent(slot.old)[len(slot.prefill) :]
    return replace(
        prompt,
        prefill=fence + slot.prefill,
        until=lambda text: _is_complete(text, slot),
        grammar=_BARE_BODY if terse and is_body and not has_comments else slot.grammar,
        stop=("\n```", *_AFTER_FUNCTION * is_body) if terse else (),
    )


def answer(reply: Reply, slot: Slot) -> Reply:
    if slot.shape == "files" and not reply.cut:
        named = [(path, block.code) for block in blocks(reply.text) or () if (path := path_of(block))]
        calls = tuple(text_call("write", {"path": path, "content": code}) for path, code in named)
        return msgspec.structs.replace(reply, calls=calls, raw="")
    call = None if reply.cut or slot.shape == "text" else _slot_call(reply.text, slot)
    return msgspec.structs.replace(reply, calls=(call,) if call else (), raw="")


def _is_complete(text: str, slot: Slot) -> bool:
    """Small models run on: with a second block, with more functions, or with the same line for ever."""
    lines = [line for line in text.split("\n")[:-1] if line.strip()]
    if slot.shape == "text":  # a list ends at the first blank line after it
        return len(lines) >= (slot.max_lines or 100) or bool(re.search(r"(?m)^[-*\d].*\n\n\Z", text))
    if slot.path.endswith(_PROSE_FILES) or not text.startswith("```"):
        return False
    if blocks(text) or _is_runaway(lines):
        return True
    if slot.shape == "file":
        return _file_end(lines[1:], slot) < len(lines) - 1
    return slot.path.endswith(".py") and _function_end(lines[1:]) < len(lines) - 1


def _is_runaway(lines: list[str]) -> bool:
    recent = Counter(re.sub(r"\d+", "0", line) for line in lines[-24:])
    return len(lines) >= 24 and len(recent) <= 4


def _function_end(lines: list[str]) -> int:
    """The index of the first line that no longer belongs to the first Python function."""
    start = next((n for n, line in enumerate(lines) if re.match(r"\s*(async def|def|class) ", line)), len(lines))
    in_string = False
    for index in range(start + 1, len(lines)):
        line, margin = lines[index], len(lines[start]) - len(lines[start].lstrip())
        if not in_string and line.strip() and line[: margin + 1].strip() and not line.lstrip().startswith((")", "]")):
            return index
        in_string ^= (line.count('"""') + line.count("'''")) % 2 == 1
    return len(lines)


def _file_end(lines: list[str], slot: Slot) -> int:
    """The index of the first example or invented function after all that a Python file had to define."""
    if not (slot.old and slot.path.endswith(".py")):
        return len(lines)
    given = slot.old.partition("\n```\n\n")[0]
    missing = set(re.findall(r"(?m)^(?:def|class) (\w+)", given))
    known = {*re.findall(r"\w+", slot.old), *map(str.strip, slot.old.split("\n"))}  # names, and whole lines
    for index, line in enumerate(lines):
        if found := re.match(r"(?:def|class) (\w+)|print\(|assert |if __name__|# (?:Test|Example)", line):
            if not (missing or (found[1] or line.strip()) in known):
                return index
            missing.discard(found[1])
        known.update(re.findall(r"\w+", line), [line.strip()])
    return len(lines)


def _slot_call(text: str, slot: Slot) -> Call | None:
    """The call that puts the reply's code in its place, or None if the reply holds none."""
    found = blocks(text, is_prose=slot.path.endswith(_PROSE_FILES))
    if found is None and _is_complete(text, slot) and not _is_runaway(text.split("\n")):  # it was ended early
        found = blocks(text.rpartition("\n")[0] + "\n```")
    if not found:
        return None
    named = [block for block in found if path_of(block) == slot.path]
    code = max(named or found, key=lambda block: len(block.code)).code
    if not code.strip():
        return None
    lines = code.split("\n")
    if slot.shape == "file":
        end = _file_end(lines, slot)
        code = code if end == len(lines) else "\n".join(lines[:end]).rstrip() + "\n"
        return text_call("write", {"path": slot.path, "content": code})
    if slot.path.endswith(".py"):
        lines = lines[: _function_end(lines)]
    if slot.shape == "addition":
        added = "\n".join(lines).strip("\n")
        return text_call("write", {"path": slot.path, "content": f"{slot.old.rstrip()}\n\n\n{added}\n".lstrip("\n")})
    margin = slot.old[: len(slot.old) - len(slot.old.lstrip())]
    new = textwrap.indent(textwrap.dedent("\n".join(lines)).strip("\n").rstrip(), margin)
    return text_call("edit", {"path": slot.path, "old": slot.old, "new": new, "line": slot.line or 0})
