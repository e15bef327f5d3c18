"""A project's plans, beside the log. Every change reads and writes in one transaction, so none is lost."""

import sqlite3
from collections.abc import Callable, Collection
from itertools import count

import msgspec
from msgspec.structs import replace

from smolforge.events import Plan, Record
from smolforge.planning.rules import PlanError, checked_name, earned, numbered, terms, valid
from smolforge.store import Store

_SCHEMA = """
CREATE TABLE IF NOT EXISTS plans (
    project BLOB NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (project, name)
)
"""
_UPSERT = "INSERT INTO plans VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET body = excluded.body"


class Kept(Record, frozen=True):
    """A plan as it is stored. Add fields with defaults, and rename nothing."""

    plan: Plan
    issued: int = 0  # the highest step number so far; a removed step's is not handed out again
    unapproved: tuple[str, ...] = ()  # steps that a model added, and that the user has neither changed nor adopted
    rewritten: tuple[str, ...] = ()  # likewise, steps of the user's whose check a model has replaced
    carrier: str = ""  # the run that last adopted it
    draft: str = ""  # the key of the drafting that may still replace it

    def with_plan(self, plan: Plan, *, proven: Collection[str] = (), by_model: bool = False) -> "Kept":
        """Raises PlanError unless the plan may become this one."""
        plan, issued = numbered(plan, self.issued)
        plan, old = earned(self.plan, valid(plan), proven), {step.id: step for step in self.plan.steps}
        if by_model:
            unapproved = [s.id for s in plan.steps if s.id in self.unapproved or s.id not in old]
            theirs = (s for s in plan.steps if s.id not in unapproved)
            rewritten = [s.id for s in theirs if s.id in self.rewritten or old[s.id].check not in ("", s.check)]
        else:
            same = [s.id for s in plan.steps if s.id in old and terms(s) == terms(old[s.id])]
            unapproved, rewritten = ([id for id in same if id in ids] for ids in (self.unapproved, self.rewritten))
        return replace(self, plan=plan, issued=issued, unapproved=tuple(unapproved), rewritten=tuple(rewritten))


class Plans(msgspec.Struct, frozen=True):
    store: Store
    project: str

    def all(self) -> list[Kept]:
        """Oldest first."""
        with self.store.transaction(write=False) as db:
            return self._read(db)

    def bodies(self) -> dict[str, str]:
        """Each plan as JSON, for `exchange`."""
        return {kept.plan.name: msgspec.json.encode(kept).decode() for kept in self.all()}

    def find(self, name: str) -> Kept | None:
        with self.store.transaction(write=False) as db:
            return next(iter(self._read(db, name)), None)

    def get(self, name: str) -> Kept:
        with self.store.transaction(write=False) as db:
            return self._one(db, name)

    def create(self, plan: Plan, *, by_model: bool = False) -> Plan:
        kept = Kept(Plan(plan.name)).with_plan(plan, by_model=by_model)
        with self.store.transaction() as db:
            if self._read(db, plan.name):
                raise PlanError(f"There is already a plan {plan.name}. Change it, or choose another name.")
            return self._write(db, kept).plan

    def draft(self, key: str, plan: Plan) -> Plan:
        """Replace the draft with this key, or else store a first one under a name that is free."""
        with self.store.transaction() as db:
            known = {kept.plan.name: kept.draft for kept in self._read(db)}
            names = (f"{plan.name[:56]}-{number}" if number > 1 else plan.name for number in count(1))
            name = next((n for n in known if known[n] == key), None) or next(n for n in names if n not in known)
            return self._write(db, Kept(Plan(name), draft=key).with_plan(replace(plan, name=name), by_model=True)).plan

    def change(self, name: str, edit: Callable[[Plan], Plan]) -> Plan:
        return self.update(name, lambda kept: kept.with_plan(edit(kept.plan))).plan

    def update(self, name: str, edit: Callable[[Kept], Kept]) -> Kept:
        """`edit` runs while every other writer waits, so it must be quick and must not use the store."""
        with self.store.transaction() as db:
            return self._write(db, edit(self._one(db, name)))

    def remove(self, name: str, *, if_still: Plan | None = None) -> Plan | None:
        """The plan, if it was removed."""
        with self.store.transaction() as db:
            plan = self._one(db, name).plan
            if if_still not in (None, plan):
                return None
            db.execute("DELETE FROM plans WHERE project = ? AND name = ?", (self._key, name))
            return plan

    @property
    def _key(self) -> bytes:
        return self.project.encode("utf-8", "surrogateescape")

    def _one(self, db: sqlite3.Connection, name: str) -> Kept:
        if found := self._read(db, name):
            return found[0]
        names = ", ".join(kept.plan.name for kept in self._read(db)[-20:])
        hint = f"Its plans are: {names}." if names else f"Make one with: smolforge plan new {name}"
        raise PlanError(f"There is no plan {name} in {self.project}. {hint}")

    def _read(self, db: sqlite3.Connection, name: str | None = None) -> list[Kept]:
        only, values = ("", ()) if name is None else ("AND name = ?", (checked_name(name),))
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'plans'").fetchone():
            return []
        rows = db.execute(f"SELECT body FROM plans WHERE project = ? {only} ORDER BY rowid", (self._key, *values))
        return [msgspec.json.decode(body, type=Kept) for (body,) in rows]

    def _write(self, db: sqlite3.Connection, kept: Kept) -> Kept:
        db.execute(_SCHEMA)
        db.execute(_UPSERT, (self._key, kept.plan.name, msgspec.json.encode(kept).decode()))
        return kept


def exchange(db: sqlite3.Connection, project: str, name: str, old: str | None, new: str | None) -> None:
    """Repeat a change that was made to a copy of the plans. None is no plan. Raises PlanError."""
    key = (project.encode("utf-8", "surrogateescape"), checked_name(name))
    db.execute(_SCHEMA)
    (now,) = db.execute("SELECT body FROM plans WHERE project = ? AND name = ?", key).fetchone() or (None,)
    found, expected, wanted = (body and msgspec.json.decode(body, type=Kept) for body in (now, old, new))
    if found not in (expected, wanted):
        raise PlanError(f"The plan {name} was changed here while the run was with a worker. Resume the run to go on.")
    if not wanted:
        db.execute("DELETE FROM plans WHERE project = ? AND name = ?", key)
    elif valid(wanted.plan).name == name:
        db.execute(_UPSERT, (*key, new))
    else:
        raise PlanError(f"The plan {name} came under another plan's name.")
