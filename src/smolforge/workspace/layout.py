"""What a workspace remembers about the project it was made from."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from smolforge.seams import Mount, UsageError


@dataclass(frozen=True)
class Layout:
    root: str
    base: str
    max_mb: int
    outer_ignores: list[tuple[str, str]]
    private: list[str]  # smolforge's or git's own state, where that lies in the project
    empty_folders: list[str]
    left_out: list[str]
    mounts: list[tuple[str, str, str]]
    mount_points: dict[str, bool]  # whether each is a folder

    @classmethod
    def load(cls, state: Path) -> "Layout":
        try:
            return cls(**json.loads((state / "workspace.json").read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"The run's files in {state} are gone or damaged ({error}). Start a new run.") from None

    def save(self, state: Path) -> None:
        save_json(state / "workspace.json", vars(self))

    def as_mounts(self) -> tuple[Mount, ...]:
        """Those whose source is still there: a run may be opened long after it was made."""
        return tuple(
            Mount(Path(source), Path(target), "scratch" if mode == "scratch" else "read")
            for source, target, mode in self.mounts
            if os.path.exists(source)
        )


def save_json(path: Path, value: object) -> None:
    """Whole or not at all. The standard encoder is used because it carries file names that are not UTF-8."""
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    draft.replace(path)
