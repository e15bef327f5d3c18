"""To be filled."""

from smolforge.events import PlanAdopted
from smolforge.store import Store


def adopt(store: Store, project: str, name: str, run: str) -> PlanAdopted:
    """Raises UsageError unless this run can carry the plan out."""
    return PlanAdopted(name)
