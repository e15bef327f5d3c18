"""Server-sent events. News is encoded once, and no stream asks the store for anything after it has caught up."""

import asyncio
import logging
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from starlette.concurrency import run_in_threadpool

from smolforge.events import Replied, Retried, RunEnded, Sampled, StageStarted, TextStreamed
from smolforge.seams import SmolforgeError
from smolforge.web.refusals import Refusal
from smolforge.worker import BUSY, Dispatcher, Live, Logged, News, Status

MAX_STREAMS = 500
MAX_BEHIND = 16 * 2**20  # bytes. A reader that far behind is dropped, and resumes from the log.
HEARTBEAT = 15.0

_PAGE = 1000
_ENDS_TEXT = (Replied, Sampled, Retried, StageStarted, RunEnded)

_log = logging.getLogger(__name__)


def frame(news: News) -> bytes:
    head = f"id: {news.id}" if isinstance(news, Logged) else "event: live" if isinstance(news, Live) else "event: state"
    return b"%s\ndata: %s\n\n" % (head.encode(), msgspec.json.encode(news))


@dataclass(frozen=True)
class _Item:
    news: News
    frame: bytes
    follows: int  # the id of its run's latest stored event


@dataclass(eq=False)
class _Reader:
    run: str | None  # None: all
    items: list[_Item] = field(default_factory=list)
    size: int = 0
    ready: asyncio.Event = field(default_factory=asyncio.Event)
    sent: int = 0  # the id of the latest stored event
    replied: dict[str, int] = field(default_factory=dict)  # for each run, the id of the last one sent that ended a text

    def take(self, news: News, follows: int = 0) -> bool:
        """Whether this is still news, after what was read from the store."""
        if isinstance(news, Live):
            return follows >= self.replied.get(news.run, 0)
        if isinstance(news, Logged):
            if news.id <= self.sent:
                return False
            self.sent = news.id
            if isinstance(news.event, _ENDS_TEXT):
                self.replied[news.run] = news.id
        return True


class Hub:
    """Hands the dispatcher's news of this server's runs to each stream, and each change of state to `on_state`."""

    def __init__(
        self, dispatcher: Dispatcher, covers: Callable[[str], bool], on_state: Callable[[Status], None]
    ) -> None:
        self._dispatcher, self._covers, self._on_state = dispatcher, covers, on_state
        self._loop = asyncio.get_running_loop()
        self._inbox: queue.SimpleQueue[News | None] = queue.SimpleQueue()
        self._is_ours: dict[str, bool] = {}
        self._readers: set[_Reader] = set()
        self._latest: dict[str, int] = {}
        self._newest = 0
        self._texts: dict[str, list[str]] = {}
        self._busy: dict[str, Status] = {}
        self.closing = threading.Event()
        self._unsubscribe = dispatcher.subscribe(self._inbox.put)

    def start(self, known: list[Status]) -> None:
        """`known` has the runs that are busy, and those that may have changed unseen."""
        self._busy = {status.run: status for status in known if status.state in BUSY}
        for status in known:
            self._on_state(status)
        threading.Thread(target=self._relay, name="streams", daemon=True).start()

    def close(self) -> None:
        if not self.closing.is_set():
            self.closing.set()
            self._unsubscribe()
            self._inbox.put(None)
            for reader in self._readers:
                reader.ready.set()

    def text(self, run: str) -> str:
        """Of the reply that is being streamed."""
        return "".join(self._texts.get(run, ()))

    def stream(self, run: str | None, after: int | None, *, follow: bool) -> AsyncIterator[bytes]:
        """What was stored after that id, if one is given, and then what happens."""
        if len(self._readers) >= MAX_STREAMS:
            raise Refusal(429, "busy", f"{MAX_STREAMS} streams are open. /api/events carries every run on one.")
        return self._stream(_Reader(run, sent=after or 0), resumes=after is not None, follow=follow)

    async def _stream(self, reader: _Reader, *, resumes: bool, follow: bool) -> AsyncIterator[bytes]:
        self._readers.add(reader)
        try:
            present: list[News] = [*self._busy.values()] if reader.run is None else []
            present += [Live(run, TextStreamed(self.text(run))) for run in self._texts if reader.run in (None, run)]
            reader.items += [_Item(news, frame(news), self._latest.get(news.run, 0)) for news in present]
            yield b"retry: 1000\nevent: ready\ndata: {}\n\n"
            if reader.run is None and reader.sent and not await run_in_threadpool(self._knows, reader.sent):
                reader.sent, resumes = 0, False  # the id is from another store, and would silence this one
            is_due = resumes
            while not self.closing.is_set() and reader.size <= MAX_BEHIND:
                if is_due:  # the state is read first, so that no event which led to it is missed
                    status = await run_in_threadpool(self._dispatcher.status, reader.run) if reader.run else None
                    async for frames in self._stored(reader):
                        yield frames
                    if status:
                        yield frame(status)
                        if not (follow or status.state in BUSY):
                            return
                items, reader.items, reader.size = reader.items, [], 0
                reader.ready.clear()
                ends = [] if follow else [i for i in items if isinstance(i.news, Status) and i.news.state not in BUSY]
                is_due = bool(ends)
                if frames := b"".join(i.frame for i in items if i not in ends and reader.take(i.news, i.follows)):
                    yield frames
                if not (is_due or self.closing.is_set()):
                    try:
                        await asyncio.wait_for(reader.ready.wait(), HEARTBEAT)
                    except TimeoutError:
                        yield b":\n\n"
        except SmolforgeError as error:
            _log.warning("An event stream ended early: %s", error)
        finally:
            self._readers.discard(reader)

    async def _stored(self, reader: _Reader) -> AsyncIterator[bytes]:
        def read() -> tuple[bytes, bool]:
            page = self._dispatcher.events(reader.run, reader.sent, _PAGE)
            return b"".join(frame(each) for each in page if reader.take(each) and self._sees(each)), len(page) == _PAGE

        has_more = True
        while has_more:
            frames, has_more = await run_in_threadpool(read)
            if frames:
                yield frames

    def _knows(self, id: int) -> bool:
        return bool(self._dispatcher.events(None, id - 1, 1))

    def _sees(self, news: News) -> bool:
        if news.run not in self._is_ours:
            try:
                status = news if isinstance(news, Status) else self._dispatcher.status(news.run)
            except SmolforgeError:
                return False
            self._is_ours[news.run] = self._covers(status.dir)
        return self._is_ours[news.run]

    def _relay(self) -> None:
        while (news := self._inbox.get()) is not None:
            if not self._sees(news):
                continue
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._spread, news, frame(news))
            if isinstance(news, Status):
                try:
                    self._on_state(news)
                except SmolforgeError as error:
                    _log.warning("%s", error)

    def _spread(self, news: News, data: bytes) -> None:
        match news:
            case Live(run, TextStreamed(text)):
                self._texts.setdefault(run, []).append(text)
            case Logged(run, id, _, event):
                if id <= self._newest:  # the latest run was deleted, and its ids are given out again
                    for reader in self._readers:
                        reader.sent = min(reader.sent, id - 1)
                self._latest[run] = self._newest = id
                if isinstance(event, _ENDS_TEXT):
                    self._texts.pop(run, None)
            case Status(run, state) if state in BUSY:
                self._busy[run] = news
            case Status(run):
                self._busy.pop(run, None)
                self._texts.pop(run, None)
        item = _Item(news, data, self._latest.get(news.run, 0))
        for reader in self._readers:
            if reader.run in (None, news.run) and reader.size <= MAX_BEHIND:
                reader.items.append(item)
                reader.size += len(data)
                reader.ready.set()
