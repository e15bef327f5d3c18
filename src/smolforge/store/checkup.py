"""Reads the whole store, to find what is damaged before a command trips over it."""

import shlex
from pathlib import Path

from smolforge.seams import DamagedRunError, DamagedStoreError, StoreError
from smolforge.store import Store, trouble


def check_file(store: Store, path: Path) -> None:
    """Raises StoreError unless the file is sound and can grow."""
    with store.transaction(write=False) as db:
        (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise DamagedStoreError(finding)
    if trouble.is_read_only(path) or trouble.is_full(path):
        raise StoreError(f"{trouble.explained(path, OSError())}\nUntil then, its runs can only be read.")


def salvage(path: Path) -> str:
    return (
        f"{path} is damaged, and is left as it is. Your projects are not affected.\n"
        "Restore it from a backup, or stop every smolforge and move it aside. The last line saves what can be read:\n"
        f"  cd {shlex.quote(str(path.parent))} && mkdir damaged && mv {path.name}* damaged\n"
        f"  sqlite3 damaged/{path.name} .dump | sed '$s/^ROLLBACK/COMMIT/' | sqlite3 {path.name}"
    )


def unreadable(store: Store, path: Path) -> dict[str, str]:
    """What to do about each run that has an event that cannot be read."""
    advice: dict[str, str] = {}
    damaged: dict[str, list[str]] = {}
    with store.transaction(write=False) as db:
        for row, log, kind, body in db.execute("SELECT id, run, type, CAST(body AS BLOB) FROM events"):
            try:
                store.decode(kind, body)
            except DamagedRunError as error:
                run = log.partition("/")[0]
                if isinstance(error.__cause__, KeyError):
                    advice[run] = "a newer smolforge has added to it. Upgrade."
                elif kind == "RunStarted":
                    forget = _deleting(path, f"run = (SELECT run FROM events WHERE id = {row})")
                    advice[run] = f"its first event is damaged, so it cannot be opened. To forget it:\n{forget}"
                else:
                    damaged.setdefault(run, []).append(str(row))
    for run, rows in damaged.items():
        mend = _deleting(path, f"id IN ({', '.join(rows)})")
        advice.setdefault(run, f"some of its events are damaged. To open it without them:\n{mend}")
    return advice


def _deleting(path: Path, condition: str) -> str:
    return f'  sqlite3 {shlex.quote(str(path))} "DELETE FROM events WHERE {condition}"'
