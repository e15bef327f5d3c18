"""What a run may use beyond its copy and its sandbox."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from smolforge.extensions import Extensions
from smolforge.seams import Ask, Inbox, Model
from smolforge.store import Store


@dataclass(frozen=True)
class Services:
    home: Path
    store: Store
    open_writer: Callable[[], Model]  # the same model each time, behind the text codec
    extensions: Callable[[], Extensions]  # read anew at each start, since the user's trust may have changed
    ask: Ask | None = None  # None: nobody is there
    config: Path | None = None  # the user's folder of settings, with their own AGENTS.md and skills
    inbox: Inbox = tuple
