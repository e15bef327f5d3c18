"""What a tool may use, and how it is offered."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Literal

from msgspec import Struct

from smolforge.events import Settings, settings_of
from smolforge.seams import Log, Tool
from smolforge.services import Services
from smolforge.workshop import Workshop


class Bench(Struct, frozen=True):
    workshop: Workshop
    log: Log
    services: Services
    deadline: Callable[[], float]  # on time.monotonic()
    cleanup: ExitStack  # closed when the run, or the conversation, is put down

    @property
    def settings(self) -> Settings:
        return settings_of(self.log.events)

    def time_for(self, most: float) -> float:
        """How long one action may take: `most` seconds, or what is left of the run."""
        return min(most, max(self.deadline() - time.monotonic(), 0.1))


class Offer(Struct, frozen=True):
    """A tool, and where the model finds it: in every prompt, on the shelf, or only in stages that name it."""

    tool: Tool
    place: Literal["prompt", "shelf", "stage"] = "shelf"
