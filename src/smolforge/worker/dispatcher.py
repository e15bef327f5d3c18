"""The server's side of the queue."""

import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec
import sqlalchemy as sa

from smolforge import config, intent, runs
from smolforge.events import Asked, Continued, Event, PlanProposed, Settings, every, planning_of
from smolforge.seams import DamagedRunError, StoreError, UsageError
from smolforge.store import Store
from smolforge.store.rows import Rows
from smolforge.worker import states
from smolforge.worker.collector import Collector
from smolforge.worker.database import jobs as table
from smolforge.worker.drafting import Drafter
from smolforge.worker.feed import Feed
from smolforge.worker.jobs import Job
from smolforge.worker.status import BUSY, KeyReusedError, Logged, News, StateError, Status, UnknownRunError
from smolforge.worker.wire import Letter, Order, Parcel
from smolforge.worker.worker import DEFAULT_JOBS, Worker

MAX_WAITING = 5000  # jobs
MAX_LETTERS = 200  # for one job


class Dispatcher:
    """One in a process, and one for a home folder. Any thread may call it, but no event loop."""

    def __init__(self, database_url: str | None = None, jobs: int | None = None) -> None:
        url, self._lock = database_url or None, threading.RLock()
        with ExitStack() as stack:
            self._store = stack.enter_context(closing(Store(config.home())))
            self._rows, self._drafter = Rows(self._store), Drafter(self._store, url is not None)
            self._server = _identity(stack, config.home() / "server")
            self._feed = Feed(stack.enter_context(closing(Store(config.home()))), self.status)
            places = jobs if jobs is not None else 0 if url else DEFAULT_JOBS
            watcher = _InPlace(self._feed, lambda: self._collector.ticker.wake())
            self._worker = stack.enter_context(Worker(url, places, watcher=None if url else watcher))
            self._jobs = self._worker.jobs
            stack.callback(self._feed.ticker.close)
            self._collector = Collector(self._server, self._jobs, self._drafter, self._feed, self._lock)
            stack.callback(self._collector.close)
            for part in (self._worker, self._feed.ticker, self._collector.ticker):
                part.start()
            self._stack = stack.pop_all()

    def start(
        self,
        request: str,
        dir: runs.Folder,
        options: Mapping[str, object],
        *,
        key: str | None = None,
        apply: bool = False,
        plan: str | None = None,
        plan_first: bool = False,
    ) -> Status:
        """Queue a new run. The same key with the same arguments gives the same run again."""
        request, root = intent.clean_request(request), str(runs.project(dir))
        key, digest = key and _digest(key), _digest([request, root, dict(options), apply, plan, plan_first])
        if earlier := self._repeated(key, digest):
            return earlier
        self._check_room()
        wish = Order("", root, request, Settings(), apply=apply, plan=plan, plan_first=plan_first)
        draft, created = self._drafter.start(wish, options), time.time()
        with self._lock:
            if earlier := self._repeated(key, digest):
                shutil.rmtree(runs.folder(draft.order.run), ignore_errors=True)
                return earlier
            self._jobs.add(self._server, 1, created, draft, key or None, digest)
        self._feed.touch(draft.order.run)
        return Status(draft.order.run, "queued", request, root, created, started=False)

    def revise(self, run: str, feedback: str, options: Mapping[str, object] | None = None) -> Status:
        return self._go_on(run, intent.clean_request(feedback), options or {})

    def resume(self, run: str, options: Mapping[str, object] | None = None) -> Status:
        """This approves a proposed plan, too."""
        return self._go_on(run, "", options or {})

    def answer(self, run: str, text: str) -> Status:
        """An empty answer leaves the choice to the model."""
        text = intent.clean_request(text) if text.strip() else ""
        with self._lock:
            number = len(self._store.read(run, Asked)) if self.status(run).question else 0
            if not (number and (job := self._latest(run))):
                raise StateError(f"Run {run} is not waiting for an answer.")
            self._jobs.post(job, Letter(text, number))
        return self._changed(run)

    def send(self, run: str, text: str, options: Mapping[str, object] | None = None) -> Status:
        """The model gets it before its next request. If there is none, it is a revision, with these options."""
        text = intent.clean_request(text)
        with self._lock:
            if (job := self._latest(run)) is None or job.closed:
                return self.revise(run, text, options)
            if job.letters >= MAX_LETTERS:
                raise StateError(f"Run {run} has had {MAX_LETTERS} messages in this round. Wait for it to end.")
            self._jobs.post(job, Letter(text))
        return self._changed(run)

    def cancel(self, run: str) -> Status:
        """The run is busy until its worker has stopped it."""
        with self._lock:
            if (job := self._latest(run)) and not job.closed:
                self._jobs.cancel(job)
            elif self.status(run).state == "running":
                raise StateError(f"Run {run} belongs to another smolforge. Stop it there.")
        self._collector.ticker.wake()
        return self._changed(run)

    def status(self, run: str) -> Status:
        latest = self._latest(run)  # first: once it is closed, its events are all there
        job = latest if latest and not (latest.closed and latest.seen != self._rows.last(run)) else None
        if not ((events := self._store.read(run, *states.KINDS)) or job):
            raise _unknown(run)
        created = latest.created if latest else self._rows.after(0, run, 1)[0].time
        return states.status_of(run, created, events, job)

    def statuses(self, dirs: Sequence[runs.Folder] | None = None, limit: int = 100) -> list[Status]:
        """The runs in or below these folders, or all. The newest come first."""
        known = {run: (began, dir) for run, began, dir in self._store.runs()}
        query = sa.select(table.c.run, table.c.created, table.c.dir)
        with self._jobs.database.transaction() as db:
            firsts = db.execute(query.where(table.c.server == self._server, table.c.number == 1))
            known |= {run: (created, dir) for run, created, dir in firsts}
        roots = None if dirs is None else tuple(os.path.join(runs.project(dir), "") for dir in dirs)
        near = [run for run, (_, dir) in known.items() if roots is None or os.path.join(dir, "").startswith(roots)]
        found: list[Status] = []
        for run in sorted(near, key=lambda run: -known[run][0]):
            if len(found) == limit:
                break
            with suppress(UnknownRunError, DamagedRunError):  # it was deleted, or must not hide the others
                found.append(self.status(run))
        return found

    def events(self, run: str | None, after: int = 0, limit: int | None = None) -> list[Logged]:
        """The stored events of one run, or of all."""
        if run is not None and not (_is_id(run) and self._rows.last(run)):
            self.status(run)
        rows = self._rows.after(min(after, 2**63 - 1), run, limit)
        return [Logged(row.log, row.id, row.time, self._store.decode(row.type, row.body)) for row in rows]

    def subscribe(self, listener: Callable[[News], None]) -> Callable[[], None]:
        """The listener is called from one thread for all runs, and must not block. The result unsubscribes it."""
        return self._feed.subscribe(listener)

    def close(self) -> None:
        """Runs in this process stop, and go on when a server next starts."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _go_on(self, run: str, feedback: str, options: Mapping[str, object]) -> Status:
        with self._lock:
            status, job = self.status(run), self._latest(run)
            if status.state in BUSY:
                raise StateError(f"Run {run} is {status.state.replace('_', ' ')}. Wait for it, or cancel it.")
            if status.discarded:
                raise StateError(f"Run {run} was discarded. Start a new run.")
            self._check_room()
            if not job:
                draft = self._drafter.go_on(run, feedback, options)
            elif status.started:
                events = self._store.read(run)
                # A revision is the user's to review, unless it is one of a plan, before any work.
                apply = job.order.apply and (not feedback or isinstance(planning_of(events), PlanProposed))
                draft = self._drafter.go_on(run, _with_unheard(job.order, events, feedback), options, apply=apply)
            else:
                request = intent.clean_request(f"{job.order.request}\n\n{feedback}")
                draft = self._drafter.start(msgspec.structs.replace(job.order, request=request), options)
            if job and job.letters:  # a job that was cut off may have left messages that the model never got
                told = states.delivered(self._store.read(run)[job.order.at :])
                draft = replace(draft, messages=self._jobs.messages(job)[told:])
            self._jobs.add(self._server, job.number + 1 if job else 1, status.created, draft)
        return self._changed(run)

    def _changed(self, run: str) -> Status:
        self._worker.wake()
        self._feed.touch(run)
        return self.status(run)

    def _latest(self, run: str) -> Job | None:
        if not _is_id(run):
            raise _unknown(run)
        return self._jobs.find(table.c.server == self._server, table.c.run == run)

    def _repeated(self, key: str | None, digest: str) -> Status | None:
        if not (job := self._jobs.find(table.c.server == self._server, table.c.key == key) if key else None):
            return None
        if job.digest != digest:
            raise KeyReusedError("This idempotency key was used for another request. Send a new key.")
        return self.status(job.run)

    def _check_room(self) -> None:
        with self._jobs.database.transaction() as db:
            if (db.scalar(sa.select(sa.func.count()).where(~table.c.closed)) or 0) >= MAX_WAITING:
                raise StateError(f"The queue is full, at {MAX_WAITING:,} runs. Wait, cancel some, or add workers.")


class _InPlace:
    """Hears from the jobs that work in this server's own store."""

    def __init__(self, feed: Feed, collect: Callable[[], None]) -> None:
        self._feed, self._collect = feed, collect

    def began(self, run: str) -> None:
        self._feed.mark(run, 0)
        self._feed.touch(run)

    def heard(self, run: str, parcel: Parcel) -> None:
        self._feed.mark(run, parcel.mark, parcel.live)

    def ended(self, run: str) -> None:
        self._feed.mark(run, None)
        self._feed.touch(run)
        self._collect()


def _with_unheard(earlier: Order, events: Sequence[Event], feedback: str) -> str:
    """The feedback, after that of a job which was cancelled or failed before the model got it."""
    is_heard = any(each.feedback == earlier.feedback for each in every(events[earlier.at :], Continued))
    if is_heard or earlier.feedback in ("", feedback):
        return feedback
    return intent.clean_request(f"{earlier.feedback}\n\n{feedback}")


def _identity(stack: ExitStack, folder: Path) -> str:
    """Lock the home folder against a second server, and name it among those that share a database."""
    try:
        folder.mkdir(exist_ok=True)
        if not stack.enter_context(runs.locked(folder, patience=1)):
            raise UsageError(f"Another server uses {folder.parent}. Stop it, or set another SMOLFORGE_HOME.")
        if not (file := folder / "id").exists():
            (folder / "id.tmp").write_text(os.urandom(12).hex())
            (folder / "id.tmp").replace(file)
        return file.read_text()
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {error.strerror}. Set SMOLFORGE_HOME.") from None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _is_id(run: str) -> bool:
    return bool(re.fullmatch("[a-z0-9]{6}", run))


def _unknown(run: str) -> UnknownRunError:
    return UnknownRunError(f"There is no run {run[:40]!r}.")
