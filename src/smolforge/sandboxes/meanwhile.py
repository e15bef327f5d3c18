"""Puts the time to use in which a guest boots. A thread gains nothing, as it competes with the launch for the GIL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_WORK: ContextVar[Callable[[], object] | None] = ContextVar("work", default=None)


@contextmanager
def during_launch(work: Callable[[], object]) -> Iterator[None]:
    """Each sandbox that is opened within this block calls `work` before it waits for its guest."""
    token = _WORK.set(work)
    try:
        yield
    finally:
        _WORK.reset(token)


def pass_the_time() -> None:
    if work := _WORK.get():
        work()
