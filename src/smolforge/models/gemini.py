"""The adapter for Gemini's own API, which caches repeated prefixes without being asked."""

from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from urllib.parse import quote

from smolforge.events import Reply
from smolforge.models import wire
from smolforge.models.base import Adapter
from smolforge.models.draft import BaseDraft, Counts, counts, distinct_calls
from smolforge.models.history import filled
from smolforge.models.transport import DONE, Endpoint
from smolforge.models.wire import Json, number
from smolforge.seams import Message, Prompt, ToolMessage

UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for calls that the model did not make itself
_REFUSED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION"),
    "PUP_LIMITED_DISABLED",
)
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "OTHER")
_FINISHES = {"MAX_TOKENS": "length", "CONTINUATION": "length"} | dict.fromkeys(_MALFORMED, "malformed")


class GeminiDraft(BaseDraft):
    def __init__(self, until: Callable[[str], bool] | None) -> None:
        super().__init__(until=until)
        self._parts: list[Json] = []
        self._calls: list[Json] = []
        self._continuation: object = None

    def take(self, data: str) -> str:
        event = {} if data == DONE else wire.decode(data, dict)
        if event.get("error"):
            self.error = data
        if usage := event.get("usageMetadata"):
            written = number(usage, "candidatesTokenCount") + number(usage, "thoughtsTokenCount")
            self.counts = counts(number(usage, "promptTokenCount"), number(usage, "cachedContentTokenCount"), written)
        if blocked := wire.find(event, "promptFeedback", "blockReason"):
            self.finish, self.refusal = "content_filter", f"it blocked the prompt ({blocked})"
        added = ""
        for candidate in wire.objects(event.get("candidates"))[:1]:
            added = "".join(map(self._add, wire.objects(wire.find(candidate, "content", "parts"))))
            if (reason := candidate.get("finishReason")) and not self.ended_early:
                self._end(str(reason), candidate)
        self._bound(len(self._calls))
        return added

    def sequel(self, request: Json) -> Json | None:
        token, self._continuation = self._continuation, None
        if not token:
            return None
        self.finish, self.counts = None, Counts()
        return request | {"continuationToken": token}

    def reply(self, taken: Collection[str]) -> Reply:
        calls = distinct_calls(((call.get("id"), call.get("name"), call.get("args")) for call in self._calls), taken)
        parts: list[Json] = []
        for is_plain, group in groupby(self._parts, lambda part: part.keys() == {"text"}):
            if not is_plain:
                parts += group  # a signature must stay on the part that it came with
            elif text := "".join(str(part["text"]) for part in group):
                parts.append({"text": text})
        return self._reply(calls, parts)

    def _add(self, part: Json) -> str:
        self._parts.append(part)
        match part:
            case {"functionCall": dict(call)}:  # each comes whole
                self._calls.append(call)
            case {"text": str(text)} if not part.get("thought"):
                return self._add_text(text)
        self._written += len(wire.encode(part))
        return ""

    def _end(self, reason: str, candidate: Json) -> None:
        self._finish_as(_FINISHES.get(reason, "stop"))
        if reason == "CONTINUATION":
            self._continuation = candidate.get("continuationToken")
        elif reason == "MISSING_THOUGHT_SIGNATURE":
            self.error = '{"error": {"code": 400, "message": "A thought signature is missing"}}'
        elif reason in _REFUSED:
            self.refusal = f"{candidate.get('finishMessage') or 'its content filter stopped the reply'} ({reason})"


class GeminiModel(Adapter[GeminiDraft]):
    def __init__(self, kind: str, model: str, endpoint: Endpoint, window: int | None) -> None:
        super().__init__(kind, model.removeprefix("models/"), endpoint, window)
        self._path = f"/models/{quote(self._model, safe='')}:streamGenerateContent?alt=sse"

    def _begin(self, prompt: Prompt) -> tuple[Json, GeminiDraft]:
        request: Json = {"contents": _contents(self._history(prompt))}
        if prompt.system.strip():
            request["systemInstruction"] = {"parts": [{"text": prompt.system}]}
        if prompt.tools:
            functions = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": {**tool.parameters}}
                for tool in prompt.tools
            ]
            request["tools"] = [{"functionDeclarations": functions}]
        if limit := self._limit(prompt):
            request["generationConfig"] = {"maxOutputTokens": limit}
        return request, GeminiDraft(prompt.until)


def _contents(history: Iterable[Message]) -> list[Json]:
    sent: list[Json] = []
    labels: dict[str, Json] = {}  # a result repeats its call's name, and its id only if the server gave one
    for _, group in groupby(history, type):
        results = []
        for message in group:
            if isinstance(message, ToolMessage):
                label = labels.get(message.call_id, {"name": "unnamed"})
                results.append({"functionResponse": label | {"response": {"output": message.text}}})
            elif isinstance(message, Reply):
                parts = _parts(message)
                made = [part["functionCall"] for part in parts if isinstance(part.get("functionCall"), dict)]
                for call, given in zip(message.calls, made, strict=False):
                    labels[call.id] = {key: given[key] for key in ("id", "name") if given.get(key)}
                sent.append({"role": "model", "parts": parts})
            else:
                sent.append({"role": "user", "parts": [{"text": filled(message.text)}]})
        if results:
            sent.append({"role": "user", "parts": results})
    return sent


def _parts(reply: Reply) -> list[Json]:
    if reply.raw:
        return wire.decode(reply.raw, list)
    calls: list[Json] = [{"functionCall": {"name": c.name, "args": wire.as_object(c.arguments)}} for c in reply.calls]
    if calls:
        calls[0]["thoughtSignature"] = UNSIGNED
    return [{"text": filled(reply.text)}, *calls] if reply.text.strip() or not calls else calls
