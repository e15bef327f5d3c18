"""All that a route can reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from smolforge.events import Settings, settings_of
from smolforge.previews import Previews
from smolforge.web.access import Access
from smolforge.web.ledger import Ledger
from smolforge.web.policy import Policy
from smolforge.web.refusals import not_found
from smolforge.web.schemas import Options
from smolforge.web.streams import Hub
from smolforge.worker import BUSY, Dispatcher, StateError, Status, UnknownRunError


@dataclass(frozen=True)
class Site:
    access: Access
    policy: Policy
    dispatcher: Dispatcher
    hub: Hub
    ledger: Ledger
    previews: Previews
    apply: bool  # the defaults of a new run that are no settings
    plan_first: bool

    def status(self, run: str) -> Status:
        """A run in another project looks like one that does not exist."""
        try:
            if self.policy.covers((status := self.dispatcher.status(run)).dir):
                return status
        except UnknownRunError:
            pass
        raise not_found(f"There is no run {run[:40]!r} in this server's projects. GET /api/runs lists them.")

    def check_sandbox(self, run: Status) -> None:
        """For whatever runs commands in this run's sandbox."""
        self.policy.check_sandbox(run.dir, self._settings(run).sandbox)

    def going_on(self, run: Status, options: Options) -> dict[str, object]:
        """The options for this run's next round."""
        before = self._settings(run)
        allowed = self.policy.for_going_on(options, before)
        if "sandbox" not in allowed:
            self.policy.check_sandbox(run.dir, before.sandbox)
        return allowed

    @contextmanager
    def deciding(self, run: str) -> Iterator[Status]:
        """A run whose work has stopped, and that no other request changes meanwhile."""
        with self.ledger.turn(f"run {run}"):
            yield stopped(self.status(run))

    def _settings(self, run: Status) -> Settings:
        return settings_of([each.event for each in self.dispatcher.events(run.run)]) if run.started else Settings()


def started(run: Status) -> Status:
    if not run.started:
        raise StateError(f"Run {run.run} has not started, so it has no work. {run.error}".strip())
    return run


def stopped(run: Status) -> Status:
    if run.state in BUSY:
        raise StateError(f"Run {run.run} is {run.state.replace('_', ' ')}. Wait for it, or cancel it.")
    return started(run)
