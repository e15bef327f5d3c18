"""Describes the model's tool calls to an editor."""

import json
import os
from pathlib import Path

from acp import schema

from smolforge.editor.acp.markdown import block, code
from smolforge.editor.acp.updates import Content, diff, words
from smolforge.events import Call

# A title always begins with smolforge's word, and all that the model chose is in a code span after it.
_TOOLS: dict[str, tuple[schema.ToolKind, str, str]] = {  # the kind, the title, and the argument that fills it
    "read": ("read", "Read {}", "path"),
    "search": ("search", "Search for {}", "pattern"),
    "outline": ("search", "Outline {}", "query"),
    "write": ("edit", "Write {} in the copy", "path"),
    "edit": ("edit", "Edit {} in the copy", "path"),
    "delegate": ("edit", "Have {} written in the copy", "path"),
    "sh": ("execute", "Run {}", "command"),
    "start": ("execute", "Start {}", "command"),
    "install": ("execute", "Install {}", "packages"),
    "fetch": ("fetch", "Fetch {}", "url"),
    "web_search": ("fetch", "Search the web for {}", "query"),
    "ask": ("other", "Ask {}", "question"),
    "plan": ("think", "Plan: {}", "action"),
}


def started(call: Call, id: str, folder: Path) -> schema.ToolCallStart:
    given = _arguments(call)
    kind, title, key = _TOOLS.get(call.name, ("other", "", ""))
    subject = " ".join(map(str, value)) if isinstance(value := given.get(key), list) else value
    title = title.format(code(subject)) if isinstance(subject, str) else f"Call {code(call.name)}"
    place = _place(given, folder) if call.name in _TOOLS else None
    return schema.ToolCallStart(
        tool_call_id=id,
        title=title,
        kind=kind,
        status="in_progress",
        locations=[place] if place else None,
        content=list(_input(call, given, place)),
    )


def finished(call: Call, output: str, ok: bool, folder: Path) -> list[Content]:
    """An edit that failed shows no diff."""
    given = _arguments(call)
    shown = _input(call, given, _place(given, folder) if ok else None)
    return [*shown, words(block(output.partition("\n\n<instructions ")[0]))]


def _input(call: Call, given: dict[str, object], place: schema.ToolCallLocation | None) -> list[Content]:
    """What the title has no room for."""
    match call.name, given:
        case "edit", {"old": str(old), "new": str(new)} if place:
            return [diff(place.path, old, new)]
        case "write", {"content": str(text)}:
            return [words(block(text))]
        case "sh" | "start", {"command": str(command)}:
            return [words(block(command, "sh"))] if code(command) != f"`{command}`" else []
    return [] if call.name in _TOOLS else [words(block(call.arguments, "json"))]


def _place(given: dict[str, object], folder: Path) -> schema.ToolCallLocation | None:
    """An editor that follows the agent opens this, so it is never outside the project."""
    if not isinstance(name := given.get("path"), str) or not name.isprintable():
        return None
    path, line = os.path.normpath(folder / name), given.get("start") or given.get("line")
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)) or os.path.isdir(path):
        return None
    return schema.ToolCallLocation(path=path, line=line if type(line) is int and 0 < line < 2**31 else None)


def _arguments(call: Call) -> dict[str, object]:
    try:
        given = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return given if isinstance(given, dict) else {}
