"""Snapshots follow whatever commands do to the copy."""

import os
import shutil
import subprocess

import pytest
from workspace.folders import changed, contents, git, paths, repository, script, write

from smolforge.seams import SmolforgeError, UsageError


def test_quick_changes_of_the_same_size_are_seen(root, create):
    workspace = create(write(root, {"a": "x"}))
    for digit in "0123456789":
        write(workspace.copy, {"a": digit})
        os.utime(workspace.copy / "a", (0, 0))
        assert workspace.files(workspace.snapshot()).read("a") == digit.encode()


def test_the_patch_and_restore_both_reproduce_a_snapshot(root, create):
    workspace = create(repository(root, {"file": "1", "folder/x": "2", "run": "3", "crlf": "a\r\n", "gone/x": ""}))
    original = contents(workspace.copy)
    commands = "rm -r file folder gone; mkdir file; ln -s run folder; chmod +x run; printf '\\0\\377' > file/bin"
    subprocess.run(f"{commands}; printf 'b\\r\\n' >> crlf", shell=True, cwd=workspace.copy, check=True)
    tree, edited = workspace.snapshot(), contents(workspace.copy)
    git(root, "apply", feed=workspace.diff(workspace.base, tree))
    assert contents(root) == edited
    for snapshot, expected in [(workspace.base, original), (tree, edited)]:
        workspace.restore(snapshot)
        assert (contents(workspace.copy), workspace.snapshot()) == (expected, snapshot)


def test_ignoring_a_file_of_the_base_does_not_delete_it(root, create):
    workspace = create(write(root, {"src/a": ""}))
    write(workspace.copy, {".gitignore": "src/\nb\n", "src/a": "1", "src/new": "", "b": ""})
    assert changed(workspace, workspace.base, workspace.snapshot()) == {".gitignore": "added", "src/a": "modified"}
    workspace.restore(workspace.base)
    assert contents(workspace.copy) == contents(root)


def test_restore_holds_files_that_the_rules_ignore(root, create):
    workspace = create(write(root, {".gitignore": "*.log"}))
    tree = workspace.derive(workspace.base, {"a.log": b"1"})
    workspace.restore(tree)
    assert workspace.snapshot() == tree


def test_restore_follows_no_link(root, create, tmp_path):
    outside = write(tmp_path / "outside", {"a": "mine"})
    workspace = create(write(root, {"src/a": "1", "b": "2"}))
    shutil.rmtree(workspace.copy / "src")
    (workspace.copy / "src").symlink_to(outside)
    (workspace.copy / "b").unlink()
    (workspace.copy / "b").symlink_to(outside / "a")
    assert paths(workspace) == ["b", "src"]
    workspace.restore(workspace.base)
    assert contents(workspace.copy) == contents(root)
    assert (outside / "a").read_text() == "mine"


def test_locked_files_and_pipes_stop_nothing(root, create):
    workspace = create(write(root, {"src/a": "1"}))
    write(workspace.copy, {"src/a": "2"})
    os.mkfifo(workspace.copy / ".gitignore")
    for name in ("src/a", "src", ""):
        (workspace.copy / name).chmod(0)
    assert workspace.files(workspace.snapshot()).read("src/a") == b"2"
    (workspace.copy / "src").chmod(0o500)
    workspace.restore(workspace.base)
    assert workspace.snapshot() == workspace.base
    with workspace.checkout(workspace.base) as folder:
        (folder / "src").chmod(0)
    assert not folder.exists()


def test_files_may_come_and_go_meanwhile(root, create):
    workspace = create(write(root, {"a": "1"}))
    churn = "while [ ! -e ../stop ]; do mkdir -p t/u; touch t/u/1 t/u/2 t/3; rm -r t; ln -s a t; rm t; done"
    with subprocess.Popen(churn, shell=True, cwd=workspace.copy):
        try:
            assert {workspace.files(workspace.snapshot()).read("a") for _ in range(60)} == {b"1"}
        finally:
            (workspace.copy.parent / "stop").touch()


def test_nothing_in_the_copy_runs_on_the_host(root, create, tmp_path):
    workspace = create(repository(root, {"a": "1"}))
    program = script(tmp_path / "program", f"touch {tmp_path}/ran")
    config = f'[core]\nfsmonitor = {program}\n[filter "f"]\nclean = {program}\n[diff "f"]\ntextconv = {program}\n'
    write(workspace.copy, {".git/config": config, ".gitattributes": "* filter=f diff=f", "a": "2"})
    tree = workspace.snapshot()
    assert b"+2" in workspace.diff(workspace.base, tree)
    workspace.apply(workspace.base, tree, message="Change")
    assert not (tmp_path / "ran").exists()


def test_a_copy_that_outgrows_the_limit_says_so_and_can_be_restored(root, create):
    workspace = create(root, max_mb=1)
    os.truncate(write(workspace.copy, {"huge": ""}) / "huge", 1 << 30)
    with pytest.raises(SmolforgeError, match=r"1,024 MB.*huge"):
        workspace.snapshot()
    workspace.restore(workspace.base)
    assert workspace.snapshot() == workspace.base


def test_derive(root, create):
    script(root / "run", "true")
    workspace = create(write(root, {"a": "", "b/c": ""}))
    tree = workspace.derive(workspace.base, {"run": b"new", "a/x": b"", "b": b"", "absent": None})
    assert paths(workspace, tree) == ["a/x", "b", "run"]
    assert b"old mode" not in workspace.diff(workspace.base, tree)
    assert workspace.snapshot() == workspace.base
    assert paths(workspace, workspace.derive(tree, dict.fromkeys(["a/x", "b", "run"]))) == []
    for path in ("../x", "/x", ".git/config", "a/.GIT/x", ""):
        with pytest.raises(UsageError, match="Not a path in the project"):
            workspace.derive(tree, {path: b""})
    with pytest.raises(SmolforgeError, match="Cannot read snapshot"):
        workspace.files("1" * 40)


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_revision_is_seen_through_conversions(root, create, home, object_format):
    write(home, {".gitconfig": '[core]\nautocrlf = true\n[filter "f"]\nclean = tr a-z A-Z\nsmudge = tr A-Z a-z\n'})
    files = {".gitattributes": "*.big filter=f -text\n", "x.big": "abc", "crlf": "a\r\nb\r\n", "mixed": "a\r\nb\n"}
    repository(root, files, f"--object-format={object_format}")
    assert (workspace := create(root)).revision("HEAD") == workspace.base
    write(root, {"x.big": "abcd", "crlf": "a\r\nc\r\n"})
    edited = create(root)
    assert edited.revision("HEAD") == workspace.base
    assert edited.files(workspace.base).read("x.big") == b"abc"


@pytest.mark.parametrize("is_also_yours", [False, True])
def test_a_filter_of_the_repositorys_own_is_not_run_and_makes_no_false_change(root, create, home, is_also_yours):
    settings = f'[filter "f"]\nclean = tr a-z A-Z\nsmudge = touch {home}/ran && tr A-Z a-z\nrequired\n'
    repository(root, {".gitattributes": "*.big filter=f\n"})
    write(root, {".git/config": (root / ".git/config").read_text() + settings, "same.big": "abc", "edited.big": "def"})
    write(home, {".gitconfig": settings * is_also_yours})
    os.utime(root / "same.big", (1, 1))  # git trusts what it knows only of files older than its index
    git(root, "add", "-A")
    git(root, "commit", "-m", "Add")
    workspace = create(write(root, {"edited.big": "defg"}))
    head = workspace.revision("HEAD")
    assert [file.path for file in workspace.changes(head, workspace.base)] == ["edited.big"]
    expected = (b"def", True) if is_also_yours else (b"DEF", False)
    assert (workspace.files(head).read("edited.big"), (home / "ran").exists()) == expected


def test_a_branch_means_the_merge_base(root, create):
    git(repository(root, {"a": "1"}), "branch", "topic")
    write(root, {"a": "2"})
    git(root, "commit", "-am", "On main")
    git(root, "switch", "topic")
    workspace = create(root)
    assert workspace.revision("main") == workspace.base
    assert workspace.files(workspace.revision(git(root, "rev-parse", "main").strip())).read("a") == b"2"
    for missing in ("nope", "--all"):
        with pytest.raises(UsageError, match="no commit"):
            workspace.revision(missing)


def test_revisions_without_history(root, create):
    workspace = create(write(root, {"a": ""}))
    with pytest.raises(UsageError, match="not in a git repository"):
        workspace.revision("HEAD")
    git(root, "init")
    assert paths(workspace, workspace.revision("HEAD")) == []
