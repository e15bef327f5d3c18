"""Lets a function of the whole log read only the new events, so that a long run stays quick."""

import threading
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec, TypeVar

Item = TypeVar("Item")
State = TypeVar("State")
P = ParamSpec("P")


def fold(
    start: State,
) -> Callable[
    [Callable[Concatenate[State, Sequence[Item], P], State]], Callable[Concatenate[Sequence[Item], P], State]
]:
    """Turns `step(state, items)` into `function(items)`, which equals `step(start, items)`.

    Where the items begin with those of the last call, it goes on from that call's result. So a step must give the
    same result however the items are divided, and nobody may alter a state. Further arguments are passed on.
    """

    def folded(
        step: Callable[Concatenate[State, Sequence[Item], P], State],
    ) -> Callable[Concatenate[Sequence[Item], P], State]:
        memory = threading.local()  # attempts run side by side, each on a log of its own

        def function(items: Sequence[Item], /, *args: P.args, **kwargs: P.kwargs) -> State:
            seen, given, state = getattr(memory, "last", ((), None, start))
            if given != (args, kwargs) or seen != (items if len(items) == len(seen) else items[: len(seen)]):
                seen, state = (), start
            if len(items) > len(seen):
                items = items[:]  # another thread may be adding to them
                state = step(state, items[len(seen) :], *args, **kwargs)
                memory.last = items, (args, kwargs), state
            return state

        return function

    return folded
