"""Gathers what the model is given beside the user's words, once a round."""

from smolforge.context import working_conversation
from smolforge.events import Briefed, every, last
from smolforge.instructions import attachments, for_request
from smolforge.outline import outline
from smolforge.seams import Log
from smolforge.services import Services
from smolforge.store.memory import Memories
from smolforge.strategies import View


def brief(view: View, log: Log, services: Services) -> None:
    if view.stage or view.settings.minimal or view.settings.strategy == "plain" or last(view.round, Briefed):
        return
    is_free, words = view.settings.strategy == "free", view.feedback or view.request
    earlier = every(working_conversation(view.events), Briefed) if is_free else []
    had = {memory for each in earlier for memory in each.memories}
    memories = Memories(services.store, view.project).relevant(words)
    failures = "\n".join(check.output for check in view.baseline.checks if check.exit)
    failures += "".join(f"\n{test.id}\n{test.message}" for test in view.baseline.failures)
    tokens = view.settings.outline_tokens if is_free and not earlier else 0
    sketch = outline(view.files, words, failures, tokens, services.home)
    instructions = for_request(view.files, words, sketch.paths)
    log.emit(
        Briefed(
            "" if any(each.instructions == instructions for each in earlier) else instructions,
            tuple(memory for memory in memories if memory not in had),
            sketch.text,
            attachments(view.files, words),
        )
    )
