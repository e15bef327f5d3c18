"""To be filled."""

from pathlib import Path

from smolforge.workspace.layout import Layout
from smolforge.workspace.snapshots import Snapshots


def take_again(state: Path, layout: Layout, snapshots: Snapshots) -> str:
    return layout.base


def merge_trees(state: Path, snapshots: Snapshots, base: str, ours: str, theirs: str) -> tuple[str, tuple[str, ...]]:
    return theirs, ()
