"""Make a conversation fit to send to one model, whichever models wrote it."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from smolforge.events import Call, Reply
from smolforge.events.folds import fold
from smolforge.seams import Message, ToolMessage

_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # what every vendor takes


class History(NamedTuple):
    messages: tuple[Message, ...] = ()
    renamed: Mapping[str, str] = {}  # the ids of other models' calls


@fold(History())
def portable(
    before: History, messages: Sequence[Message], is_own: Callable[[Reply], bool], stale: frozenset[str]
) -> History:
    """Replies that are stale or not the model's own lose `raw`, and get call ids and names that no vendor refuses."""
    sent, renamed = list[Message](), dict(before.renamed)
    for message in messages:
        if isinstance(message, ToolMessage):
            sent.append(ToolMessage(renamed.get(message.call_id, message.call_id), message.text))
        elif isinstance(message, Reply) and not (message.raw and is_own(message) and message.raw not in stale):
            renamed |= {call.id: _valid_id(call.id) for call in message.calls}
            calls = tuple(Call(renamed[call.id], _valid_name(call.name), call.arguments) for call in message.calls)
            sent.append(Reply(message.text, calls))
        else:
            sent.append(message)
    return History((*before.messages, *sent), renamed)


@fold(frozenset[str]())
def call_ids(before: frozenset[str], messages: Sequence[Message]) -> frozenset[str]:
    return before | {call.id for message in messages if isinstance(message, Reply) for call in message.calls}


def filled(text: str) -> str:
    """For vendors that refuse a message with nothing in it."""
    return text if text.strip() else "(empty)"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _valid_id(call_id: str) -> str:
    return call_id if _ID.fullmatch(call_id) else f"call_{digest(call_id)}"


def _valid_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"
