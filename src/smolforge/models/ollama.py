"""The adapter for Ollama's own API, the only one that can set its window and forbid it to cut the conversation."""

from collections.abc import Callable, Collection, Iterable
from contextlib import closing

from smolforge.events import Notice, Reply, Usage
from smolforge.models import wire
from smolforge.models.base import Adapter
from smolforge.models.chat import function_tool
from smolforge.models.draft import BaseDraft, distinct_calls, ollama_counts
from smolforge.models.failures import RejectedError, retrying
from smolforge.models.transport import Endpoint
from smolforge.models.wire import Json, number
from smolforge.seams import ContextOverflowError, Emit, Message, Prompt, ProviderError, ToolMessage

DEFAULT_WINDOW = 32_768
_DENSE, _SPARSE = 3, 5  # bytes to a token
_TOKENS_PER_MESSAGE = 8


class OllamaDraft(BaseDraft):
    def __init__(self, until: Callable[[str], bool] | None) -> None:
        super().__init__(until=until)
        self._thinking: list[str] = []
        self._calls: list[Json] = []

    def take(self, data: str) -> str:
        event = wire.decode(data, dict)
        if event.get("error"):
            self.error = data
        if event.get("done"):
            self.over, self.finish = True, "length" if event.get("done_reason") == "length" else "stop"
            self.counts = ollama_counts(event)
        thought, calls = (
            wire.find(event, "message", "thinking"),
            wire.objects(wire.find(event, "message", "tool_calls")),
        )
        self._thinking.append(str(thought or ""))
        self._calls += calls
        self._written += len(self._thinking[-1]) + sum(len(wire.encode(call)) for call in calls)
        added = self._add_text(str(wire.find(event, "message", "content") or ""))
        self._bound(len(self._calls))
        return added

    def reply(self, taken: Collection[str]) -> Reply:
        given = (
            (call.get("id"), wire.find(call, "function", "name"), wire.find(call, "function", "arguments"))
            for call in self._calls
        )
        extras = {"thinking": "".join(self._thinking), "tool_calls": self._calls}
        message = {"role": "assistant", "content": self.text} | {key: value for key, value in extras.items() if value}
        return self._reply(distinct_calls(given, taken), message)


class OllamaModel(Adapter[OllamaDraft]):
    _path = "/chat"
    _ndjson = True

    def __init__(self, model: str, endpoint: Endpoint, window: int, *, has_tools: bool, inserts: bool = False) -> None:
        super().__init__("ollama", model, endpoint, window)
        self.inserts = inserts  # it can fill in the middle
        self._window = window
        self._has_tools = has_tools
        self._counted: dict[int, int] = {}  # the tokens of earlier prompts, by their hash

    def _begin(self, prompt: Prompt) -> tuple[Json, OllamaDraft]:
        if prompt.tools and not self._has_tools:
            raise self._toolless()
        if self._size(prompt)[0] > self._window:
            raise self._overflow()
        options: Json = {"num_ctx": self._window, "num_predict": self._limit(prompt), "temperature": prompt.temperature}
        messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
        request: Json = {
            "model": self._model,
            "messages": messages + _messages(self._history(prompt)),
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": {key: value for key, value in options.items() if value is not None},
        }
        if prompt.tools:
            request["tools"] = [function_tool(tool) for tool in prompt.tools]
        return request, OllamaDraft(prompt.until)

    def _finish(self, prompt: Prompt, draft: OllamaDraft) -> Reply:
        """Older servers ignore `truncate` and `shift`, so only their counts show what they threw away."""
        read, (least, most) = draft.counts.input_tokens, self._size(prompt)
        if read + draft.counts.output_tokens > self._window:
            raise self._overflow()
        # They drop as few old messages as they must. A loss too small to take the count below `least` therefore
        # leaves the count that close to the window.
        hidden = most - least if len(prompt.messages) > 1 else 0
        if most > self._window and (read < least or read + hidden > self._window):
            raise self._overflow()
        self._counted[_hash(prompt, len(prompt.messages))] = read
        return super()._finish(prompt, draft)

    def _size(self, prompt: Prompt) -> tuple[int, int]:
        """Fewest and most tokens that the prompt may have: what the server last counted, and a guess at the rest."""
        start = max((n for n, message in enumerate(prompt.messages) if isinstance(message, Reply)), default=0)
        known = self._counted.get(_hash(prompt, start), 0)
        messages = prompt.messages[start:] if known else prompt.messages
        texts = [] if known else [prompt.system, *(wire.encode(function_tool(tool)).decode() for tool in prompt.tools)]
        for message in messages:
            texts += [message.text, *(call.arguments for call in (message.calls if isinstance(message, Reply) else ()))]
        data = "".join(texts).encode(errors="replace")
        digits = len(data) - len(data.translate(None, b"0123456789"))  # many models give each a token
        sparse = len(b" ".join(data.split())) // _SPARSE  # a run of spaces may be one token
        return known + sparse, known + digits + (len(data) - digits) // _DENSE + _TOKENS_PER_MESSAGE * len(messages)

    def _adapt(self, request: Json, complaint: str, emit: Emit) -> bool:
        if "does not support tools" in complaint:
            raise self._toolless()
        return False

    def _cost(self, usage: Usage) -> float | None:
        return None if self._endpoint.hosted or self._model.endswith("cloud") else 0.0

    def _toolless(self) -> ProviderError:
        return ProviderError(f"{self.name} cannot call tools. Start a new run with --tool-calls text.")

    def _overflow(self) -> ContextOverflowError:
        return ContextOverflowError(
            f"The conversation does not fit the {self._window:,}-token window of {self.name}, and Ollama would cut it. "
            "Raise --context-window if the model and your memory allow."
        )


def open_ollama(model: str, endpoint: Endpoint, window: int | None, emit: Emit) -> OllamaModel:
    try:
        shown = retrying(lambda: _show(model, endpoint), emit)
    except BaseException:
        endpoint.close()
        raise
    info = shown.get("model_info")
    wanted = window or DEFAULT_WINDOW
    granted = min(wanted, number(info, f"{wire.find(info, 'general.architecture')}.context_length") or wanted)
    if window and granted < window:
        emit(Notice(f"ollama:{model} was trained for a window of {granted:,} tokens, so it gets that, not {window:,}."))
    if not isinstance(abilities := shown.get("capabilities"), list):  # older servers list none
        abilities = ["tools", "insert"] if ".Suffix" in str(shown.get("template")) else ["tools"]
    return OllamaModel(model, endpoint, granted, has_tools="tools" in abilities, inserts="insert" in abilities)


def _hash(prompt: Prompt, messages: int) -> int:
    return hash((prompt.system, *(tool.name for tool in prompt.tools), prompt.messages[:messages]))


def _show(model: str, endpoint: Endpoint) -> Json:
    try:
        with closing(endpoint.events("/show", wire.encode({"model": model}), None)) as answer:
            return wire.decode(next(answer, ""), dict)
    except ValueError:
        raise ProviderError(f"{endpoint.host} does not answer as Ollama does. Check --base-url.") from None
    except RejectedError as error:
        if "model" in error.body and "not found" in error.body:
            raise ProviderError(f"Ollama has no model {model}. Run `ollama pull {model}`, then resume.") from None
        raise


def _messages(history: Iterable[Message]) -> list[Json]:
    sent: list[Json] = []
    labels: dict[str, Json] = {}
    for message in history:
        if isinstance(message, ToolMessage):
            sent.append({"role": "tool", "content": message.text, **labels.get(message.call_id, {})})
        elif isinstance(message, Reply):
            sent.append(_assistant(message))
            for call, given in zip(message.calls, sent[-1].get("tool_calls", ()), strict=False):
                labels[call.id] = {"tool_name": call.name} | ({"tool_call_id": given["id"]} if given.get("id") else {})
        else:
            sent.append({"role": "user", "content": message.text})
    return sent


def _assistant(reply: Reply) -> Json:
    if reply.raw:
        return wire.decode(reply.raw, dict)
    calls = [{"function": {"name": call.name, "arguments": wire.as_object(call.arguments)}} for call in reply.calls]
    return {"role": "assistant", "content": reply.text, **({"tool_calls": calls} if calls else {})}
