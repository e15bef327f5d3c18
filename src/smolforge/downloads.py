"""A run's work as files to take away: the patch, one file, or the whole project."""

import re
import stat
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import IO

from smolforge import api, runs
from smolforge.events import settings_of
from smolforge.review import ending
from smolforge.seams import UsageError
from smolforge.workspace import Workspace
from smolforge.workspace.paths import parents

_UNIX = 3  # says that an entry's attributes are a mode


def patch(run: str) -> bytes:
    return api.load(run).patch()


def file(run: str, path: str) -> bytes:
    """A link gives its target, and is not followed."""
    with _work(run) as (workspace, tree):
        for _, _, data in workspace.entries(tree, only=path):
            return data
    raise UsageError(f"Run {run} has no file {path!r}. Give a path from the top of the project.")


def project(run: str, into: IO[bytes]) -> str:
    """Write a zip of the project with the change in it, and name it. It holds only what the model's copy held."""
    with _work(run) as (workspace, tree), zipfile.ZipFile(into, "w") as archive:
        name = re.sub(r"[^\w.-]+", "-", workspace.root.name, flags=re.ASCII).strip(".-") or "project"
        folders = {folder.casefold() for path in workspace.files(tree).paths for folder in parents(path)}
        left_out = []
        for path, mode, data in workspace.entries(tree):
            if ".." in re.split(r"[/\\]", path):  # Windows takes a backslash for a slash
                left_out.append(f"{path!r}: its name would lead out of the folder on Windows\n")
            # Where case is ignored, a link would stand in for a folder of the same name, and carry its files off.
            elif stat.S_ISLNK(mode) and (not stays_inside(path, data) or path.casefold() in folders):
                left_out.append(f"{path!r}: a link that may lead out of the project\n")
            else:
                _add(archive, f"{name}/{path}", mode | 0o777 * stat.S_ISLNK(mode), data)
        if left_out:
            _add(archive, f"{name}-left-out.txt", stat.S_IFREG | 0o644, "".join(left_out).encode())
    return f"{name}-{run}.zip"


def stays_inside(link: str, target: bytes) -> bool:
    """A step up is allowed only at the start, since after a name that is itself a link it could go anywhere."""
    steps = [step for step in target.split(b"/") if step not in (b"", b".")]
    up = len(list(takewhile(b"..".__eq__, steps)))
    return not re.search(rb"^/|^.:|\\", target) and up <= link.count("/") and b".." not in steps[up:]


@contextmanager
def _work(run: str) -> Iterator[tuple[Workspace, str]]:
    with runs.opened(run, runs.ignore, hold=False) as opened:
        opened.workspace.narrow(settings_of(opened.log.events), opened.log)
        yield opened.workspace, opened.workspace.seen(ending(opened.log.events).tree)


def _add(archive: zipfile.ZipFile, name: str, mode: int, data: bytes) -> None:
    entry = zipfile.ZipInfo(name, time.localtime()[:6])
    entry.create_system, entry.external_attr = _UNIX, mode << 16
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
