"""Turns what the user asks for into a job, and refuses at once what can be seen to be wrong."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from smolforge import config, plans, runs, session
from smolforge.events import Asked, Event, Notice, Settings, every, start_of
from smolforge.models import check_model
from smolforge.sandboxes import require
from smolforge.seams import UsageError
from smolforge.store import Store
from smolforge.store.plans import Plans
from smolforge.store.rows import Rows
from smolforge.worker import parcels
from smolforge.worker.jobs import Draft
from smolforge.worker.wire import Order, Parcel
from smolforge.workspace.intake import refuse_unfit


@dataclass(frozen=True)
class Drafter:
    store: Store
    is_shared: bool  # the job goes to a worker with another disk, and with keys of its own

    def start(self, wish: Order, options: Mapping[str, object]) -> Draft:
        """The first job of a run, which gets an id unless it has one. `options` replace the wish's settings."""
        root, said = Path(wish.dir), list[Event]()
        session.check_planning(wish.plan, wish.plan_first)
        refuse_unfit(root)
        if wish.run:
            settings = config.override(wish.settings, options, "")
        else:
            settings = config.for_project(root, options, said.append)
        settings = settings if self.is_shared else session.with_defaults(settings, said.append)
        self._check(settings)
        if wish.plan:
            Plans(self.store, wish.dir).get(wish.plan)
        order = replace(wish, run=wish.run or runs.new_id(), settings=settings, notices=wish.notices + _texts(said))
        return Draft(order, 0, self._copy(order) if self.is_shared else None)

    def go_on(self, run: str, feedback: str, options: Mapping[str, object], *, apply: bool = False) -> Draft:
        said: list[Event] = []
        with runs.opened(run, runs.ignore) as opened:
            events = runs.kept(opened)
            settings = session.settings_after(events, opened.workspace.root, options, said.append)
            self._check(settings)
            start = start_of(events)
            order = Order(run, start.dir, start.request, settings, len(events), feedback, apply, notices=_texts(said))
            parcel = parcels.first(self.store, opened.workspace, run) if self.is_shared else None
            return Draft(order, Rows(self.store).last(run), parcel, len(every(events, Asked)))

    def _check(self, settings: Settings) -> None:
        if settings.base_url or not self.is_shared:
            check_model(settings.model, settings.base_url)
        if settings.writer_base_url:  # it must hold no password, since it goes into the database
            check_model(settings.writer_model, settings.writer_base_url)
        if not self.is_shared:
            require(settings.sandbox)
        elif flag := "--tool" if settings.tool else "--include" if settings.include else "":
            raise UsageError(f"{flag} names files that a worker does not get. Drop it, or serve without workers.")

    def _copy(self, order: Order) -> Parcel:
        shutil.rmtree(folder := runs.folder(order.run), ignore_errors=True)  # what an earlier try at starting left
        try:
            if order.plan:
                plans.adopt(self.store, order.dir, order.plan, order.run)
            with closing(session.copy(Path(order.dir), folder, order.settings)) as workspace:
                workspace.discard_copy()
                return parcels.first(self.store, workspace, order.run)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def _texts(events: Sequence[Event]) -> tuple[str, ...]:
    return tuple(notice.text for notice in every(events, Notice))
