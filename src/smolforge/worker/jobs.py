"""Every change to a job, each in one transaction. A worker's counts only while the job's epoch is the one it took."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import msgspec
import sqlalchemy as sa

from smolforge.worker.database import Database, jobs, letters, parcels
from smolforge.worker.queue import Queue
from smolforge.worker.wire import Letter, Order, Parcel

MAX_DEATHS = 3


@dataclass(frozen=True)
class Brief:
    """A job without its order, which may be large."""

    id: str
    run: str
    epoch: int  # grows each time that the job is taken from a worker
    worker: str
    deaths: int
    parcels: int  # the number of the latest
    letters: int
    cancelled: bool
    finished: bool  # no worker will touch it again


@dataclass(frozen=True)
class Job(Brief):
    number: int  # among the run's jobs
    created: float  # when the run was
    body: bytes
    seen: int  # the id of the run's latest event when the job was queued, and once it is closed when that was
    digest: str | None  # of the request that came with its idempotency key
    answered: int  # the number of the latest question that has an answer
    error: str
    failed: bool
    closed: bool  # the server has taken in all of it

    @cached_property
    def order(self) -> Order:
        return msgspec.msgpack.decode(self.body, type=Order)


@dataclass(frozen=True)
class Draft:
    order: Order
    seen: int
    parcel: Parcel | None
    asked: int = 0  # questions in the log, none of which this job waits for
    messages: Sequence[str] = ()  # which an earlier job never gave to the model


@dataclass(frozen=True)
class Jobs:
    database: Database
    queue: Queue

    def briefs(self, *where: sa.ColumnElement[bool]) -> list[Brief]:
        """Of jobs that are not closed."""
        query = sa.select(*(jobs.c[field.name] for field in fields(Brief))).where(~jobs.c.closed, *where)
        with self.database.transaction() as db:
            return [Brief(*row) for row in db.execute(query)]

    def find(self, *where: sa.ColumnElement[bool]) -> Job | None:
        """The latest of a run's jobs that fits."""
        query = sa.select(*(jobs.c[field.name] for field in fields(Job))).where(*where)
        with self.database.transaction() as db:
            row = db.execute(query.order_by(jobs.c.number.desc()).limit(1)).first()
        return Job(*row) if row else None

    def parcels(self, job: str, start: int, limit: int | None = None) -> list[bytes]:
        return self._bodies(parcels, job, start, limit)

    def letters(self, job: str, start: int = 0) -> list[bytes]:
        return self._bodies(letters, job, start, None)

    def messages(self, job: Brief) -> list[str]:
        found = (msgspec.msgpack.decode(data, type=Letter) for data in (self.letters(job.id) if job.letters else ()))
        return [letter.text for letter in found if not letter.answers]

    # The server's

    def add(
        self, server: str, number: int, created: float, draft: Draft, key: str | None = None, digest: str | None = None
    ) -> None:
        with self.database.transaction() as db:
            self._add(db, draft, server=server, number=number, created=created, key=key, digest=digest)
        self.queue.wake()

    def post(self, job: Job, letter: Letter) -> None:
        with self.database.transaction() as db:
            _change(db, job, letters=job.letters + 1, answered=letter.answers or job.answered)
            db.execute(letters.insert().values(job=job.id, number=job.letters, body=msgspec.msgpack.encode(letter)))

    def cancel(self, job: Brief) -> None:
        with self.database.transaction() as db:
            _change(db, job, cancelled=True, finished=sa.or_(jobs.c.finished, jobs.c.worker == ""))

    def close(self, server: str, job: Job, seen: int, error: str, failed: bool, then: Draft | None) -> None:
        """This takes the job from a worker that still has it. `then` is queued in the same step."""
        with self.database.transaction() as db:
            ending = {"finished": True, "closed": True, "worker": "", "epoch": jobs.c.epoch + 1}
            _change(db, job, seen=seen, error=_storable(error), failed=failed, **ending)
            db.execute(parcels.delete().where(parcels.c.job == job.id))
            if then:
                self._add(db, then, server=server, number=job.number + 1, created=job.created)
        self.queue.wake()

    # A worker's

    def claim(self, id: str, epoch: int, worker: str) -> Job | None:
        with self.database.transaction() as db:
            db.execute(jobs.update().where(*_at(id, epoch), jobs.c.worker == "").values(worker=worker))
        return self.find(*_at(id, epoch), jobs.c.worker == worker)

    def deliver(self, job: Brief, number: int, parcel: bytes) -> bool:
        """Says whether the job is still this worker's. It may be repeated if the database's answer was lost."""
        with self.database.transaction() as db:
            update = jobs.update().where(*_at(job.id, job.epoch))
            if db.execute(update.where(jobs.c.parcels == number - 1).values(parcels=number)).rowcount:
                db.execute(parcels.insert().values(job=job.id, number=number, body=parcel))
                return True
            return bool(db.execute(update.where(jobs.c.parcels == number).values(parcels=number)).rowcount)

    def finish(self, job: Brief, error: str) -> None:
        with self.database.transaction() as db:
            values = {"finished": True, "error": _storable(error), "failed": bool(error)}
            db.execute(jobs.update().where(*_at(job.id, job.epoch)).values(values))

    def take_back(self, job: Brief, death: str | None) -> bool:
        """Fence off the job's worker, and queue it again unless it is cancelled or has had too many deaths."""
        deaths = job.deaths + (death is not None)
        with self.database.transaction() as db:
            update = jobs.update().where(*_at(job.id, job.epoch), jobs.c.worker == job.worker)
            update = update.values(epoch=job.epoch + 1, worker="", deaths=deaths)
            if (is_cancelled := db.execute(update.returning(jobs.c.cancelled)).scalar()) is None:
                return False
            if is_cancelled:
                _change(db, job, finished=True)
            elif deaths >= MAX_DEATHS:
                error = f"The run was cut off {deaths} times, the last time because {death}. Resume it to try again."
                _change(db, job, finished=True, failed=True, error=_storable(error))
            else:
                self.queue.put(db, job.id, job.epoch + 1)
        self.queue.wake()
        return True

    def _add(self, db: sa.Connection, draft: Draft, **values: object) -> None:
        id, encode = os.urandom(12).hex(), msgspec.msgpack.encode
        row = {"id": id, "run": draft.order.run, "dir": draft.order.dir, "answered": draft.asked, **values}
        db.execute(jobs.insert().values(body=encode(draft.order), seen=draft.seen, letters=len(draft.messages), **row))
        if draft.parcel:
            db.execute(parcels.insert().values(job=id, number=0, body=encode(draft.parcel)))
        for index, text in enumerate(draft.messages):
            db.execute(letters.insert().values(job=id, number=index, body=encode(Letter(text))))
        self.queue.put(db, id, 0)

    def _bodies(self, table: sa.Table, job: str, start: int, limit: int | None) -> list[bytes]:
        query = sa.select(table.c.body).where(table.c.job == job, table.c.number >= start)
        with self.database.transaction() as db:
            return list(db.scalars(query.order_by(table.c.number).limit(limit)))


def _at(id: str, epoch: int) -> tuple[sa.ColumnElement[bool], ...]:
    return jobs.c.id == id, jobs.c.epoch == epoch, ~jobs.c.finished


def _change(db: sa.Connection, job: Brief, **values: Any) -> None:
    db.execute(jobs.update().where(jobs.c.id == job.id).values(values))


def _storable(text: str) -> str:
    return text.replace("\0", "").encode("utf-8", "replace").decode()
