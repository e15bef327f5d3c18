"""To be filled."""

from dataclasses import dataclass

from smolforge.events import Memory
from smolforge.store import Store


@dataclass(frozen=True)
class Memories:
    store: Store
    project: str

    def relevant(self, request: str) -> list[Memory]:
        return []
