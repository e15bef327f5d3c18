"""The durable queue behind `serve`, and the workers that take runs from it."""

from typing import TYPE_CHECKING

from smolforge.worker.status import BUSY, KeyReusedError, Live, Logged, News, State, StateError, Status, UnknownRunError

__all__ = [
    "BUSY",
    "Dispatcher",
    "KeyReusedError",
    "Live",
    "Logged",
    "News",
    "State",
    "StateError",
    "Status",
    "UnknownRunError",
]

if TYPE_CHECKING:
    from smolforge.worker.dispatcher import Dispatcher
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, so that a job's process does not pay for the database's libraries."""
        if name != "Dispatcher":
            raise AttributeError(f"module 'smolforge.worker' has no attribute {name!r}")
        from smolforge.worker.dispatcher import Dispatcher

        return Dispatcher
