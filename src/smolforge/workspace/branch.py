"""To be filled."""

from collections.abc import Sequence
from pathlib import Path

from smolforge.workspace.layout import Layout
from smolforge.workspace.snapshots import Snapshots


def make_branch(
    state: Path, layout: Layout, snapshots: Snapshots, name: str, base: str, steps: Sequence[tuple[str, str]]
) -> tuple[str, ...]:
    return ()
