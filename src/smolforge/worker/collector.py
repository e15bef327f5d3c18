"""Takes what workers did into the server's store, and closes each job once it is all there."""

import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from smolforge import api, runs
from smolforge.events import Applied, Continued, RunEnded, Snapshot, last
from smolforge.seams import SmolforgeError, StoreError
from smolforge.store import Store
from smolforge.store.rows import Receipt, Rows
from smolforge.worker import parcels
from smolforge.worker.database import DatabaseError, jobs
from smolforge.worker.drafting import Drafter
from smolforge.worker.feed import Feed
from smolforge.worker.jobs import Brief, Draft, Job, Jobs
from smolforge.worker.states import delivered
from smolforge.worker.ticking import Ticker
from smolforge.worker.vetting import vetted
from smolforge.worker.wire import Parcel
from smolforge.workspace import Workspace

_BUSY_SECONDS, _IDLE_SECONDS = 0.05, 0.25  # between looks at the database
_AT_ONCE = 50  # parcels of one job, before the others have their turn


@dataclass
class _Account:
    job: Job
    receipt: Receipt
    worker: str = ""
    hold: ExitStack = field(default_factory=ExitStack)
    is_held: bool = False


class Collector:
    """Whoever changes a job of this server's holds `lock`."""

    def __init__(self, server: str, table: Jobs, drafter: Drafter, feed: Feed, lock: threading.RLock) -> None:
        self._server, self._table, self._drafter, self._feed, self._lock = server, table, drafter, feed, lock
        self._store: Store = drafter.store
        self._accounts: dict[str, _Account] = {}
        self.ticker = Ticker("collector", _IDLE_SECONDS, self._collect)

    def close(self) -> None:
        self.ticker.close()
        for id in list(self._accounts):
            self._drop(id)

    def _collect(self) -> None:
        is_active = sa.or_(jobs.c.worker != "", jobs.c.finished)
        briefs = {job.id: job for job in self._table.briefs(jobs.c.server == self._server, is_active)}
        for id in self._accounts.keys() - briefs.keys():  # it is back in the queue
            self._drop(id)
        self.ticker.seconds = _BUSY_SECONDS if briefs and self._drafter.is_shared else _IDLE_SECONDS
        troubles = []
        for brief in briefs.values():
            try:
                self._follow(brief)
            except Exception as error:  # which must not hold up the other jobs
                troubles.append(error)
        if troubles:
            raise troubles[0]

    def _follow(self, brief: Brief) -> None:
        if brief.id not in self._accounts and (job := self._table.find(jobs.c.id == brief.id)):
            receipt = Rows(self._store).receipt(job.run, job.id) or Receipt(job.id, 0, job.seen)
            self._accounts[job.id] = _Account(job, receipt)
        account = self._accounts[brief.id]
        if account.worker != brief.worker:
            account.worker = brief.worker
            self._feed.touch(brief.run)
        try:
            if account.receipt.number < brief.parcels:
                self._take_in(account)
        except _Refusal as refusal:
            self._close(account, f"What the worker sent back was refused. {refusal}")
            return
        if brief.finished and account.receipt.number >= brief.parcels:
            self._close(account, "")

    def _take_in(self, account: _Account) -> None:
        order, start = account.job.order, account.receipt.number + 1
        bodies = self._table.parcels(account.job.id, start, _AT_ONCE)
        if not runs.folder(order.run).is_dir():
            raise _Refusal("The run's files on the server are gone. Start a new run.")
        if not account.is_held:  # as any process does that works on a run
            account.hold.close()
            account.is_held = account.hold.enter_context(runs.locked(runs.folder(order.run), patience=0))
        try:
            with closing(Workspace.open(runs.folder(order.run))) as workspace:
                for number, body in enumerate(bodies if account.is_held else (), start):
                    self._unpack(account, workspace, msgspec.msgpack.decode(body, type=Parcel), number)
        except StoreError:  # the server's own trouble, which may pass
            raise
        except (SmolforgeError, msgspec.DecodeError) as error:
            raise _Refusal(str(error)) from None

    def _unpack(self, account: _Account, workspace: Workspace, parcel: Parcel, number: int) -> None:
        order, before = account.job.order, account.receipt
        if parcel.rows:
            events = vetted(self._store, parcel.rows, order, workspace.base, is_started=bool(before.id))
            workspace.unpack(parcel.pack, parcels.trees_in(events, parcel.ahead))
            account.receipt = parcels.take_in(self._store, order.dir, order.run, parcel, before, number)
        else:
            account.receipt = Receipt(before.job, number, before.id)
        self._feed.mark(order.run, account.receipt.id, parcel.live)

    def _close(self, account: _Account, refusal: str) -> None:
        account.hold.close()
        account.is_held = False
        with self._lock:
            job = self._table.find(jobs.c.id == account.job.id) or account.job
            error, failed = refusal or job.error, bool(refusal) or job.failed
            try:
                if not refusal:
                    self._keep_last_state(job)
                then = None if failed or job.cancelled else self._conclude(job)
            except DatabaseError:
                raise
            except SmolforgeError as trouble:
                then, error = None, str(trouble)
            self._table.close(self._server, job, Rows(self._store).last(job.run), error, failed, then)
        self._drop(job.id)

    def _keep_last_state(self, job: Job) -> None:
        """A job that ends with its worker leaves calls in the log whose effect no snapshot has yet."""
        if job.parcels and not last(events := self._store.read(job.run), RunEnded, after=(Continued,)):
            sent = (msgspec.msgpack.decode(body, type=Parcel) for body in self._table.parcels(job.id, 1))
            if tree := parcels.ahead([parcel for parcel in sent if parcel.rows], events):
                self._store.append(job.run, Snapshot(tree))

    def _conclude(self, job: Job) -> Draft | None:
        """Messages that came too late for the model become a revision. Without any, the change may be applied."""
        events = self._store.read(job.run)
        if (ended := last(events, RunEnded, after=(Continued,))) is None or ended.stopped in ("cancelled", "provider"):
            return None
        if late := self._table.messages(job)[delivered(events[job.order.at :]) :]:
            return self._drafter.go_on(job.run, "\n\n".join(late), {}, apply=job.order.apply)
        is_due = (
            job.order.apply and ended.judgement.verdict == "passed" and not last(events, Applied, after=(RunEnded,))
        )
        if is_due and not api.load(job.run).apply():  # a server was killed between writing the files and recording that
            self._store.append(job.run, Applied(ended.tree))
        return None

    def _drop(self, id: str) -> None:
        account = self._accounts.pop(id)
        account.hold.close()
        if self._drafter.is_shared:
            self._feed.mark(account.job.run, None)
        self._feed.touch(account.job.run)


class _Refusal(Exception):
    """Taking this in would fail again, so the job ends."""
