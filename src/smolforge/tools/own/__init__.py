"""The user's own tools and those of their MCP servers: started, named and offered."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from smolforge.events import Notice, Reached
from smolforge.extensions import Extensions
from smolforge.seams import ToolError, ToolSpec
from smolforge.text import shorten
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.commands import CommandTools
from smolforge.tools.own.source import MAX_RESULT, Source

MAX_SOURCES = 64  # files, and as many servers
PROMPT_TOOLS, PROMPT_BYTES = 8, 4000  # what may join every request
MAX_DESCRIPTION, MAX_NAME = 2000, 64  # characters
MAX_SCHEMA_BYTES = 100_000

# These mean something to the text codec or to a stage, even in a run that does not offer them.
_RESERVED = ("sh", "install", "read", "search", "write", "edit")
# Providers refuse the whole request if a schema begins with one of these. On the shelf it is only text.
_UNPORTABLE = {"anyOf", "oneOf", "allOf", "not", "enum", "$ref"}


class Loaded(Struct, frozen=True):
    target: str
    source: Source | None = None
    tools: tuple[ToolSpec, ...] = ()
    problem: str = ""


def offers(bench: Bench, taken: set[str]) -> list[Offer]:
    taken, found = {*taken, *_RESERVED}, list[Offer]()
    count = size = 0
    for loaded in load(bench.services.extensions(), bench.workshop.workspace.root, bench.cleanup):
        if (source := loaded.source) is None:
            bench.log.emit(Notice(_clean(f"{loaded.target} is left out. {loaded.problem}", MAX_RESULT)))
            continue
        tools = []
        for spec in loaded.tools:
            name = valid_name(source.prefix + spec.name, taken)
            if spec.name in taken and not source.prefix:
                bench.log.emit(Notice(f"There is already a tool {spec.name}, so that of {source.target} is {name}."))
            taken.add(name)
            tools.append(_Tool(_offered(spec, name), spec.name, source, bench))
        if large := [tool for tool in tools if _size([tool.spec]) > MAX_SCHEMA_BYTES]:
            names, tools = ", ".join(tool.name for tool in large), [tool for tool in tools if tool not in large]
            bench.log.emit(
                Notice(f"{names} of {source.target} is left out: over {MAX_SCHEMA_BYTES:,} bytes of schema.")
            )
        # A source's tools go with each other, so they stay in one place.
        more = _size(tool.spec for tool in tools)
        fits = count + len(tools) <= PROMPT_TOOLS and size + more <= PROMPT_BYTES
        if fits := fits and not any(_UNPORTABLE & tool.spec.parameters.keys() for tool in tools):
            count, size = count + len(tools), size + more
        found += [Offer(tool, "prompt" if fits else "shelf") for tool in tools]
    return found


def load(extensions: Extensions, project: Path, cleanup: ExitStack) -> list[Loaded]:
    """Start them all at once, and wait for each."""
    sources: list[Source] = []
    failed = []
    if files := extensions.tool_files:
        from smolforge.tools.own.python import PythonFile

        sources += [PythonFile(path, project) for path in files[:MAX_SOURCES]]
    if servers := extensions.servers:
        try:
            from smolforge.tools.own.mcp import Server
        except ImportError:
            from smolforge.models import install_command

            problem = f"MCP needs a further package. Install it with: {install_command('mcp')}"
            failed += [Loaded(f"mcp.{server.name}", problem=problem) for server in servers[:MAX_SOURCES]]
        else:
            sources += [Server(server, project) for server in servers[:MAX_SOURCES]]
    for target in (*map(str, files[MAX_SOURCES:]), *(f"mcp.{server.name}" for server in servers[MAX_SOURCES:])):
        failed.append(Loaded(target, problem=f"At most {MAX_SOURCES} are started. One can hold many tools."))
    started, loaded = [], []
    with ExitStack() as running:
        for source in sources:
            running.callback(source.close)
            try:
                source.start()
                started.append(source)
            except ToolError as error:
                failed.append(Loaded(source.target, problem=str(error)))
        for source in started:
            try:
                loaded.append(Loaded(source.target, source, tuple(source.tools())))
            except ToolError as error:
                failed.append(Loaded(source.target, problem=_clean(str(error), 2000)))
        cleanup.push(running.pop_all())
    return loaded + failed


def valid_name(wanted: str, taken: set[str]) -> str:
    """A name that every provider accepts and no other tool has."""
    base = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
    base = base if base[:1].isalpha() else f"tool_{base}"
    name, number = base[:MAX_NAME], 1
    while name in taken:
        number += 1
        name = f"{base[: MAX_NAME - len(str(number)) - 1]}_{number}"
    return name


class _Tool(Struct, frozen=True, eq=False):
    spec: ToolSpec
    name: str  # as its source knows it
    source: Source
    bench: Bench

    def __call__(self, arguments: str) -> str:
        bench = self.bench
        timeout = bench.time_for(self.source.timeout or bench.settings.command_timeout)
        bench.log.emit(Reached(self.spec.name, _clean(self.source.target, MAX_RESULT)))
        sh = CommandTools(bench.workshop, bench.log, bench.time_for).sh
        try:
            result = self.source.call(self.name, arguments, timeout, sh)
        except ToolError as error:
            raise type(error)(_clean(str(error), MAX_RESULT)) from None
        return _clean(result, MAX_RESULT) or "[no output]"


def _offered(spec: ToolSpec, name: str) -> ToolSpec:
    """With the parts of a schema that servers may leave out, but providers and the text codec need."""
    schema = {key: value for key, value in spec.parameters.items() if key not in ("$schema", "required")}
    properties, required = schema.get("properties"), spec.parameters.get("required")
    schema |= {"type": "object", "properties": properties if isinstance(properties, dict) else {}}
    if isinstance(required, list):
        schema["required"] = [each for each in required if isinstance(each, str)]
    return replace(spec, name=name, description=_clean(spec.description, MAX_DESCRIPTION), parameters=schema)


def _size(specs: Iterable[ToolSpec]) -> int:
    return sum(len(spec.name) + len(spec.description) + len(json.dumps(spec.parameters)) for spec in specs)


def _clean(text: str, limit: int) -> str:
    """Bounded, and without the lone surrogates that cannot be stored. What was shortened already stays as it is."""
    return (shorten(text, limit) if len(text) > limit + 100 else text).encode(errors="replace").decode()
