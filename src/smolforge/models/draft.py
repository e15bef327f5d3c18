"""What every kind of streamed reply shares while it is assembled: its text, its counts and its limits."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable

from smolforge.events import Call, Reply, Usage
from smolforge.models import wire
from smolforge.models.wire import Json

MAX_REPLY_CHARACTERS = 2_000_000
MAX_CALLS = 256
_BYTES_PER_TOKEN = 4


class Counts(Usage, frozen=True):
    cache_writes: int = 0  # input tokens that were put in the cache, which have a price of their own


def counts(read: int, cached: int, written: int, cache_writes: int = 0) -> Counts:
    """A count that cannot be true is taken as missing."""
    read, cached, written, cache_writes = map(wire.number, (read, cached, written, cache_writes))
    cached = min(cached, read)
    return Counts(1, read, cached, written, cache_writes=min(cache_writes, read - cached))


def ollama_counts(event: Json) -> Counts:
    """From the last event of any of Ollama's streams."""
    return counts(*(wire.number(event, f"{name}_count") for name in ("prompt_eval", "prompt_eval_cached", "eval")))


class BaseDraft(ABC):
    """A reply as far as it has come. Its text begins with `prefill`, whose end, `echo`, the stream repeats."""

    def __init__(self, prefill: str = "", echo: str = "", until: Callable[[str], bool] | None = None) -> None:
        self.finish: str | None = None  # "length": cut; "overflow": the window filled; "malformed": not to be used
        self.over = False  # the stream's last event has come
        self.ended_early = False
        self.refusal = ""
        self.error = ""  # as JSON, if one came inside the stream
        self.counts = Counts()  # running totals, so each replaces the one before
        self._text = [prefill]
        self._echo = echo
        self._half = ""  # of a surrogate pair, which is shown once the other half has come
        self._until = until
        self._written = 0

    @abstractmethod
    def take(self, data: str) -> str:
        """Take in an event, and return the text that it adds. Raises ValueError if it cannot be read."""

    @abstractmethod
    def reply(self, taken: Collection[str]) -> Reply:
        """The finished reply, with call ids that differ from each other and from those already `taken`."""

    def sequel(self, request: Json) -> Json | None:
        """If the server only paused the reply to this request, the request that makes it go on."""
        return None

    def usage(self, request_bytes: int) -> Counts:
        """The server's counts, or an estimate where it gave none."""
        return counts(
            self.counts.input_tokens or -(-request_bytes // _BYTES_PER_TOKEN),
            self.counts.cached_tokens,
            self.counts.output_tokens or -(-self._written // _BYTES_PER_TOKEN),
            self.counts.cache_writes,
        )

    @property
    def text(self) -> str:
        return wire.mend("".join(self._text))

    def _add_text(self, piece: str) -> str:
        if self.ended_early:
            return ""
        if self._echo and piece:
            if self._echo.startswith(piece):
                self._echo, piece = self._echo.removeprefix(piece), ""
            else:
                self._echo, piece = "", piece.removeprefix(self._echo)
        self._written += len(piece)
        end = 0
        while self._until and (end := piece.find("\n", end) + 1):
            if self._until(wire.mend("".join(self._text) + piece[:end])):
                piece = piece[:end]
                self.finish, self.ended_early = "stop", True
                break
        if piece:
            self._text.append(piece)
        shown = self._half + piece
        self._half = shown[-1] if "\ud800" <= shown[-1:] <= "\udbff" else ""
        return wire.mend(shown.removesuffix(self._half))

    def _finish_as(self, reason: str) -> None:
        """A later reason, such as a gateway's own "stop", does not make a cut or refused reply whole."""
        if self.finish not in ("length", "content_filter", "malformed"):
            self.finish = reason

    def _bound(self, calls: int) -> None:
        if self._written > MAX_REPLY_CHARACTERS or calls > MAX_CALLS:
            self.finish, self.ended_early = "length", True

    def _reply(self, calls: Iterable[Call], raw: object) -> Reply:
        """A reply that was ended early has no calls, since they may be unfinished, and no whole items to replay."""
        if self.ended_early and self.finish != "length":
            return Reply(self.text)
        kept = "" if raw is None or self.ended_early else wire.encode(raw).decode()
        return Reply(self.text, tuple(calls), cut=self.finish == "length", raw=kept)


def distinct_calls(given: Iterable[tuple[object, object, object]], taken: Collection[str]) -> list[Call]:
    """Calls from ids, names and arguments as servers give them: missing, repeated, as text or as an object."""
    calls: dict[str, Call] = {}
    for call_id, name, arguments in given:
        label = wire.mend(call_id) if isinstance(call_id, str) else ""
        if not label or label in taken or label in calls:
            label = f"call_{os.urandom(8).hex()}"
        text = wire.mend(arguments) if isinstance(arguments, str) else wire.encode(arguments or {}).decode()
        calls[label] = Call(label, wire.mend(name) if isinstance(name, str) else "", text if text.strip() else "{}")
    return list(calls.values())
