"""Has git write a large project into the copy, while the run gets on with its first request."""

import subprocess
from pathlib import Path

from smolforge.workspace.chores import Chore
from smolforge.workspace.copies import WorkingCopy
from smolforge.workspace.git import Git, make_repository
from smolforge.workspace.snapshots import Snapshots

UNFINISHED = "filling"  # a folder in the run's state. While it is there, a file that the copy lacks was not deleted.
_CONFIG = "[core]\nprotectNTFS = false\nprotectHFS = false\nfsync = none\n"
_BYTE_FOR_BYTE = "* -text -eol -ident -filter -working-tree-encoding\n"  # outranks the project's own attributes


class Filling:
    def __init__(self, state: Path, snapshots: Snapshots, copy: WorkingCopy, tree: str) -> None:
        own = state / UNFINISHED
        make_repository(own, _CONFIG)
        (own / "info" / "attributes").write_text(_BYTE_FOR_BYTE)
        git = Git.private(own)
        git = Git(git.options, {**git.env, "GIT_OBJECT_DIRECTORY": str(snapshots.objects)})
        command = (f"--work-tree={copy.path}", "read-tree", "--reset", "-u", tree)
        self._process = git.start(*command, errors=subprocess.DEVNULL)
        self._chore = Chore(self._finish, copy)

    def has_worked(self) -> bool:
        """Waits for it. Git refuses a few paths, such as a link called .gitmodules."""
        return self._chore.result()

    def stop(self) -> None:
        self._process.kill()
        self._chore.wait()

    def _finish(self, copy: WorkingCopy) -> bool:
        self._process.communicate()
        if self._process.returncode == 0:
            copy.assume_base()
        return self._process.returncode == 0
