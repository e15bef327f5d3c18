"""A strategy is a pure function from what has happened to what happens next."""

from smolforge.strategies.answer import answer, is_question
from smolforge.strategies.free import free
from smolforge.strategies.steps import Finish, Lock, Put, Step, Verify, View

__all__ = ["Finish", "Lock", "Put", "Step", "Verify", "View", "is_question", "next_step"]


def next_step(view: View) -> Step:
    if is_question(view):
        return answer(view)
    match view.settings.strategy:
        case "guided":
            from smolforge.strategies.guided import guided

            return guided(view)
        case "plain":
            from smolforge.strategies.plain import plain

            return plain(view)
    return free(view)
