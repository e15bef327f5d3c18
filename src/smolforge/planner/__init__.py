"""Steers a run while a plan does. All follows from the log and the store, and the store is written first."""

from dataclasses import dataclass

from smolforge.events import PlanAdopted, PlanAsked, planning_of
from smolforge.planner.carrying import Carrier
from smolforge.planner.drafting import Drafter
from smolforge.referee import Referee
from smolforge.store import Store
from smolforge.store.plans import Plans
from smolforge.strategies import Finish, Step


@dataclass(frozen=True)
class Planner:
    referee: Referee
    store: Store

    def next(self) -> Step | None:
        """What to do now, or None if the log has moved on and the question is to be asked again."""
        match planning_of(self.referee.log.events):
            case PlanAsked():
                return Drafter(self.referee, self._plans).next()
            case PlanAdopted(name):
                return Carrier(self.referee, self._plans, name).next()
        return Finish()

    def tidy(self) -> None:
        """Take back what was changed during a draft that is cut short."""
        if isinstance(planning_of(self.referee.log.events), PlanAsked):
            Drafter(self.referee, self._plans).restore()

    @property
    def _plans(self) -> Plans:
        return Plans(self.store, self.referee.view.project)
