"""Reading the user's folder again, and merging two states of the project."""

import os
import random
import shutil

import pytest
from workspace.folders import LINES, changed, git, paths, repository, script, write

from smolforge.seams import UsageError
from smolforge.workspace import Workspace, stamps, sync


def test_an_unchanged_folder_is_the_base_and_a_changed_one_is_what_a_new_run_would_take(root, create):
    repository(root, {"a.py": "a\n", "gone": "", ".gitignore": "*.log\nout/\n", "kept.log": "tracked\n"})
    workspace = create(root)
    assert workspace.folder_now() == workspace.base

    write(root, {"a.py": "b\r\n", "new/\udcff": b"\0", ".env": "KEY=1", "x.log": "", "out/a": "", "forced.log": ""})
    write(root, {"__pycache__/a.pyc": "", "notes.txt": "", ".git/info/exclude": "notes.txt\n"})
    git(root, "add", "--force", "forced.log")
    script(root / "run.sh", "true")
    (root / "gone").unlink()
    (root / "link").symlink_to("../outside")
    os.mkfifo(root / "pipe")

    now = workspace.folder_now()
    assert now == create(root).base
    assert paths(workspace, now) == [".gitignore", "a.py", "forced.log", "kept.log", "link", "new/\\xff", "run.sh"]
    workspace.restore(now)
    assert workspace.snapshot() == now


def test_a_folder_that_is_yet_to_be_made_is_empty_but_one_that_vanished_is_refused(root, create):
    new = create(root)
    assert new.folder_now() == new.base
    old = create(write(root, {"a": "1"}))
    assert paths(new, new.folder_now()) == ["a"]
    shutil.rmtree(root)
    assert new.folder_now() == new.base
    with pytest.raises(UsageError, match="is gone"):
        old.folder_now()


def test_the_size_limit_holds(root, create):
    workspace = create(write(root, {"a": "1"}), max_mb=1)
    write(root, {"data/big": bytes(2 << 20)})
    with pytest.raises(UsageError, match=r"too large to copy.*data/"):
        workspace.folder_now()


def test_what_is_mounted_stays_out_when_it_is_no_longer_ignored(root, create):
    workspace = create(write(root, {".gitignore": "fixtures/\n", "fixtures/a.json": "{}"}))
    (root / ".gitignore").unlink()
    assert changed(workspace, workspace.base, workspace.folder_now()) == {".gitignore": "deleted"}


def test_only_changed_files_are_read_even_by_another_process(root, create, monkeypatch):
    monkeypatch.setattr(stamps, "SETTLED_NS", -(10**10))
    state = create(write(root, {"a": "1", "b": "2"})).copy.parent
    read, take = [], sync.take
    monkeypatch.setattr(sync, "take", lambda *given: read.append(given[2]) or take(*given))
    write(root, {"b": "33"})
    workspace = Workspace.open(state)
    first = workspace.folder_now()
    assert (workspace.folder_now(), read) == (first, ["b"])
    (state / "folder.json").write_text("{")
    assert workspace.folder_now() == first
    workspace.close()


def test_an_edit_within_one_tick_of_a_coarse_clock_is_seen(root, create, monkeypatch):
    monkeypatch.setattr(stamps, "_stamp", lambda status: "the same")
    workspace = create(write(root, {"a": "0"}))
    monkeypatch.setattr(stamps, "now", lambda: (root / "a").stat().st_ctime_ns + 2 * 10**9)
    workspace.folder_now()
    for text in "123":
        write(root, {"a": text})
        assert workspace.files(workspace.folder_now()).read("a") == text.encode()


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
def test_a_file_that_cannot_be_read_is_not_taken_as_deleted(root, create):
    workspace = create(write(root, {"a": "1"}))
    (root / "a").chmod(0)
    assert workspace.folder_now() == workspace.base


def merged(workspace, base, ours, theirs):
    tree, clashes = workspace.merge(*(workspace.derive(workspace.base, side) for side in (base, ours, theirs)))
    files = workspace.files(tree)
    return {path: files.read(path) for path in files.paths}, clashes


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "clashes"),
    [
        ({"a": b"\0x"}, {"a": b"\0y"}, {"a": b"\0z"}, ("a",)),
        ({"a": b"x"}, {"a": b"y"}, {}, ("a",)),
        ({"a": b"x"}, {}, {"a": b"z"}, ("a",)),
        ({}, {"a": b"y"}, {"a": b"z"}, ("a",)),
        ({}, {"a": b"y"}, {"a/b": b"z"}, ("a",)),
        ({}, {"a/b/c": b"y", "a/d": b"y"}, {"a": b"z"}, ("a/b/c", "a/d")),
        ({"a": b"x"}, {"a/b": b"y"}, {"a": b"z"}, ("a", "a/b")),
        ({"a/b": b"x"}, {"a": b"y"}, {"a/b": b"x", "a/c": b"z"}, None),
    ],
)
def test_theirs_wins_where_there_are_no_lines_to_merge(root, create, base, ours, theirs, clashes):
    expected = (theirs, clashes) if clashes else ({"a/c": b"z"}, ("a",))
    assert merged(create(root), base, ours, theirs) == expected


def test_a_mode_from_one_side_and_lines_from_the_other(root, create):
    workspace = create(write(root, {"a": LINES}))
    (root / "a").chmod(0o755)
    ours = workspace.derive(workspace.base, {"a": b"new\n"})
    tree, clashes = workspace.merge(workspace.base, ours, workspace.folder_now())
    workspace.restore(tree)
    assert (clashes, (workspace.copy / "a").read_text(), os.access(workspace.copy / "a", os.X_OK)) == (
        (),
        "new\n",
        True,
    )


def test_random_edits_of_lines_all_arrive_unless_theirs_changed_the_same(root, create):
    workspace, rng = create(root), random.Random(5)
    for _ in range(25):
        end = rng.choice((b"\n", b"\r\n"))
        sides, expected, clashes = ({}, {}, {}), {}, set()
        for path in ("a", "d/b"):
            texts = [b""] * 4
            for number in range(6):
                old = b"old \xf1 %d%b" % (number, end)
                ours, theirs = (rng.choice((old, old, b"", old.replace(b"old", who))) for who in (b"ours", b"theirs"))
                if len({old, ours, theirs}) == 3:
                    clashes.add(path)
                gap = b"".join(b"gap %d %d%b" % (number, line, end) for line in range(4))
                versions = (old, ours, theirs, ours if theirs == old else theirs)
                texts = [text + line + gap for text, line in zip(texts, versions, strict=True)]
            for side, text in zip((*sides, expected), texts, strict=True):
                side[path] = text
        assert merged(workspace, *sides) == (expected, tuple(sorted(clashes)))


def test_random_trees_keep_every_change_of_theirs_and_report_every_loss_of_ours(root, create):
    workspace, rng = create(root), random.Random(6)

    def tree():
        names = [rng.choice(shapes) for shapes in (((), ("a",), ("a/b",), ("a/b/c", "a/d")), ((), ("e",), ("e/f",)))]
        return {path: rng.choice((b"1\n", b"2\n", b"3\n")) for group in names for path in group}

    for _ in range(40):
        base, ours, theirs = tree(), tree(), tree()
        result, clashes = merged(workspace, base, ours, theirs)
        for path in {*base, *ours, *theirs}:
            is_theirs = theirs.get(path) != base.get(path) or path in clashes
            assert result.get(path) == (theirs if is_theirs else ours).get(path)
            assert (path in clashes) == (ours.get(path) not in (base.get(path), result.get(path)))
