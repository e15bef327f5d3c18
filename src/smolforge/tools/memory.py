"""The tools by which the model keeps facts about the project for later runs."""

from smolforge.events import Forgotten, Remembered, mode_of
from smolforge.seams import ToolError, UsageError
from smolforge.store import RunLog
from smolforge.store.memory import Memories
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MAX_RECALLED = 8


def offers(bench: Bench) -> list[Offer]:
    memories = Memories(bench.services.store, str(bench.workshop.workspace.root))

    def check_writable() -> None:
        """What a question or a losing attempt wrote would stay, with no review to show it."""
        if mode_of(bench.log.events) == "question":
            raise ToolError("Answering a question changes nothing, not even the memory.")
        if (bench.settings.attempts or 1) > 1 and not isinstance(bench.log, RunLog):
            raise ToolError("This is one of several attempts, so the memory is read-only. Put it in your summary.")

    def remember(id: str, text: str) -> str:
        """Keep one lasting fact about this project for later runs, such as how to build it, under a short id.
        It replaces an entry of the same id."""
        check_writable()
        try:
            memory, replaced = memories.add(id, text)
        except UsageError as error:
            raise ToolError(str(error)) from None
        bench.log.emit(Remembered(memory))
        stored = "" if memory.text == text.strip() else f" It was stored as: {memory.text}"
        return f"{'Replaced' if replaced else 'Remembered'} {memory.id}.{stored}"

    def recall(query: str) -> str:
        """Search what is remembered about this project. An empty query gives the latest entries."""
        found = memories.search(query) if query.strip() else memories.all()
        lines = [f"- {memory.id}: {memory.text}" for memory in found[:MAX_RECALLED]]
        if len(found) > MAX_RECALLED:
            lines.append(f"And {len(found) - MAX_RECALLED} more. Narrow the query.")
        return "\n".join(lines) or "Nothing like that is remembered."

    def forget(id: str) -> str:
        """Delete a remembered entry that is wrong or out of date."""
        check_writable()
        if (memory := memories.forget(id)) is None:
            raise ToolError("No entry has that id. `recall` shows the ids.")
        bench.log.emit(Forgotten(memory))
        return f"Forgot {memory.id}."

    return [Offer(FunctionTool(tool)) for tool in (remember, recall, forget)]
