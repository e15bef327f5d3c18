"""To be filled."""

from dataclasses import dataclass

from smolforge.referee import Referee
from smolforge.store import Store
from smolforge.strategies import Finish, Step


@dataclass(frozen=True)
class Planner:
    referee: Referee
    store: Store

    def next(self) -> Step | None:
        return Finish()
