"""The record of what was applied, and of what is being applied, that lets a killed apply be taken back."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

from smolforge.seams import SmolforgeError
from smolforge.workspace.commit import Commit
from smolforge.workspace.layout import save_json
from smolforge.workspace.merge import Step
from smolforge.workspace.snapshots import Entry


@dataclass
class Change:
    old: str
    new: str
    steps: list[Step]
    made: list[str]  # the folders that the steps have to make
    made_root: list[str] = field(default_factory=list)  # absolute: the project's folder and any above, deepest first
    commit: str | None = None
    committing: Commit | None = None
    is_undo: bool = False
    number: int | None = None  # how many changes the ledger held when this one began


class Ledger(Protocol):
    """The run's own record of its applies and undos. A change that is cut off before it is entered is taken back."""

    def count(self) -> int: ...

    def enter(self, change: Change) -> None: ...


@dataclass
class Journal:
    path: Path
    applied: list[Change] = field(default_factory=list)
    pending: Change | None = None

    @classmethod
    def load(cls, path: Path) -> "Journal":
        try:
            applied, pending = json.loads(path.read_bytes())
            return cls(path, [_change(item) for item in applied], pending and _change(pending))
        except FileNotFoundError:
            return cls(path)
        except (ValueError, TypeError, KeyError):
            raise SmolforgeError(
                f"{path}, the record of what this run applied, is damaged. Compare your files with "
                "`smolforge diff`, then delete it."
            ) from None

    def save(self) -> None:
        try:
            save_json(self.path, [[asdict(change) for change in self.applied], self.pending and asdict(self.pending)])
        except OSError as error:  # without a name, it would seem to be the project's disk that is full
            raise OSError(error.errno, error.strerror, str(self.path)) from error


def _change(item: dict[str, Any]) -> Change:
    steps = [
        Step(
            row["path"],
            row["before"] and Entry(*row["before"]),
            row["after"] and Entry(*row["after"]),
            row["permissions"],
        )
        for row in item["steps"]
    ]
    item.update(steps=steps, committing=item["committing"] and Commit(**item["committing"]))
    return Change(**item)
