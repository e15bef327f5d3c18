"""Assemble one Chat Completions reply from the chunks of its stream."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from smolforge.events import Call, Reply
from smolforge.models import wire
from smolforge.models.draft import MAX_CALLS, BaseDraft, counts, distinct_calls
from smolforge.models.transport import DONE


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None  # Gemini's thought signature


class _Part(Struct):
    text: str | None = None


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    error: Any = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Timings(Struct):
    """llama.cpp's running counts, which are all there is when a reply is ended early."""

    cache_n: int = 0
    prompt_n: int = 0
    predicted_n: int = 0


class Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    timings: _Timings | None = None
    error: Any = None

    @property
    def failed(self) -> bool:
        return bool(self.error) or any(choice.error or choice.finish_reason == "error" for choice in self.choices or ())


@dataclass
class _Call:
    id: str
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        """Asked at every piece if the server repeats the name, so the arguments are parsed only when they may be."""
        last = next((piece for piece in reversed(self.arguments) if piece.strip()), "")
        return last.rstrip().endswith("}") and wire.is_object(wire.mend("".join(self.arguments)))


class Draft(BaseDraft):
    def __init__(self, prefill: str = "", echo: str = "", until: Callable[[str], bool] | None = None) -> None:
        super().__init__(prefill, echo, until)
        self._reasoning: dict[str, list[str]] = {}
        self._calls: list[_Call] = []

    def take(self, data: str) -> str:
        if data == DONE:
            self.over = True
            return ""
        chunk = wire.decode(data, Chunk)
        self.error = data if chunk.failed else ""
        return self.add(chunk)

    def add(self, chunk: Chunk) -> str:
        """Take in a chunk, and return the text that it adds."""
        self._count(chunk)
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        if choice.finish_reason:
            self._finish_as(choice.finish_reason)
        delta = choice.delta or choice.message or _Delta()
        self.refusal += delta.refusal or ""
        self._written += len(delta.refusal or "")
        for key, thought in (("reasoning", delta.reasoning), ("reasoning_content", delta.reasoning_content)):
            if isinstance(thought, str):
                self._reasoning.setdefault(key, []).append(thought)
                self._written += len(thought)
        for call in delta.tool_calls or ():
            if len(self._calls) <= MAX_CALLS:
                self._add_call(call)
        content = delta.content or ""
        added = self._add_text(content if isinstance(content, str) else "".join(part.text or "" for part in content))
        if self.ended_early:
            self._calls.clear()  # they may be unfinished
        self._bound(len(self._calls))
        return added

    def reply(self, taken: Collection[str]) -> Reply:
        text = self.text
        calls = distinct_calls(((call.id, call.name, "".join(call.arguments)) for call in self._calls), taken)
        message = assistant_message(text, calls)
        for sent, call in zip(message.get("tool_calls", ()), self._calls, strict=True):
            if call.extra:
                sent["extra_content"] = call.extra
        message |= {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        return Reply(text, tuple(calls), cut=self.finish == "length", raw=wire.encode(message).decode())

    def _add_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        call = self._continued(delta, function)
        if call is None:
            call = _Call("", delta.index)
            self._calls.append(call)
        call.id = call.id or delta.id or ""
        call.name = call.name or function.name or ""
        call.extra |= delta.extra_content or {}
        arguments = function.arguments or ""
        call.arguments.append(arguments if isinstance(arguments, str) else wire.encode(arguments).decode())
        self._written += len(call.arguments[-1]) + len(function.name or "")

    def _continued(self, delta: _CallDelta, function: _Function) -> _Call | None:
        """The call that a delta belongs to. Servers omit indexes, repeat them for new calls, and leave ids empty."""
        candidates = [call for call in reversed(self._calls) if delta.index in (None, call.index)]
        if delta.id:
            candidates = [call for call in candidates if call.id in ("", delta.id)]
        if not candidates:
            return None
        call = candidates[0]
        arguments = function.arguments.strip() if isinstance(function.arguments, str) else function.arguments
        return None if function.name and arguments and call.is_whole else call

    def _count(self, chunk: Chunk) -> None:
        if usage := chunk.usage:
            read = wire.number(usage.prompt_tokens)
            details = usage.prompt_tokens_details or _PromptDetails()
            # Gemini leaves its thinking out of completion_tokens.
            written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read)
            self.counts = counts(read, details.cached_tokens or 0, written, details.cache_write_tokens or 0)
        elif timings := chunk.timings:
            self.counts = counts(timings.cache_n + timings.prompt_n, timings.cache_n, timings.predicted_n)


def assistant_message(text: str, calls: Collection[Call]) -> dict[str, Any]:
    """A reply as it goes back to the server."""
    message: dict[str, Any] = {"role": "assistant", "content": text or (None if calls else "")}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": wire.object_text(call.arguments)},
            }
            for call in calls
        ]
    return message
