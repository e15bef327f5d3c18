"""Gathers what the model is given beside the user's words, once a round."""

from smolforge.context import conversation, working_conversation
from smolforge.events import Briefed, Notice, Reply, last
from smolforge.instructions import MAX_FILE, Guide, named, notify, room
from smolforge.instructions.attachments import MAX_ATTACHED, attachments, mentions
from smolforge.instructions.short import MAX_SHORT, short_form
from smolforge.outline import outline, sketch
from smolforge.seams import Log
from smolforge.services import Services
from smolforge.store.memory import Memories
from smolforge.strategies import View, is_question

LIKELIEST = 3  # files whose folders' instructions are given unasked
RANKING_TOKENS = 300  # of an outline that is made only to find those files
SHORT_ATTACHED = 900  # characters, for a small model


def brief(view: View, log: Log, services: Services) -> None:
    if view.stage or view.settings.minimal or view.settings.strategy == "plain" or last(view.round, Briefed):
        return

    def warn(text: str) -> None:
        log.emit(Notice(text))

    settings, words, is_asked = view.settings, view.feedback or view.request, is_question(view)
    is_free = settings.strategy == "free"
    is_open = is_free and not (is_asked or view.wants_tests_first) and bool(working_conversation(view.events))
    seen = "\n".join(m.text for m in conversation(view.events)[1] if not isinstance(m, Reply)) if is_open else ""
    # A new conversation is given the whole request again, and so needs all that it names.
    said = words if is_open or is_asked or not view.feedback else f"{view.feedback}\n\n{view.request}"
    wanted = mentions(view.files, words, view.project, warn)
    wanted = wanted if said == words else mentions(view.files, said, view.project)
    guide = Guide(view.files_at(view.base), log)  # as the user left them: the model does not write its own orders

    failures = "\n".join(check.output for check in view.baseline.checks if check.exit)
    failures += "".join(f"\n{test.id}\n{test.message}" for test in view.baseline.failures)
    tokens = settings.outline_tokens if is_free and not is_open else 0
    # A question's prompt has no list of files, so even a tiny project is outlined.
    shown = ranked = (sketch if is_asked and tokens else outline)(view.files, words, failures, tokens, services.home)
    if guide.folders and not ranked.paths:
        ranked = sketch(view.files, words, failures, RANKING_TOKENS, services.home)
    paths = [*(mention.path for mention in wanted), *named(said, view.project), *ranked.paths[:LIKELIEST]]
    found = [*guide.general(services.config), *guide.nested(paths)]

    if is_free:
        instructions = guide.sections(found, room(settings, MAX_FILE), seen)
        attached = attachments(view.files, wanted, room(settings, MAX_ATTACHED), warn, numbered=is_asked)
    else:
        instructions, is_whole = short_form(found)
        if not is_whole:
            origins = ", ".join(each.origin for each in found)
            notify(log, f"The guided strategy gives the model only about {MAX_SHORT} characters of {origins}.")
        attached = [] if is_asked else attachments(view.files, wanted, SHORT_ATTACHED, warn)  # it gets passages
    memories = Memories(services.store, view.project).relevant(words)
    log.emit(
        Briefed(
            instructions,
            tuple(memory for memory in memories if f"{memory.id}: {memory.text}" not in seen),
            shown.text,
            "\n\n".join(_as_before(section) if section in seen else section for section in attached),
        )
    )


def _as_before(section: str) -> str:
    return section.partition("\n")[0] + "[as it was attached before]</attached>"
