"""The tool by which the model asks the user."""

import time

from smolforge.events import Answered, Asked, every, round_of
from smolforge.seams import Ask, Log, ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MAX_QUESTIONS = 5  # for one request
MAX_LENGTH = 1000  # characters
MAX_OPTIONS = 9

_CHOOSE = 'Choose the likeliest meaning, and state it in your summary on a line starting "Assumption:".'


def offers(bench: Bench) -> list[Offer]:
    def ask(question: str, options: tuple[str, ...] = ()) -> str:
        """Ask the user one short question, when the answer changes what you would build."""
        if not question.strip() or len(question) + sum(map(len, options)) > MAX_LENGTH or len(options) > MAX_OPTIONS:
            raise ToolError(f"Ask in 1 to {MAX_LENGTH} characters, with at most {MAX_OPTIONS} options.")
        if len(every(round_of(bench.log.events), Asked)) >= MAX_QUESTIONS:
            raise ToolError(f"That is enough questions. {_CHOOSE}")
        bench.log.emit(asked := Asked(question.strip(), options))
        return hear(bench.log, asked, bench.services.ask)

    return [Offer(FunctionTool(ask), "prompt" if bench.services.ask else "shelf")]


def hear(log: Log, asked: Asked, ask: Ask | None) -> str:
    """Wait for the answer to a question that is in the log, and give the call's result."""
    began = time.monotonic()
    answer = (ask(asked).strip() if ask else "").encode("utf-8", "replace").decode()
    answer = {str(number): option for number, option in enumerate(asked.options, 1)}.get(answer, answer)
    log.emit(Answered(answer, time.monotonic() - began))
    return answer or f"There is no answer. {_CHOOSE}"
