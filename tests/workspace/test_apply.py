"""Apply and undo are whole or nothing, and destroy no work."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from workspace.folders import LINES, contents, repository, write

from smolforge.seams import ConflictError, SmolforgeError, UsageError
from smolforge.workspace import Applied

EDITED = LINES.replace("line 2\n", "two\n")
KILLED_MIDWAY = """
import os, pathlib, signal, sys
from smolforge.workspace import Workspace
def hook(event, arguments):
    if event == "os.rename" and arguments[1] == "b":
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
workspace = Workspace.open(pathlib.Path(sys.argv[1]))
workspace.apply(workspace.base, sys.argv[2]) if sys.argv[2] else workspace.undo()
"""


@pytest.fixture
def workspace(root, create):
    return create(write(root, {"a": LINES, "b": "1", "old/gone": "x", ".gitignore": "*.log\n"}))


@pytest.fixture
def tree(workspace):
    return workspace.derive(workspace.base, {"a": EDITED.encode(), "b": b"2", "old/gone": None, "new/deep/c": b"3"})


def test_a_commit_of_a_change_that_was_applied_by_hand_can_be_undone(root, create):
    workspace = create(repository(root, {"a": "1"}))
    write(root, {"a": "2"})
    assert workspace.apply(workspace.base, workspace.derive(workspace.base, {"a": b"2"}), message="Do it").commit
    assert workspace.undo() == ()
    assert (root / "a").read_text() == "2"


def test_apply_twice_then_undo(root, workspace, tree):
    (root / "a").chmod(0o640)
    (root / "old/gone").chmod(0o600)
    (root / "new").mkdir()
    before = contents(root)
    assert workspace.apply(workspace.base, tree) == Applied(("a", "b", "new/deep/c", "old/gone"), None)
    assert contents(root)["a"] == (0o100640, EDITED.encode())
    assert not (root / "old").exists()
    assert workspace.apply(workspace.base, tree) == Applied((), None)
    assert workspace.undo() == ("a", "b", "new/deep/c", "old/gone")
    assert contents(root) == before
    with pytest.raises(UsageError, match="nothing to undo"):
        workspace.undo()
    assert workspace.apply(workspace.base, tree).changed


def test_later_edits_are_merged_both_ways(root, workspace, tree):
    write(root, {"a": LINES + "before apply\n"})
    workspace.apply(workspace.base, tree)
    write(root, {"a": (root / "a").read_text().replace("line 6", "six"), "new/mine": ""})
    assert (root / "a").read_text() == EDITED.replace("line 6", "six") + "before apply\n"
    workspace.undo()
    assert (root / "a").read_text() == LINES.replace("line 6", "six") + "before apply\n"
    assert os.listdir(root / "new") == ["mine"]


@pytest.mark.parametrize(
    ("mine", "path"),
    [
        ("a", "a"),
        ("old/gone", "old/gone"),
        ("new/deep/c", "new/deep/c"),
        ("new", "new/deep/c"),
        ("new/deep/c/x.log", "new/deep/c"),
    ],
)
def test_a_conflict_writes_nothing(root, workspace, tree, mine, path):
    before = contents(write(root, {mine: "mine"}))
    with pytest.raises(ConflictError, match=path) as conflict:
        workspace.apply(workspace.base, tree)
    assert (conflict.value.paths, contents(root)) == ((path,), before)


def test_neither_undo_nor_a_second_apply_destroys_later_work(root, workspace, tree):
    workspace.apply(workspace.base, tree)
    before = contents(write(root, {"new/deep/c": "mine"}))
    assert workspace.apply(workspace.base, tree).changed == ()
    with pytest.raises(ConflictError, match="new/deep/c"):
        workspace.undo()
    assert contents(root) == before


def test_an_ignored_file_is_not_overwritten(root, workspace):
    write(root, {"x.log": "mine"})
    write(workspace.copy, {".gitignore": "", "x.log": "the model's"})
    with pytest.raises(ConflictError, match=r"x\.log"):
        workspace.apply(workspace.base, workspace.snapshot())


def test_nothing_is_written_through_a_link(root, workspace, tree, tmp_path):
    (root / "new").symlink_to(write(tmp_path / "outside", {}))
    with pytest.raises(ConflictError):
        workspace.apply(workspace.base, tree)
    assert os.listdir(tmp_path / "outside") == []


def test_files_folders_and_links_swap_places(root, workspace):
    (root / "a").chmod(0o640)
    before = contents(root)
    shutil.rmtree(workspace.copy / "old")
    (workspace.copy / "old").symlink_to("a")
    (workspace.copy / "b").unlink()
    write(workspace.copy, {"b/inner/x": ""})
    (workspace.copy / "a").chmod(0o750)
    workspace.apply(workspace.base, workspace.snapshot())
    assert contents(root) == contents(workspace.copy)
    workspace.undo()
    assert contents(root) == before


def test_a_new_project(root, create):
    workspace = create(root / "app")
    tree = workspace.derive(workspace.base, {"src/a": b"1"})
    workspace.apply(workspace.base, tree)
    assert (root / "app/src/a").read_text() == "1"
    workspace.undo()
    assert not root.exists()
    with pytest.raises(UsageError):
        workspace.undo()
    assert not root.exists()
    write(root, {"app/notes": "mine"})
    workspace.apply(workspace.base, tree)
    workspace.undo()
    assert os.listdir(root / "app") == ["notes"]


def test_undo_takes_applies_back_in_turn(root, workspace, tree):
    revised = workspace.derive(tree, {"b": b"3"})
    workspace.apply(workspace.base, tree)
    workspace.apply(tree, revised)
    for expected in "21":
        workspace.undo()
        assert (root / "b").read_text() == expected


def test_a_full_disk_rolls_back(root, workspace, tree, monkeypatch):
    rename, before = os.rename, contents(root)

    def failing(source, target, **options):
        if target == "c":
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(source, target, **options)

    monkeypatch.setattr(os, "rename", failing)
    with pytest.raises(SmolforgeError, match="No space left"):
        workspace.apply(workspace.base, tree)
    assert contents(root) == before


def test_a_kill_midway_is_recovered_from(root, workspace, tree):
    def killed(tree):
        command = [sys.executable, "-c", KILLED_MIDWAY, workspace.copy.parent, tree]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        assert contents(root) != before

    before = contents(root)
    killed(tree)
    workspace.undo()
    assert contents(root) == before
    killed(tree)
    assert len(workspace.apply(workspace.base, tree).changed) == 4
    killed("")
    workspace.undo()
    assert contents(root) == before


def test_applies_at_once_all_land(root, create):
    write(root, {"a": LINES})
    runs = {number: create(root) for number in (1, 3, 5, 7, 9)}

    def apply(number):
        run = runs[number]
        run.apply(run.base, run.derive(run.base, {"a": LINES.replace(f"line {number}\n", "done\n").encode()}))

    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(apply, runs))
    assert (root / "a").read_text().count("done") == len(runs)
