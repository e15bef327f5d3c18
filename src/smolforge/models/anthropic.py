"""The adapter for Anthropic's Messages API."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from smolforge.events import Reply
from smolforge.models import wire
from smolforge.models.base import Adapter
from smolforge.models.draft import BaseDraft, Counts, counts, distinct_calls
from smolforge.models.history import filled
from smolforge.models.transport import DONE
from smolforge.models.wire import Json, number
from smolforge.seams import Message, Prompt, ToolMessage

USUAL_OUTPUT = 32_000  # the API requires a limit
_CACHE = {"type": "ephemeral"}
_FINISHES = {
    "max_tokens": "length",
    "model_context_window_exceeded": "overflow",
    "pause_turn": "paused",
    "refusal": "content_filter",
    "schema_enforcement_failed": "malformed",
}


@dataclass
class _Block:
    start: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def whole(self) -> Json:
        block = self.start | {key: str(self.start.get(key) or "") + "".join(more) for key, more in self.pieces.items()}
        if arguments := block.pop("partial_json", ""):
            block["input"] = wire.as_object(wire.mend(arguments))
        elif block.get("type") == "tool_use":
            block.setdefault("input", {})
        return block

    @property
    def call(self) -> tuple[object, object, object]:
        arguments = "".join(self.pieces.get("partial_json", ())) or self.start.get("input")
        return self.start.get("id"), self.start.get("name"), arguments


class MessagesDraft(BaseDraft):
    def __init__(self, until: Callable[[str], bool] | None) -> None:
        super().__init__(until=until)
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}
        self._usage: dict[str, int] = {}
        self._reason = ""
        self._earlier_output = 0

    def take(self, data: str) -> str:
        added = ""
        match event := {} if data == DONE else wire.decode(data, dict):
            case {"type": "message_start", "message": dict(message)}:
                self._note(message, message.get("usage"))
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                added = self._start(index, block)
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                added = self._extend(index, delta)
            case {"type": "message_delta", "delta": dict(delta)}:
                self._note(delta, event.get("usage"))
            case {"type": "message_stop"}:
                self._stop()
            case {"type": "message"}:  # from a server that does not stream
                added = "".join(self._start(0, block) for block in wire.objects(event.get("content")))
                self._note(event, event.get("usage"))
                self._stop()
            case {"type": "error"} | {"error": dict() | str()}:
                self.error = data
        self._bound(len(self._blocks) // 2)
        return added

    def sequel(self, request: Json) -> Json | None:
        if self.finish != "paused" or self._uses() or not (content := self._content()):
            return None
        self._earlier_output += self.counts.output_tokens
        self.finish, self.over, self.counts, self._usage, self._reason = None, False, Counts(), {}, ""
        messages = [*request["messages"], {"role": "assistant", "content": content}]
        return request | {"messages": messages, "max_tokens": request["max_tokens"] - self._earlier_output}

    def reply(self, taken: Collection[str]) -> Reply:
        calls = distinct_calls((block.call for block in self._uses()), taken)
        for block, call in zip(self._uses(), calls, strict=True):
            block.start["id"] = call.id
        return self._reply(calls, self._content())

    def _start(self, index: int, start: Json) -> str:
        self._open[index] = _Block(start)
        self._blocks.append(self._open[index])
        return self._add_text(str(start.get("text") or ""))

    def _extend(self, index: int, delta: Json) -> str:
        if index not in self._open:
            raise ValueError("a piece of a block that never began")
        added = ""
        for key in ("text", "thinking", "signature", "partial_json"):
            if isinstance(piece := delta.get(key), str):
                self._open[index].pieces.setdefault(key, []).append(piece)
                if key == "text":
                    added = self._add_text(piece)
                else:
                    self._written += len(piece)
        return added

    def _note(self, news: Json, usage: object) -> None:
        self._reason = str(news.get("stop_reason") or self._reason)
        if self._reason == "refusal":
            self.refusal = str(wire.find(news, "stop_details", "explanation") or self.refusal)
        keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        self._usage = {key: number(usage, key) or self._usage.get(key, 0) for key in keys}
        fresh, cached, stored, written = self._usage.values()
        self.counts = counts(fresh + cached + stored, cached, written, stored)

    def _stop(self) -> None:
        self.over, self.finish = True, _FINISHES.get(self._reason, "stop")

    def _uses(self) -> list[_Block]:
        return [block for block in self._blocks if block.start.get("type") == "tool_use"]

    def _content(self) -> list[Json]:
        """The blocks in order, but for blank text and thinking that was cut, which the server would not take back."""
        content = [block.whole() for block in self._blocks]
        if self.finish == "length":
            content = [block for block in content if block.get("type") != "thinking" or block.get("signature")]
        return [block for block in content if block.get("type") != "text" or str(block.get("text") or "").strip()]


class MessagesModel(Adapter[MessagesDraft]):
    _path = "/messages"
    _optional = ("thinking", "cache_control")

    def _begin(self, prompt: Prompt) -> tuple[Json, MessagesDraft]:
        request: Json = {
            "model": self._model,
            "max_tokens": self._limit(prompt),
            "messages": _messages(self._history(prompt)),
            "stream": True,
            "cache_control": _CACHE,
        }
        if prompt.system.strip():
            # A mark of its own lets new conversations share the tools and the system prompt.
            mark = {} if "cache_control" in self._refused else {"cache_control": _CACHE}
            request["system"] = [{"type": "text", "text": prompt.system, **mark}]
        if prompt.tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": {**tool.parameters}}
                for tool in prompt.tools
            ]
            # Prompts without tools are short questions, whose small limits on output thinking would use up.
            request["thinking"] = {"type": "adaptive"}
        return request, MessagesDraft(prompt.until)

    def _usual_limit(self) -> int:
        return min(USUAL_OUTPUT, -(-self.window // 4)) if self.window else USUAL_OUTPUT


def _messages(history: Iterable[Message]) -> list[Json]:
    """The results of a turn share a message. The server joins other neighbours, so that no old message changes."""
    sent: list[Json] = []
    for _, group in groupby(history, type):
        results = []
        for message in group:
            if isinstance(message, ToolMessage):
                results.append({"type": "tool_result", "tool_use_id": message.call_id, "content": message.text})
            elif isinstance(message, Reply):
                sent.append({"role": "assistant", "content": _blocks(message)})
            else:
                sent.append({"role": "user", "content": filled(message.text)})
        if results:
            sent.append({"role": "user", "content": results})
    return sent


def _blocks(reply: Reply) -> list[Json]:
    if reply.raw:
        return wire.decode(reply.raw, list)
    said: list[Json] = [{"type": "text", "text": filled(reply.text)}] if reply.text.strip() or not reply.calls else []
    return said + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": wire.as_object(call.arguments)}
        for call in reply.calls
    ]
