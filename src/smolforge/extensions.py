"""What the user has added to smolforge. All of it runs on the host."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Extensions:
    tool_files: tuple[Path, ...] = ()
