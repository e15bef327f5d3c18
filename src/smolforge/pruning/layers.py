"""Prunes the layers that were added to container images. The images that they lie on are the user's, and stay."""

from collections.abc import Iterator
from pathlib import Path

from smolforge import runs
from smolforge.pruning.records import RECENT, Item, Orders
from smolforge.seams import SandboxError


def prune(home: Path, lock: Path, orders: Orders, *, is_busy: bool) -> Iterator[Item]:
    if not (home / "images").is_dir():
        return
    from smolforge.sandboxes.container.images import stored

    for file, layer in stored(home):
        # Layer by layer, so that a run that starts meanwhile hardly waits.
        with runs.locked(lock, patience=0.2) as is_ours:
            kept = RECENT if file.stat().st_mtime > orders.cutoff else ""
            if not kept and (is_busy or not is_ours):
                kept = "another smolforge is at work, and may need it"
            if not (kept or orders.dry_run):
                try:
                    layer.remove()
                    file.unlink()
                except SandboxError as error:
                    kept = str(error)
        yield Item("layer", layer.tag, layer.bytes, not kept, kept or "not used lately")
