"""What reaches the model as it works: skills when it asks for them, and a folder's instructions when it gets there."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import replace

from smolforge.context import conversation
from smolforge.events import Reply, base_of, mode_of
from smolforge.instructions import MAX_FILE, Guide, named, notify, room, skills
from smolforge.instructions.reading import head
from smolforge.seams import Tool, ToolError, ToolSpec
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MAX_CATALOGUE = 12_000  # characters


def offers(bench: Bench) -> list[Offer]:
    if mode_of(bench.log.events) == "question":
        return []
    files = bench.workshop.visible(base_of(bench.log.events))
    found = {each.name: each for each in skills.find(files, bench.services.config, partial(notify, bench.log))}

    def skill(name: str, file: str = "", start: int = 1) -> str:
        """Before work that one of these skills covers, load its instructions, or with `file` one of its files."""
        if name not in found:
            raise ToolError(f"There is no skill {name!r}. The skills are: {', '.join(found)}.")
        folder = found[name].folder
        others = ", ".join(other for other in folder.names() if other != skills.FILE)
        text = folder.read(file) if file else found[name].body
        if text is None:
            raise ToolError(f"The skill {name} has no text file {file!r}. Its files are: {others or 'none'}.")
        page = _page(text, start, room(bench.settings, MAX_FILE))
        if file or not others:
            return page
        if isinstance(folder, skills.ProjectFolder):
            return f"{page}\n\n[Its files, in {folder.path}/: {others}]"
        return f"{page}\n\n[Its files, which commands cannot see, so load them with `file`: {others}]"

    tool = FunctionTool(skill)
    listed = skills.catalogue(list(found.values()), room(bench.settings, MAX_CATALOGUE))
    tool.spec = replace(tool.spec, description=f"{tool.spec.description}\n{listed}")
    return [Offer(tool, "prompt")] if found else []


def attached(tool: Tool, bench: Bench) -> Tool:
    if bench.settings.strategy != "free" or bench.settings.minimal:
        return tool
    return _Guided(tool, bench, lru_cache(1)(lambda base: Guide(bench.workshop.visible(base), bench.log)))


class _Guided(Struct, frozen=True):
    tool: Tool
    bench: Bench
    guide: Callable[[str], Guide]

    @property
    def spec(self) -> ToolSpec:
        return self.tool.spec

    def __call__(self, arguments: str) -> str:
        output, events = self.tool(arguments), self.bench.log.events
        if self.spec.name == "read" and mode_of(events) == "question":
            output = _numbered(output)
        paths = _touched(arguments, str(self.bench.workshop.workspace.root))
        if not (paths and (found := (guide := self.guide(base_of(events))).nested(paths))):
            return output
        # What a compaction took out of view is given again.
        seen = "\n".join(message.text for message in conversation(events)[1] if not isinstance(message, Reply))
        sections = guide.sections(found, room(self.bench.settings, MAX_FILE), seen)
        return f"{output}\n\n{sections}" if sections else output


def _touched(arguments: str, root: str) -> list[str]:
    with suppress(ValueError, AttributeError, RecursionError):
        given = json.loads(arguments)
        path, command = given.get("path"), given.get("command")
        paths = [path.removeprefix(f"{root}/")] if isinstance(path, str) else []
        return paths + named(command, root) if isinstance(command, str) else paths
    return []


def _numbered(output: str) -> str:
    """A model that has to count lines cites the wrong ones. One that edits is better off without the numbers."""
    if output == "[empty file]":
        return output
    part = re.match(r"\[lines (\d+)-\d+ of \d+\]\n", output)
    heading, first = (part[0], int(part[1])) if part else ("", 1)
    return heading + "\n".join(f"{n}: {line}" for n, line in enumerate(output[len(heading) :].split("\n"), first))


def _page(text: str, start: int, most: int) -> str:
    lines = text.removesuffix("\n").split("\n")
    if not 1 <= start <= len(lines):
        raise ToolError(f"`start` must be from 1 to {len(lines)}.")
    rest = "\n".join(lines[start - 1 :])
    page = head(rest, most)
    after = start + page.count("\n") + 1
    more = f"\n[It goes on: use start={after}.]" if after <= len(lines) else "[… the line goes on]" * (page != rest)
    return page + more or "[empty]"
