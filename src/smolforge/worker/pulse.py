"""Shows that this worker is alive, and takes the jobs back from those that are not."""

import time

import sqlalchemy as sa

from smolforge.worker.database import jobs, workers
from smolforge.worker.jobs import Jobs
from smolforge.worker.ticking import log

BEAT_SECONDS = 0.5
_BLIND_SECONDS = 2.0


def beat(table: Jobs, name: str, lease: float) -> None:
    with table.database.transaction() as db:
        if not db.execute(workers.update().where(workers.c.name == name).values(beats=workers.c.beats + 1)).rowcount:
            db.execute(workers.insert().values(name=name, beats=0, lease=lease))


def sign_off(table: Jobs, name: str | None) -> None:
    """None stands for every worker."""
    with table.database.transaction() as db:
        db.execute(workers.delete() if name is None else workers.delete().where(workers.c.name == name))


class Reaper:
    """It goes by how long it has watched a count of beats stand still, so no two clocks have to agree."""

    def __init__(self, table: Jobs) -> None:
        self._table = table
        self._seen: dict[str, tuple[int, float]] = {}  # each worker's beats, and when they were first seen
        self._looked = 0.0

    def sweep(self) -> None:
        # In this order, since a worker beats before it takes anything.
        unfinished = self._table.briefs(~jobs.c.finished)
        gone = self._table.queue.gone([(job.id, job.epoch) for job in unfinished if not job.worker])
        alive = self._alive()
        for job in unfinished:
            if job.worker and job.worker not in alive:
                if self._table.take_back(job, f"its worker, {job.worker}, stopped answering"):
                    log.warning("Took run %s back from %s, which stopped answering.", job.run, job.worker)
            elif (job.id, job.epoch) in gone and gone[job.id, job.epoch] not in alive:
                self._table.take_back(job, None)

    def _alive(self) -> set[str]:
        with self._table.database.transaction() as db:
            rows = db.execute(sa.select(workers.c.name, workers.c.beats, workers.c.lease)).all()
        now = time.monotonic()
        # While the database was away, or this process asleep, the others may have had no way to beat.
        blind, self._looked = max(0.0, now - self._looked - _BLIND_SECONDS), now
        seen, self._seen, alive = self._seen, {}, set[str]()
        for name, beats, lease in rows:
            since = min(now, seen[name][1] + blind) if name in seen and seen[name][0] == beats else now
            self._seen[name] = beats, since
            if now - since <= lease:
                alive.add(name)
            else:
                with self._table.database.transaction() as db:
                    db.execute(workers.delete().where(workers.c.name == name, workers.c.beats == beats))
        return alive
