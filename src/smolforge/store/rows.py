"""The log as numbered rows, for whoever follows it or copies it to another store."""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from smolforge.events import Record
from smolforge.seams import UsageError
from smolforge.store import Store, has_table
from smolforge.store.plans import exchange

_RECEIPTS = "CREATE TABLE IF NOT EXISTS receipts (run TEXT PRIMARY KEY, job TEXT NOT NULL, number INTEGER, id INTEGER)"


class Row(Record, frozen=True, array_like=True):
    id: int
    log: str  # RUN, or RUN/N for an attempt
    time: float
    type: str
    body: str


class Receipt(Record, frozen=True):
    """How much of a job's work a store has taken in."""

    job: str
    number: int  # of the latest parcel
    id: int  # of the run's latest event


@dataclass(frozen=True)
class Rows:
    store: Store

    def after(self, id: int, run: str | None = None, limit: int | None = None) -> list[Row]:
        """The events of one run, or of all, without those of attempts."""
        which = "run = :run" if run else "instr(run, '/') = 0"
        query = f"SELECT id, run, time, type, body FROM events WHERE id > :id AND {which} ORDER BY id LIMIT :limit"
        with self.store.transaction(write=False) as db:
            values = {"id": id, "run": run, "limit": -1 if limit is None else limit}
            return [Row(*row) for row in db.execute(query, values)]

    def family(self, run: str, after: int = 0, until: int = 2**63 - 1) -> list[Row]:
        """The events of a run and of its attempts."""
        query = """
            SELECT id, run, time, type, body FROM events WHERE id > :after AND id <= :until
            AND (run = :run OR (run > :run || '/' AND run < :run || '0')) ORDER BY id
        """
        with self.store.transaction(write=False) as db:
            return [Row(*row) for row in db.execute(query, {"run": run, "after": after, "until": until})]

    def last(self, run: str | None = None) -> int:
        """The id of the latest event of one run, or of any log; 0 if there is none."""
        with self.store.transaction(write=False) as db:
            return _last(db, run)

    def receipt(self, run: str, job: str) -> Receipt | None:
        query = "SELECT job, number, id FROM receipts WHERE run = ? AND job = ?"
        with self.store.transaction(write=False) as db:
            row = db.execute(query, (run, job)).fetchone() if has_table(db, "receipts") else None
        return Receipt(*row) if row else None

    def take_in(
        self,
        run: str,
        rows: Sequence[Row],
        project: str,
        plans: Mapping[str, tuple[str | None, str | None]],
        before: Receipt,
        number: int,
    ) -> Receipt:
        """Store the events, the changes to plans and the receipt, or nothing, so that none is ever stored twice."""
        with self.store.transaction() as db:
            if _last(db, run) != before.id:
                raise UsageError(f"Run {run} was changed here while it was with a worker. Resume it to go on.")
            for name, (old, new) in plans.items():
                exchange(db, project, name, old, new)
            values = [(row.log, row.time, row.type, row.body) for row in rows]
            db.executemany("INSERT INTO events (run, time, type, body) VALUES (?, ?, ?, ?)", values)
            db.execute(_RECEIPTS)
            receipt = Receipt(before.job, number, _last(db, run))
            db.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", (run, receipt.job, number, receipt.id))
        return receipt


def _last(db: sqlite3.Connection, run: str | None) -> int:
    where, values = ("WHERE run = ?", (run,)) if run else ("", ())
    return int(db.execute(f"SELECT max(id) FROM events {where}", values).fetchone()[0] or 0)
