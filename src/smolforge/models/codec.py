"""The text codec: turns what a model writes into the same tool calls that others make natively."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from smolforge.events import Call, Reply
from smolforge.models import batch, slots
from smolforge.models.fences import blocks, path_of, text_call
from smolforge.seams import Emit, Message, Model, Prompt, ToolMessage, UserMessage

_SHELL = "To run a command, write it in a ```sh block. "
_SYNTAX = """\
To write a whole file, put its path alone on a line, and its content \
in a fenced block below. For any other tool, write {"name": "TOOL", "arguments": {...}} in a ```json block. \
Then stop and wait for the results. A reply with no such block ends your work. The tools:"""
_CALL_START = re.compile(r'\{\s*"(name|tool|function|arguments|type)"\s*:')


@dataclass(frozen=True)
class Codec:
    """A Model around another. With `native`, it only rescues calls that arrive as text."""

    model: Model
    native: bool

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def window(self) -> int | None:
        return self.model.window

    def close(self) -> None:
        self.model.close()

    def complete(self, prompt: Prompt, emit: Emit) -> Reply:
        if prompt.slot:
            return slots.answer(self.model.complete(slots.question(prompt, prompt.slot), emit), prompt.slot)
        reply = self.model.complete(prompt if self.native else _as_text(prompt), emit)
        if reply.calls or reply.cut:
            return reply
        tools = {tool.name for tool in prompt.tools}
        if not self.native and blocks(reply.text) is None:  # a block that is never closed
            return msgspec.structs.replace(reply, cut=True)
        calls = tuple(_json_calls(reply.text, tools) if self.native else _text_calls(reply.text, tools))
        return msgspec.structs.replace(reply, calls=calls, raw="") if calls else reply

    def sample(self, prompt: Prompt, count: int, emit: Emit) -> list[Reply]:
        assert prompt.slot
        replies = batch.sample(self.model, slots.question(prompt, prompt.slot, terse=True), count, emit)
        return [slots.answer(reply, prompt.slot) for reply in replies]


def _as_text(prompt: Prompt) -> Prompt:
    """The same conversation for a model that knows nothing of tools."""
    messages: list[Message] = []
    for message in prompt.messages:
        if isinstance(message, Reply):
            messages.append(Reply(message.text))
            continue
        text = f"Result:\n{message.text}" if isinstance(message, ToolMessage) else message.text
        if messages and isinstance(previous := messages[-1], UserMessage):  # many chat templates insist on turns
            messages[-1] = UserMessage(f"{previous.text}\n\n{text}")
        else:
            messages.append(UserMessage(text))
    if not prompt.system and [tool.name for tool in prompt.tools] == ["sh"]:  # --minimal has no system prompt
        messages[0] = UserMessage(f"{_SHELL}A reply with no such block ends your work.\n\n{messages[0].text}")
        return replace(prompt, messages=tuple(messages), tools=())
    tools = [f"- {t.name}({', '.join(t.parameters['properties'])}): {t.description}" for t in prompt.tools]
    syntax = _SHELL * any(tool.name == "sh" for tool in prompt.tools) + _SYNTAX
    system = "\n".join([prompt.system, "", syntax, *tools]) if tools else prompt.system
    return replace(prompt, system=system, messages=tuple(messages), tools=())


def _json_calls(text: str, tools: set[str]) -> Iterator[Call]:
    decoder, position = json.JSONDecoder(strict=False), 0
    while start := _CALL_START.search(text, position):
        try:
            value: dict[str, Any]
            value, position = decoder.raw_decode(text, start.start())
            inner = value["function"] if isinstance(value.get("function"), dict) else value
            name, arguments = inner.get("name", inner.get("tool")), inner.get("arguments", inner.get("parameters"))
            if isinstance(name, str) and name in tools and isinstance(arguments, dict | str):
                yield text_call(name, arguments)
        except (ValueError, RecursionError):
            return  # what follows may lie inside the broken call's arguments


def _text_calls(text: str, tools: set[str]) -> Iterator[Call]:
    found = blocks(text)
    if found == []:
        yield from _json_calls(text, tools)
    for block in found or ():
        if (path := path_of(block)) and block.info not in ("diff", "patch"):
            yield text_call("write", {"path": path, "content": block.code})
        elif block.info in ("sh", "bash", "shell"):
            yield text_call("sh", {"command": block.code.strip()})
        elif block.info in ("json", ""):
            yield from _json_calls(block.code, tools)
