"""A project's memory, as the user reads and changes it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NoReturn

from smolforge import config, runs
from smolforge.events import Memory
from smolforge.seams import UsageError
from smolforge.store import Store
from smolforge.store.memory import MAX_ID, Memories


def add(folder: runs.Folder, id: str, text: str) -> tuple[Memory, bool]:
    """The entry as it was stored, and whether it replaced one."""
    if not (root := runs.project(folder)).is_dir():
        raise UsageError(f"There is no folder {root}. Name the project with -C.")
    with _opened(folder) as memories:
        return memories.add(id, text)


def get(folder: runs.Folder, id: str) -> Memory:
    with _opened(folder) as memories:
        return memories.get(id) or _missing(memories, id)


def forget(folder: runs.Folder, id: str) -> Memory:
    with _opened(folder) as memories:
        return memories.forget(id) or _missing(memories, id)


def search(folder: runs.Folder, query: str) -> list[Memory]:
    with _opened(folder) as memories:
        return memories.search(query)


def entries(folder: runs.Folder) -> list[Memory]:
    with _opened(folder) as memories:
        return sorted(memories.all(), key=lambda memory: memory.id.casefold())


@contextmanager
def _opened(folder: runs.Folder) -> Iterator[Memories]:
    with closing(Store(config.home())) as store:
        yield Memories(store, str(runs.project(folder)))


def _missing(memories: Memories, id: str) -> NoReturn:
    raise UsageError(f"{memories.project} has no memory {id[:MAX_ID]!r}. `smolforge memory list` shows what it has.")
