"""Takes jobs from the queue, and sees each through a process of its own."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import msgspec

from smolforge import config, runs
from smolforge.seams import SmolforgeError, UsageError
from smolforge.worker import pulse
from smolforge.worker.database import Database, DatabaseError, jobs
from smolforge.worker.jobs import Job, Jobs
from smolforge.worker.process import GRACE_SECONDS, Process
from smolforge.worker.queue import Queue
from smolforge.worker.ticking import Ticker, log
from smolforge.worker.wire import Charge, Parcel

DEFAULT_JOBS, MAX_JOBS = 4, 256
DEFAULT_LEASE = 15.0  # seconds

T = TypeVar("T")


class Watcher(Protocol):
    """The server, where its jobs work in its own store."""

    def began(self, run: str) -> None: ...

    def heard(self, run: str, parcel: Parcel) -> None: ...

    def ended(self, run: str) -> None: ...


@dataclass
class _Task:
    job: Job
    process: Process
    letters: int = 0  # that it has been sent


class Worker:
    """With no places it only queues jobs and watches other workers, as a server with a pool does."""

    def __init__(
        self, url: str | None, places: int, *, lease: float = DEFAULT_LEASE, watcher: Watcher | None = None
    ) -> None:
        if not (url is None) <= places <= MAX_JOBS:
            raise UsageError(f"--jobs must be from 1 to {MAX_JOBS}, or 0 for a server with --database-url.")
        self.name = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self._places, self._lease, self._watcher = places, lease, watcher
        self._threads: set[threading.Thread] = set()
        self._tasks: dict[tuple[str, int], _Task] = {}
        self._changed, self._ready, self._stopping = threading.Condition(), threading.Event(), threading.Event()
        self._minder, self._tickers = Ticker("minder", 0.1, self._mind), list[Ticker]()
        with ExitStack() as stack:
            stack.callback((database := Database(url, config.home())).close)
            stack.callback((queue := Queue(database, self.name, self._take if places else None)).close)
            self.jobs = Jobs(database, queue)
            stack.callback(self._stop)
            self._stack = stack.pop_all()

    def start(self) -> None:
        if not self.jobs.database.is_shared:  # the file has one server, so whoever worked for it before is dead
            pulse.sign_off(self.jobs, None)
        self._tickers.append(Ticker("reaper", 1.0, pulse.Reaper(self.jobs).sweep))
        if self._places:
            self._beat()
            self._tickers += [Ticker("pulse", pulse.BEAT_SECONDS, self._beat), self._minder]
        for ticker in self._tickers:
            ticker.start()
        self._ready.set()

    def wake(self) -> None:
        """Look for letters and cancelled jobs now."""
        self._minder.wake()

    def close(self) -> None:
        """Its jobs go back to the queue, and are not held to have killed it."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _stop(self) -> None:
        self.jobs.queue.stop()  # first, or it would take what it gives back
        with self._changed:
            self._stopping.set()
            self._ready.set()
            self._changed.notify_all()
            threads = list(self._threads)
            for task in self._tasks.values():
                task.process.kill()
        for thread in threads:
            thread.join()
        for ticker in self._tickers:
            ticker.close()
        with suppress(DatabaseError):
            pulse.sign_off(self.jobs, self.name)

    def _beat(self) -> None:
        pulse.beat(self.jobs, self.name, self._lease)

    def _take(self, id: str, epoch: int) -> None:
        """Returns once there is room for another job."""
        self._ready.wait()
        with self._changed:
            if self._stopping.is_set():
                return
            self._threads.add(thread := threading.Thread(target=self._carry, args=(id, epoch), daemon=True))
            thread.start()
            # Until the claim is made, DBOS is the only record of who has the job.
            self._changed.wait_for(lambda: (id, epoch) in self._tasks or thread not in self._threads)
            self._changed.wait_for(lambda: len(self._threads) < self._places or self._stopping.is_set())
        threading.Timer(0.03, self.jobs.queue.wake).start()  # DBOS counts this one until it has recorded its end

    def _carry(self, id: str, epoch: int) -> None:
        try:
            with suppress(DatabaseError):  # only while stopping; the job is then taken back by another
                if job := self._insist(lambda: self.jobs.claim(id, epoch, self.name)):
                    self._see_through(job)
        finally:
            with self._changed:
                self._threads.discard(threading.current_thread())
                self._changed.notify_all()

    def _see_through(self, job: Job) -> None:
        log.info("Run %s: started.", job.run)
        with ExitStack() as stack:
            if self._watcher:
                self._watcher.began(job.run)
                stack.callback(self._watcher.ended, job.run)
            try:
                outcome, death = self._run(job)
            except DatabaseError:
                raise
            except Exception as error:
                log.warning("Run %s: %s", job.run, error, exc_info=not isinstance(error, SmolforgeError | OSError))
                outcome, death = None, f"its worker failed ({type(error).__name__}: {error})"
            if outcome is not None:
                self._insist(lambda: self.jobs.finish(job, outcome))
                log.info("Run %s: %s", job.run, outcome or "ended.")
            elif self._insist(lambda: self.jobs.take_back(job, None if self._stopping.is_set() else death)):
                log.info("Run %s: given back, because %s.", job.run, "of a stop" if self._stopping.is_set() else death)
            else:
                log.info("Run %s: dropped, because it is no longer this worker's.", job.run)

    def _run(self, job: Job) -> tuple[str | None, str]:
        """What the process reported, if it came to that, and how it ended."""
        with ExitStack() as stack:
            state = "" if self._watcher else stack.enter_context(runs.scratch("job-"))
            earlier = self._insist(lambda: self.jobs.parcels(job.id, 0)) if state else []
            process, outcome = Process(Charge(job.order, state, len(earlier)), earlier), None
            earlier.clear()
            try:
                with self._changed:
                    self._tasks[job.id, job.epoch] = _Task(job, process)
                    self._changed.notify_all()
                self.wake()
                if not self._stopping.is_set():
                    outcome = self._relay(job, process)
            finally:
                death = process.close(1 if outcome is None else GRACE_SECONDS)
                with self._changed:
                    del self._tasks[job.id, job.epoch]
        return outcome, death

    def _relay(self, job: Job, process: Process) -> str | None:
        for number, data in enumerate(process.output(), job.parcels + 1):
            parcel = msgspec.msgpack.decode(data, type=Parcel)
            if parcel.outcome is not None:
                return parcel.outcome
            if self._watcher:
                self._watcher.heard(job.run, parcel)
            elif not self._insist(lambda: self.jobs.deliver(job, number, data)):  # noqa: B023
                process.kill()
                break
        return None

    def _mind(self) -> None:
        with self._changed:
            tasks = list(self._tasks.values())
        held = {(job.id, job.epoch): job for job in self.jobs.briefs(jobs.c.worker == self.name)} if tasks else {}
        for task in tasks:
            if (now := held.get((task.job.id, task.job.epoch))) is None:
                task.process.kill()
            elif now.cancelled:
                task.process.cancel()
            elif now.letters > task.letters:
                task.process.send(letters := self.jobs.letters(now.id, task.letters))
                task.letters += len(letters)

    def _insist(self, action: Callable[[], T]) -> T:
        while True:
            try:
                return action()
            except DatabaseError:
                if self._stopping.wait(0.5):
                    raise
