"""Frees the disk of what old and killed runs left, and of nothing that is in use or that the user has yet to take."""

import time
from collections.abc import Iterator
from contextlib import closing

from smolforge import config, runs
from smolforge.pruning import caches, layers
from smolforge.pruning.folders import Folders
from smolforge.pruning.records import DAY, IN_USE, Item, Orders
from smolforge.seams import StoreError
from smolforge.store import Store

__all__ = ["Item", "prune"]


def prune(days: float, *, unapplied: bool = False, dry_run: bool = False) -> Iterator[Item]:
    """Prune what was last used more than this many days ago, and tell of each thing freed or kept as it is met."""
    home, orders = config.home(), Orders(time.time() - days * DAY, unapplied, dry_run)
    is_busy = False
    try:
        with closing(Store(home)) as store:
            scratch = [folder for kind in ("verify", "grade", "aside", "job") for folder in home.glob(f"{kind}-*")]
            for item in Folders(store, orders).prune(scratch):
                is_busy |= item.reason == IN_USE
                yield item
        yield from caches.prune(home, runs.all_runs(), orders, is_busy=is_busy)
        yield from layers.prune(home, runs.all_runs(), orders, is_busy=is_busy)
    except OSError as error:
        raise StoreError(f"Cannot prune {error.filename or home}: {error.strerror}. Check its permissions.") from None
