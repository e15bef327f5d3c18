"""To be filled."""

from smolforge.strategies.steps import Finish, Step, View


def is_question(view: View) -> bool:
    return view.mode == "question"


def answer(view: View) -> Step:
    return Finish()
