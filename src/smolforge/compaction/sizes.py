"""Counts the tokens of a prompt, erring on the high side, and shortens text to a count."""

import json
from collections.abc import Sequence

from smolforge.events import Reply
from smolforge.events.folds import fold
from smolforge.seams import Message, Prompt
from smolforge.text import shorten, tokens

_FRAME = 16  # what a chat template puts around a message, a call or a tool
_PREAMBLE = 200  # what a server or the text codec says about calling tools


def message_tokens(message: Message) -> int:
    if not isinstance(message, Reply):
        return _FRAME + tokens(message.text)
    calls = sum(2 * _FRAME + tokens(call.arguments) for call in message.calls)
    return _FRAME + max(tokens(message.text) + calls, message.usage.output_tokens)  # reasoning may be replayed


@fold(0)
def _all_tokens(before: int, messages: Sequence[Message]) -> int:
    return before + sum(map(message_tokens, messages))


def prompt_tokens(request: Prompt) -> int:
    tools = [_FRAME + tokens(f"{t.name} {t.description} {json.dumps({**t.parameters})}") for t in request.tools]
    fixed = 2 * _FRAME + tokens(request.system) + sum(tools) + _PREAMBLE * bool(tools)
    return fixed + tokens(request.slot.prefill if request.slot else "") + _all_tokens(request.messages)


def clip(text: str, most: int) -> str:
    """The head and the tail, in so many tokens. The mark of the cut stays even where it is longer."""
    short, length = text, len(text)
    while length and (size := tokens(short)) > most:
        length = max(0, min(length * most // size, length * 19 // 20))
        short = shorten(text, length)
    return min(text, short, key=tokens)


def share(texts: Sequence[str], most: int) -> list[str]:
    """Shorten the longest texts to an equal size, so that together they fit."""
    kept = list(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: tokens(texts[index]))):
        kept[index] = clip(texts[index], max(0, most) // (len(texts) - done))
        most -= tokens(kept[index])
    return kept
