"""What every adapter shares: streaming, retries, giving way to a server's objections, usage and cost."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from typing import ClassVar, Generic, TypeVar

from msgspec.structs import replace

from smolforge.events import Billed, Notice, Reply, TextStreamed, Usage
from smolforge.models import wire
from smolforge.models.draft import BaseDraft
from smolforge.models.failures import FEW_TRIES, RejectedError, TransientError, output_ceiling, retrying
from smolforge.models.history import call_ids, portable
from smolforge.models.kinds import KINDS
from smolforge.models.transport import Endpoint
from smolforge.models.wire import Json
from smolforge.seams import REWORD, ContextOverflowError, Emit, Message, Prompt, ProviderError
from smolforge.text import shorten

D = TypeVar("D", bound=BaseDraft)

MAX_PAUSES = 8
_STALE = re.compile(
    "signature|bound to a different conversation|invalid_encrypted_content|encrypted content.{0,400}could not"
    "|items are not persisted|required 'reasoning' item",
    re.IGNORECASE,
)


class Adapter(ABC, Generic[D]):
    """Threads may share one. A reply's state is in its draft, and what is learnt of the server is only ever rebound."""

    _path: str
    _ndjson: ClassVar[bool] = False
    _optional: ClassVar[tuple[str, ...]] = ()  # fields that are left out for good once the server objects to them

    def __init__(self, kind: str, model: str, endpoint: Endpoint, window: int | None) -> None:
        self.name = f"{kind}:{model}"
        self.window = window
        self._kind = kind
        self._model = model
        self._endpoint = endpoint
        self._ceiling: int | None = None  # the model's own limit on output
        self._refused: frozenset[str] = frozenset()  # optional fields
        self._stale: frozenset[str] = frozenset()  # raw replies that the server no longer takes

    @property
    def endpoint(self) -> Endpoint:
        return self._endpoint

    def complete(self, prompt: Prompt, emit: Emit) -> Reply:
        started = time.monotonic()
        spent: list[Usage] = []  # replies that are thrown away are billed too
        try:
            reply = retrying(lambda: self._attempt(prompt, emit, spent), emit, prompt.deadline)
        except (ProviderError, TimeoutError):
            if spent:
                emit(Billed(self._total(spent, started)))
            raise
        return replace(reply, usage=self._total(spent, started), source=self.name)

    def close(self) -> None:
        self._endpoint.close()

    def _total(self, spent: list[Usage], started: float) -> Usage:
        seconds = time.monotonic() - started
        costs = [cost for each in spent if (cost := self._cost(each)) is not None]  # prices go by a request's size
        return Usage(
            requests=1,
            input_tokens=sum(each.input_tokens for each in spent),
            cached_tokens=sum(each.cached_tokens for each in spent),
            output_tokens=sum(each.output_tokens for each in spent),
            cost_usd=sum(costs) if costs else None,
            seconds=seconds,
        )

    @abstractmethod
    def _begin(self, prompt: Prompt) -> tuple[Json, D]:
        """The request, and the draft that will take its reply."""

    def _attempt(self, prompt: Prompt, emit: Emit, spent: list[Usage]) -> Reply:
        while True:
            # Read before the request is built: another thread may be meeting the same objection.
            limit, history = self._limit(prompt), self._history(prompt)
            request, draft = self._begin(prompt)
            request = {key: value for key, value in request.items() if key not in self._refused}
            try:
                self._exchange(request, draft, prompt, emit, spent)
            except RejectedError as error:
                if not (
                    self._adapt(request, error.body, emit)
                    or self._forget(history, error.body, emit)
                    or self._give_way(request, limit, error.body)
                ):
                    raise
            else:
                return self._finish(prompt, draft)

    def _exchange(self, request: Json, draft: D, prompt: Prompt, emit: Emit, spent: list[Usage]) -> None:
        body, written = wire.encode(request), 0
        for _ in range(MAX_PAUSES + 1):
            try:
                self._stream(body, draft, prompt.deadline, emit)
            except TransientError:
                if draft.counts.input_tokens:
                    spent.append(draft.usage(len(body)))
                raise
            spent.append(usage := draft.usage(len(body)))
            written += usage.output_tokens
            if not (sequel := draft.sequel(request)):
                return
            if written >= (self._limit(prompt) or written + 1):
                break
            body = wire.encode(sequel)
        draft.finish = "length"

    def _stream(self, body: bytes, draft: D, deadline: float | None, emit: Emit) -> None:
        stream = self._endpoint.events(self._path, body, deadline, over=lambda: draft.over, ndjson=self._ndjson)
        with closing(stream) as events:
            for data in events:
                try:
                    text = draft.take(data)
                except ValueError as error:
                    raise TransientError(f"{self._endpoint.host} sent an unreadable event: {error}.") from None
                if draft.error:
                    raise self._endpoint.error(200, {}, draft.error)
                if text:
                    emit(TextStreamed(text))
                if draft.ended_early:
                    return
        if draft.finish is None and not draft.over:
            raise TransientError(f"The reply from {self._endpoint.host} ended halfway.")

    def _finish(self, prompt: Prompt, draft: D) -> Reply:
        if draft.refusal or draft.finish == "content_filter":
            reason = self._endpoint.redact(wire.mend(draft.refusal)) or "its content filter stopped the reply"
            raise ProviderError(f"{self.name} refused: {shorten(reason, 400).rstrip('.')}. {REWORD}.")
        if draft.finish == "overflow":
            raise ContextOverflowError(f"{self.name} filled its window before the reply was finished.")
        reply = draft.reply(call_ids(prompt.messages))
        if draft.finish == "malformed":
            what = "gave a malformed reply"
        elif reply.text.strip() or reply.calls:
            return reply
        else:
            what = "reached its output limit before writing anything" if reply.cut else "gave an empty reply"
        advice = f"{REWORD}, or choose another model."
        raise TransientError(f"{self.name} {what}.", wait=0, tries=FEW_TRIES, advice=advice)

    def _history(self, prompt: Prompt) -> Sequence[Message]:
        return portable(prompt.messages, self._made, self._stale).messages

    def _made(self, reply: Reply) -> bool:
        return reply.source == self.name

    def _limit(self, prompt: Prompt) -> int | None:
        """The limit on output to ask for."""
        wanted = self._usual_limit() if prompt.max_output is None else prompt.max_output
        return wanted and min(wanted, self._ceiling or wanted)

    def _usual_limit(self) -> int | None:
        return None

    def _adapt(self, request: Json, complaint: str, emit: Emit) -> bool:
        """Change for good whatever the server objects to, if that is possible. Lists of model names go stale."""
        return False

    def _forget(self, history: Sequence[Message], complaint: str, emit: Emit) -> bool:
        """Reasoning is tied to the account, and on some models to the exact conversation before it."""
        replayed = {old.raw for old in history if isinstance(old, Reply) and old.raw}
        if not (replayed and _STALE.search(complaint)):
            return False
        self._stale |= replayed
        emit(Notice(f"{self.name} no longer accepts its earlier reasoning, so the conversation goes on without it."))
        return True

    def _give_way(self, request: Json, limit: int | None, complaint: str) -> bool:
        if _STALE.search(complaint):
            return False  # it names `thinking`, but not as a field
        if limit and (ceiling := output_ceiling(complaint, limit)):
            self._ceiling = ceiling
        elif fields := {field for field in self._optional if field in request and field in complaint}:
            self._refused |= fields
        else:
            return False
        return True

    def _cost(self, usage: Usage) -> float | None:
        vendor = KINDS[self._kind].vendor if self._kind in KINDS else ""
        if not vendor and not self._endpoint.hosted:
            return None  # it may be a gateway to a paid service
        from smolforge.models.prices import look_up

        cost, window = look_up(self._endpoint.url, self._model, usage, vendor)
        self.window = self.window or window
        return cost
