"""The durable queue behind `serve`, and the workers that take runs from it."""

from smolforge.worker.dispatcher import Dispatcher
from smolforge.worker.status import BUSY, KeyReusedError, Live, Logged, News, State, StateError, Status, UnknownRunError

__all__ = ["BUSY", "Dispatcher", "KeyReusedError", "Live", "Logged", "News", "State", "StateError", "Status", "UnknownRunError"]
