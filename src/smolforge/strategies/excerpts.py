"""The few numbered passages that a small model answers a question from."""

import re
import textwrap
from collections.abc import Iterator

from smolforge.instructions.attachments import mentions
from smolforge.outline.search import Passage, passages
from smolforge.strategies.steps import View
from smolforge.text import read_text, tokens

MAX_PASSAGES = 3
CANDIDATES = 12
MIN_TOKENS = 40  # for a passage
MAX_LINE = 160  # characters
MAX_LINES = 60

_ABOUT_PROJECT = re.compile(r"(?i)\b(?:this|the|my|our) (?:project|repo(?:sitory)?|code ?base|app|library|program)\b")
_REFERS_BACK = re.compile(r"(?i)\b(?:it|its|that|this|they|them|those|there)\b")


def excerpts(view: View, question: str, earlier: str, room: int) -> dict[str, str]:
    """Each passage's text by its place, best first, in `room` tokens. `earlier` is the message before this one."""
    chosen: list[Passage] = []
    for passage in _candidates(view, question, earlier):
        if not any(p.path == passage.path and p.first <= passage.last and passage.first <= p.last for p in chosen):
            chosen.append(passage)
        if len(chosen) == MAX_PASSAGES:
            break
    found = {}
    for left, passage in zip(range(len(chosen), 0, -1), chosen, strict=True):
        # The better a passage ranks, the more of it is shown.
        if room >= MIN_TOKENS and (shown := _shown(view, passage, max(room * 2 // (left + 1), MIN_TOKENS))):
            found[shown[0]] = shown[1]
            room -= tokens(shown[1]) + 2
    return found


def _candidates(view: View, question: str, earlier: str) -> Iterator[Passage]:
    files, is_general = view.files, _ABOUT_PROJECT.search(question)
    follows = bool(earlier and _REFERS_BACK.search(question) and not is_general)
    words = f"{question}\n{earlier}" if follows else question
    ranked = passages(files, words, CANDIDATES) or (passages(files, earlier, CANDIDATES) if earlier else [])
    for mention in mentions(files, words, view.project):
        inside = [p for p in ranked if p.path == mention.path or p.path.startswith(f"{mention.path}/")]
        if mention.first:
            yield Passage(mention.path, mention.first, mention.last)
        elif inside or not mention.is_folder:
            yield from inside[:2] or [Passage(mention.path, 1, MAX_LINES)]
    readme = [Passage(path, 1, MAX_LINES) for path in files.paths if re.fullmatch(r"(?i)readme(\.\w+)?", path)]
    yield from readme[:1] if is_general else ()
    yield from ranked


def _shown(view: View, passage: Passage, room: int) -> tuple[str, str] | None:
    text = read_text(view.files, passage.path)
    lines = text.split("\n")[passage.first - 1 : min(passage.last, passage.first + MAX_LINES - 1)]
    room -= tokens(f"{passage.path}:{passage.first}-{passage.last}\n```\n\n```")
    kept: dict[int, str] = {}
    for number, line in enumerate(textwrap.dedent("\n".join(lines)).split("\n"), passage.first):
        if line.strip():
            shown = f"{number} {line[:MAX_LINE].rstrip()}"
            if (room := room - tokens(f"{shown}\n")) < 0:
                break
            kept[number] = shown
    if not kept or "\0" in text or "\n" in passage.path:
        return None
    place = f"{passage.path}:{min(kept)}-{max(kept)}"
    return place, "\n".join([place, "```", *kept.values(), "```"])
