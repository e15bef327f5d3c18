"""Keeps each prompt and its reply inside the model's window, by starting a full conversation anew from a summary."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from msgspec import structs

from smolforge.budget import Budget
from smolforge.compaction import limits
from smolforge.compaction.handover import essentials, handover
from smolforge.compaction.idling import idle_warning
from smolforge.compaction.sizes import message_tokens, prompt_tokens, share
from smolforge.context import conversation
from smolforge.events import (
    Compacted,
    Event,
    ModelOpened,
    Notice,
    Progress,
    Replied,
    Reply,
    Retried,
    StageStarted,
    TextStreamed,
    Usage,
    WindowLearned,
)
from smolforge.events.folds import fold
from smolforge.prompts import prompt
from smolforge.seams import REWORD, ContextOverflowError, Log, Message, Model, Prompt, ProviderError, Stop, UserMessage

T = TypeVar("T")

# All in tokens.
AMPLE = 64_000  # with this much room, the window does not bind a reply
MAX_OUTPUT = 16_000  # servers refuse a limit above the model's own
MIN_OUTPUT = 64
REASONING = 8_000  # on top of a slot's limit, which is for the code alone
MAX_RESERVE = 32_000
MAX_SUMMARY = 4_000
MIN_SPACE, FAIR_SPACE = 600, 3_000  # beside the system prompt, the tools and the user's words


class Window:
    def __init__(self, log: Log, model: Model, budget: Budget) -> None:
        self._log, self._model, self._budget = log, model, budget
        self._learned = limits.learned(log.events)
        self._scale = 1.0  # how much more than our estimate the server counts

    def ask(self, request: Prompt) -> Reply:
        """The reply to the log's conversation, which is compacted first if it has to be. Raises Stop."""
        return self.send(request, lambda fitted: self._model.complete(fitted, self._log.emit))

    def send(self, request: Prompt, how: Callable[[Prompt], T]) -> T:
        must_compact = False
        while True:
            if not request.slot and (must_compact or self._is_full(request)):
                request = self._compact(request)
                self._budget.before_request()
            bounded = self._bounded(request)
            try:
                return how(bounded)
            except ContextOverflowError as error:
                self._learn(bounded, error)
                must_compact = bool(_answered(request.messages))
                self._budget.before_request()

    def compact(self, request: Prompt) -> bool:
        """Compact because the user says so. False if the model has said nothing since the last time."""
        if not _answered(request.messages):
            return False
        self._learned = self._size or max(2 * self._estimate(request), AMPLE)
        self._start_anew(request, "")
        return True

    @property
    def _size(self) -> int:
        """Zero while it is unknown."""
        return min(filter(None, (self._model.window, self._learned)), default=0)

    def _estimate(self, request: Prompt) -> int:
        own = prompt_tokens(request)
        reply, is_exact, _ = _anchor(self._log.events)
        index = next((n for n in reversed(range(len(request.messages))) if request.messages[n] == reply), None)
        if reply is None or index is None or reply.usage.input_tokens > (self._model.window or math.inf):
            return math.ceil(own * self._scale)
        counted, added = reply.usage.input_tokens, sum(map(message_tokens, request.messages[index:]))
        self._scale = min(max(1.0, 1.1 * counted / (own - added)), 2.0)
        return max(counted + math.ceil(added * self._scale), 0 if is_exact else own)

    def _floor(self, request: Prompt) -> int:
        """The size of the shortest conversation that could stand for this one."""
        shortest = replace(request, messages=(UserMessage(essentials(self._log.events)),))
        return math.ceil(prompt_tokens(shortest) * self._scale)

    def _is_full(self, request: Prompt) -> bool:
        if not self._size or (room := self._size - self._estimate(request)) >= MAX_RESERVE:
            return False
        return room < max(self._size - self._floor(request), MIN_SPACE) // 4

    def _bounded(self, request: Prompt) -> Prompt:
        """The request with a limit on output that fits. Raises if the prompt alone does not."""
        if request.slot and request.max_output and not self._model.name.startswith("local:"):
            request = replace(request, max_output=request.max_output + REASONING)
        if not self._size:
            return request
        needed = self._estimate(request)
        room = self._size - needed
        if room < min(MIN_OUTPUT, request.max_output or MIN_OUTPUT):
            raise self._too_small(needed + MIN_OUTPUT)
        if request.max_output is None and room >= AMPLE:
            return request
        # Half the window at most, which leaves a margin while the server has not counted anything yet.
        return replace(request, max_output=min(room, request.max_output or min(self._size // 2, MAX_OUTPUT)))

    def _learn(self, refused: Prompt, error: ContextOverflowError) -> None:
        size = limits.stated(str(error)) or 0
        if not size or 0 < self._size <= size:
            size = (self._estimate(refused) + (refused.max_output or 0)) * 3 // 4
            if not refused.slot and _answered(refused.messages):  # its start did fit
                size = max(size, self._floor(refused) + FAIR_SPACE)
        self._learned = min(size, self._size or size)
        self._log.emit(WindowLearned(self._learned))

    def _compact(self, request: Prompt) -> Prompt:
        source = self._start_anew(request, idle_warning(self._log.events))
        self._log.emit(Notice(f"The window of {self._size:,} tokens was full, so the work goes on from {source}."))
        return replace(request, messages=conversation(self._log.events)[1])

    def _start_anew(self, request: Prompt, warning: str) -> str:
        """Says where the notes came from."""
        events, floor = self._log.events, self._floor(request)
        if self._size - floor < MIN_SPACE:
            raise self._too_small(floor + MIN_SPACE)
        summary, usage = self._summarise(request, min((self._size - floor) // 6, MAX_SUMMARY))
        most = int(min((self._size - floor) * 0.4, AMPLE) / self._scale)
        self._log.emit(Compacted(handover(events, summary, warning, most), usage))
        return "the model's summary" if summary else "a digest of the log"

    def _summarise(self, request: Prompt, length: int) -> tuple[str, Usage]:
        """The model's notes, or nothing. The question extends the last request, so the provider's cache serves it."""
        answered = _answered(request.messages)
        unseen = request.messages[len(answered) :]
        question = UserMessage(prompt("compact_ask", words=str(max(20, length // 30 * 10))))

        def with_texts(texts: Sequence[str]) -> Prompt:
            cut = (structs.replace(m, text=t) for m, t in zip(unseen, texts, strict=True) if not isinstance(m, Reply))
            return replace(request, messages=(*answered, *cut, question), max_output=None)

        spare = self._size - self._estimate(with_texts([""] * len(unseen))) - min(2 * length, MAX_OUTPUT)
        asking = with_texts(share([message.text for message in unseen], int(spare / self._scale)))
        if not answered or self._size - self._estimate(asking) < max(length // 2, MIN_OUTPUT):
            return "", Usage()
        self._log.emit(Progress("Summarising the conversation"))
        asking = self._bounded(asking)
        try:
            reply = self._model.complete(asking, self._quietly)
        except ContextOverflowError:
            return "", Usage()
        except ProviderError as error:
            if REWORD not in str(error):  # not an empty reply or a refusal: a resumed run asks again
                raise
            return "", Usage()
        return "" if reply.calls or reply.cut else reply.text.strip(), reply.usage

    def _quietly(self, event: Event) -> None:
        if not isinstance(event, TextStreamed):
            self._log.emit(event)

    def _too_small(self, needed: int) -> Stop:
        return Stop(
            "budget",
            f"Even a fresh conversation needs about {needed:,} tokens, and the model's window holds {self._size:,}. "
            "Resume with a larger --context-window or another --model, or start again with a shorter request.",
        )


def _answered(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """The messages up to the last reply. The model has not seen the rest."""
    return messages[: max((n + 1 for n, message in enumerate(messages) if isinstance(message, Reply)), default=0)]


class _Anchor(NamedTuple):
    reply: Reply | None = None  # the conversation's latest whose usage is that of one request
    is_exact: bool = False  # whether that is surely the server's own count
    was_retried: bool = False  # the request that is under way


@fold(_Anchor())
def _anchor(before: _Anchor, events: Sequence[Event]) -> _Anchor:
    anchor, is_exact, was_retried = before
    for event in events:
        match event:
            case StageStarted(stage) if stage.system is None:
                pass
            case StageStarted() | Compacted():
                anchor, is_exact, was_retried = _Anchor()
            case ModelOpened():
                is_exact = False
            case Retried():
                was_retried = True
            case Replied(reply):
                anchor, was_retried = anchor if was_retried else reply, False
                # Adapters guess low where a server reports nothing, but they never guess a cache hit.
                is_exact = is_exact or reply.usage.cached_tokens > 0
    return _Anchor(anchor, is_exact, was_retried)
