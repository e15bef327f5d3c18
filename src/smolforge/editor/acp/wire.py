"""What passes between the agent and a conversation's process. Both are smolforge's own, so it is pickled."""

import pickle
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from smolforge.extensions import McpServer

HEAD = struct.Struct("!Q")  # the length of a message to the agent, which cannot block on reading one
GRACE_SECONDS = 20.0  # for an interrupted turn to record its end


@dataclass(frozen=True)
class Opening:
    folder: str
    options: Mapping[str, object]
    servers: tuple[McpServer, ...]
    run: str | None = None  # a stored one to go on with


@dataclass(frozen=True)
class Order:
    act: Callable[..., object]  # is given the conversation, and then the arguments
    arguments: tuple[object, ...]
    keywords: Mapping[str, object]
    can_stop: bool


@dataclass(frozen=True)
class Interrupt:
    pass


@dataclass(frozen=True)
class Answer:
    text: str


@dataclass(frozen=True)
class Outcome:
    """The reply to an opening or an order. Events come before it."""

    value: object = None
    error: Exception | None = None


class Interrupted(Exception):
    """The user cancelled the prompt."""


def frame(message: object) -> bytes:
    data = pickle.dumps(message)
    return HEAD.pack(len(data)) + data
