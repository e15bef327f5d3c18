"""A strategy is a pure function from what has happened to what happens next."""

from collections.abc import Callable

from smolforge.strategies.answer import answer, is_question
from smolforge.strategies.free import free
from smolforge.strategies.guided import guided
from smolforge.strategies.plain import plain
from smolforge.strategies.steps import Finish, Lock, Put, Step, Verify, View

__all__ = ["Finish", "Lock", "Put", "Step", "Verify", "View", "is_question", "next_step"]

_STRATEGIES: dict[str, Callable[[View], Step]] = {"free": free, "guided": guided, "plain": plain}


def next_step(view: View) -> Step:
    return (answer if is_question(view) else _STRATEGIES[view.settings.strategy or "free"])(view)
