"""The Chat Completions adapter: a prompt goes out, and one whole reply comes back."""

from collections.abc import Collection, Sequence
from typing import assert_never

from smolforge.events import Notice, Reply
from smolforge.events.folds import fold
from smolforge.models import wire
from smolforge.models.base import Adapter
from smolforge.models.chunks import Draft, assistant_message
from smolforge.models.wire import Json
from smolforge.seams import Emit, Message, Prompt, ToolMessage, ToolSpec, UserMessage


class ChatModel(Adapter[Draft]):
    _path = "/chat/completions"
    _optional = ("stream_options",)
    _limit_field = "max_tokens"
    _reasons = True
    _fillers: frozenset[str] = frozenset()  # what the server wants on every call, even one that it did not make

    def _begin(self, prompt: Prompt) -> tuple[Json, Draft]:
        messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
        request: Json = {
            "model": self._model,
            "messages": messages + _messages(self._history(prompt), self._fillers),
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if prompt.tools:
            request["tools"] = [function_tool(tool) for tool in prompt.tools]
        if not self._reasons:
            request["reasoning_effort"] = "none"
        if limit := self._limit(prompt):
            request[self._limit_field] = limit
        return request, Draft(until=prompt.until)

    def _made(self, reply: Reply) -> bool:
        return reply.source in (self.name, "")  # the oldest stored runs name no source, and knew only this API

    def _adapt(self, request: Json, complaint: str, emit: Emit) -> bool:
        if "max_tokens" in request and "max_completion_tokens" in complaint:
            self._limit_field = "max_completion_tokens"
        elif "tools" in request and "reasoning_effort" not in request and _objects_to_reasoning(complaint):
            self._reasons = False
            off = f"{self.name} cannot reason and call tools over Chat Completions, so its reasoning is off."
            emit(Notice(f"{off} To keep it, use --model responses:{self._model}."))
        elif wanted := _wanted_fillers(request, complaint):
            self._fillers |= wanted
        else:
            return False
        return True


def function_tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": {**tool.parameters}}
    return {"type": "function", "function": function}


def _objects_to_reasoning(complaint: str) -> bool:
    return "tool" in complaint.lower() and "reasoning" in complaint.lower().replace("reasoning_content", "")


def _wanted_fillers(request: Json, complaint: str) -> set[str]:
    named = (name for name in ("reasoning_content", "thought_signature") if name in complaint)
    return {name for name in named if any(_filled(message, {name}) != message for message in request["messages"])}


def _filled(message: Json, fillers: Collection[str]) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    if "thought_signature" in fillers:
        signed = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}} | calls[0]
        message = message | {"tool_calls": [signed, *calls[1:]]}
    return {"reasoning_content": ""} | message if "reasoning_content" in fillers else message


@fold(list[Json]())
def _messages(before: list[Json], history: Sequence[Message], fillers: frozenset[str]) -> list[Json]:
    return before + [_filled(_message(message), fillers) for message in history]


def _message(message: Message) -> Json:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolMessage():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case Reply():
            return wire.decode(message.raw, dict) if message.raw else assistant_message(message.text, message.calls)
        case _:
            assert_never(message)
