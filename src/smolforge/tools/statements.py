"""The tools by which the model puts something on the record."""

from msgspec import Struct

from smolforge.events import ChecksChosen, CriterionSet, Disputed, GaveUp, Stack, every, locked_of, work_of
from smolforge.seams import Log, ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MAX_DISPUTES = 4


def offers(bench: Bench) -> list[Offer]:
    tools = StatementTools(bench.log)
    staged = (tools.criterion, tools.dispute, tools.propose_stack)
    return [Offer(FunctionTool(tools.give_up), "prompt"), *(Offer(FunctionTool(each), "stage") for each in staged)]


class StatementTools(Struct, frozen=True):
    log: Log

    def give_up(self, reason: str) -> str:
        """Stop, when the request cannot be met honestly."""
        self.log.emit(GaveUp(reason))
        return "Stopped."

    def criterion(self, text: str, tests: list[str]) -> str:
        """Record one acceptance criterion, with the names of the tests that cover it."""
        self.log.emit(CriterionSet(text, tuple(tests)))
        return "Recorded."

    def dispute(self, path: str, test: str, reason: str) -> str:
        """Have a locked test rewritten, because it contradicts the request or cannot run."""
        locked = locked_of(self.log.events)
        if not locked or path not in locked.paths:
            raise ToolError(f"Only locked tests can be disputed: {', '.join(locked.paths if locked else ['none'])}.")
        if len(every(work_of(self.log.events), Disputed)) >= MAX_DISPUTES:
            raise ToolError(f"A run may dispute {MAX_DISPUTES} tests. Meet this one, or give up.")
        self.log.emit(Disputed(path, test, reason))
        return "The test's author will look at it."

    def propose_stack(self, name: str, check: str, sources: list[str], tests: list[str]) -> str:
        """Say how the project will be tested: the shell command, and globs for its source and test files."""
        if not (check.strip() and sources and tests):
            raise ToolError("`check`, `sources` and `tests` must not be empty.")
        stack = Stack(name, check, sources=tuple(sources), tests=tuple(tests))
        self.log.emit(ChecksChosen((check,), stack, "model"))
        return "Recorded. Reply without a tool call to go on."
