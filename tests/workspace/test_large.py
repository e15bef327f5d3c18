"""The short cuts for large projects give what the plain ways give."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from model_server import call
from projects import solve
from workspace.folders import changed, contents, git, repository, write

from smolforge.workspace import Workspace, copies, first, stamps, watch
from smolforge.workspace.git import Git
from smolforge.workspace.scan import Look, Scanner

NAMES = ("a", "b", "a.b", "a-", "x.log", ".gitignore", "pyvenv.cfg", "target", "Cargo.toml", "é", "\udcff")
RULES = ("*.log", "b", "!x.log", "a/", ".gitignore", "")


def disturb(folder, chance, *, links=True):
    def some_path():
        return folder.joinpath(*chance.choices(NAMES[:3], k=chance.randrange(3)), chance.choice(NAMES))

    def rewrite_in_place():
        before = path.stat()
        path.write_bytes(chance.randbytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def create():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(chance.sample(RULES, 2)))

    files = sorted(path for path in folder.rglob("*") if ".git" not in path.parts and not path.is_symlink())
    path = chance.choice(files) if files and chance.random() < 0.5 else some_path()
    actions = (
        *(create, create, create, rewrite_in_place, rewrite_in_place, path.unlink),
        lambda: shutil.rmtree(path),
        lambda: path.rename(some_path()),
        lambda: path.chmod(path.stat().st_mode ^ 0o100) if path.is_file() else None,
        lambda: path.symlink_to("nowhere"),
        lambda: os.link(path, some_path()) if links else None,
    )
    with suppress(OSError):
        chance.choice(actions)()


def let_the_clock_tick(folder):
    """Or else no folder would be old enough to be taken for unchanged."""
    (clock := folder / "tick").touch()
    began = clock.stat().st_ctime_ns
    while clock.stat().st_ctime_ns == began:
        clock.touch()


@pytest.mark.parametrize("seed", range(4))
def test_a_snapshot_equals_one_made_from_scratch(root, create, tmp_path, seed):
    chance = random.Random(seed)
    workspace = create(write(root, {"a/a/a": "1", "a/b/x.log": "2", "b/a.b": "3"}))
    trees = [workspace.base]
    for _ in range(40):
        for _ in range(chance.randrange(4)):
            disturb(workspace.copy, chance)
        if chance.random() < 0.7:
            let_the_clock_tick(tmp_path)
        trees.append(workspace.snapshot())
        with closing(Workspace.open(workspace.copy.parent)) as fresh:
            assert fresh.snapshot() == trees[-1]
    assert len(set(trees)) > 5


@pytest.fixture
def watched(root, create, monkeypatch, tmp_path):
    monkeypatch.setattr(copies, "WATCHED_FROM", 0)
    workspace = create(write(root, {"a/a/a": "1", "a/b/x.log": "2", "b/a.b": "3"}))
    let_the_clock_tick(tmp_path)
    workspace.snapshot()
    assert workspace.snapshot(quick=True) == workspace.base
    return workspace


def from_scratch(workspace):
    with closing(Workspace.open(workspace.copy.parent)) as fresh:
        return fresh.snapshot()


@pytest.mark.parametrize(("seed", "most"), [(0, 800), (1, 800), (2, 800), (3, 16), (4, 0)])
def test_a_quick_snapshot_equals_one_made_from_scratch(watched, tmp_path, monkeypatch, seed, most):
    monkeypatch.setattr(watch, "_LIMIT", write(tmp_path, {"limit": str(most)}) / "limit")
    chance, trees = random.Random(seed), set()
    watched.restore(watched.base)
    for _ in range(60):
        for _ in range(chance.randrange(4)):
            disturb(watched.copy, chance, links=False)
        let_the_clock_tick(tmp_path)
        trees.add(tree := watched.snapshot(quick=chance.random() < 0.9))
        assert tree == from_scratch(watched)
    assert len(trees) > 5


@pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify")
def test_a_quick_snapshot_checks_only_folders_in_which_something_happened(watched, monkeypatch):
    checked, holds = [], Look.holds
    monkeypatch.setattr(Look, "holds", lambda look, folder: checked.append(look.visit[0]) or holds(look, folder))
    write(watched.copy, {"a/a/a": "x"})
    assert (changed(watched, watched.base, watched.snapshot(quick=True)), checked) == ({"a/a/a": "modified"}, ["a/a"])


@pytest.mark.parametrize("how", ["moved", "deleted while open", "flooded"])
def test_a_folder_that_is_replaced_is_watched_anew(watched, tmp_path, how):
    held = os.open(watched.copy / "a/a", os.O_RDONLY)
    if how == "flooded":
        for number in range(20_000):
            os.utime(watched.copy / ("a/a/a", "b/a.b")[number % 2])
    if how == "deleted while open":
        shutil.rmtree(watched.copy / "a")
    else:
        (watched.copy / "a").rename(tmp_path / "away")
    for text in "456":
        write(watched.copy, {"a/a/a": text})
        let_the_clock_tick(tmp_path)
        assert watched.files(watched.snapshot(quick=True)).read("a/a/a") == text.encode()
    os.close(held)


def test_a_python_without_ctypes_checks_every_folder(watched, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctypes", None)
    watched.restore(watched.base)
    for text in "45":
        write(watched.copy, {"a/a/a": text})
        assert watched.files(watched.snapshot(quick=True)).read("a/a/a") == text.encode()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify")
def test_closing_gives_the_watches_back(watched):
    link = f"/proc/self/fd/{watched._working._watch._descriptor}"
    assert "inotify" in os.readlink(link)
    watched.close()
    assert not os.path.lexists(link)


def test_the_verdict_is_on_what_a_quick_snapshot_has_missed(cart, monkeypatch):
    monkeypatch.setattr(copies, "WATCHED_FROM", 0)
    write(cart, {"data/a.txt": "old\n"})
    commands = ("mkdir x; ln data/a.txt x/link", "sleep 0.1; true", "echo", "echo new > x/link")
    result, _ = solve(cart, [*(call("sh", command=command) for command in commands), "Done."], no_check=True)
    assert "-old\n+new" in result.diff


def test_only_changed_folders_are_listed_and_no_change_needs_no_git(root, create, tmp_path, monkeypatch):
    workspace = create(write(root, {"a/1": "1", "b/2": "2", "b/c/3": "3"}))
    let_the_clock_tick(tmp_path)
    workspace.snapshot()
    listed, list_folder = [], Scanner._list
    monkeypatch.setattr(Scanner, "_list", lambda *given: listed.append(given[2][0]) or list_folder(*given))
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", None)
        assert (workspace.snapshot(), listed) == (workspace.base, [])
    write(workspace.copy, {"b/2": "x"})
    assert (changed(workspace, workspace.base, workspace.snapshot()), listed) == ({"b/2": "modified"}, ["b"])


def test_the_first_snapshot_is_what_git_makes_and_its_packs_are_sound(root, create):
    chance = random.Random(0)
    sizes = (0, 15, 16, 2047, 2048, 65535, 65536, 2 << 20, 9 << 20)
    write(root, {"a/b": "same", "a.b": "same", "a-/é": "", "a0": "", "\udcff/x": "1"})
    for size in sizes:
        (root / f"size{size}").write_bytes(chance.randbytes(size))
    (root / "link").symlink_to("a/b")
    (root / "a0").chmod(0o755)
    workspace = create(root)
    assert workspace.base == git(repository(root, {}), "rev-parse", "HEAD^{tree}").strip()
    assert contents(workspace.copy) == contents(root)
    for index in (snapshots := workspace.copy.with_name("snapshots")).glob("objects/pack/*.idx"):
        Git.private(snapshots).run("verify-pack", str(index))


@pytest.fixture
def large(root):
    attributes = "* text eol=crlf ident\n*.txt working-tree-encoding=UTF-16\n"
    files = {f"d{number % 7}/{number}.txt": f"$Id$ {number}\n" for number in range(320)}
    return write(root, {**files, ".gitattributes": attributes, "git~1": "", ".gitignore": "*.log"})


@pytest.mark.parametrize("git_refuses", [False, True])
def test_a_copy_that_is_written_meanwhile_is_exact(large, create, git_refuses):
    if git_refuses:
        git(large, "init")
        (large / ".gitmodules").symlink_to("git~1")
    workspace = create(large, wait=False)
    assert not workspace.is_copied
    assert workspace._filling.has_worked() != git_refuses
    workspace.finish_copy()
    assert workspace.snapshot() == workspace.base
    assert workspace.is_copied
    assert contents(workspace.copy) == contents(large)


def test_a_copy_that_was_cut_off_is_not_taken_for_deletions(large, create):
    workspace = create(large, wait=False)
    workspace.close()
    shutil.rmtree(workspace.copy / "d3", ignore_errors=True)
    with closing(Workspace.open(workspace.copy.parent)) as again:
        assert again.snapshot() == workspace.base
        assert not (workspace.copy / "d3").exists()
        again.finish_copy()
        assert again.snapshot() == workspace.base
    assert contents(workspace.copy) == contents(large)


@pytest.fixture
def earlier(root, create, monkeypatch):
    """The state of a run whose project fills four packs, and has settled."""
    monkeypatch.setattr(stamps, "SETTLED_NS", 0)
    monkeypatch.setattr(first, "SHARED_FROM", 1000)
    write(root, {str(number): str(number) * 3000 for number in range(4)})
    let_the_clock_tick(root.parent)
    return create(root).copy.parent


def shared(workspace, earlier):
    own, others = ({p.stat().st_ino for p in at.glob("snapshots/**/*.pack")} for at in (workspace.copy.parent, earlier))
    return len(own & others)


def test_a_later_run_shares_only_unchanged_packs_and_outlives_the_earlier(root, create, earlier):
    before = (root / "0").stat()
    write(root, {"0": "x" * 3000})
    os.utime(root / "0", ns=(before.st_atime_ns, before.st_mtime_ns))
    (root / "1").unlink()
    workspace = create(root, earlier=lambda: earlier)
    assert shared(workspace, earlier) == 2
    assert not any(b"1111" in pack.read_bytes() for pack in workspace.copy.parent.rglob("*.pack"))
    shutil.rmtree(earlier)
    assert workspace.base == create(root).base
    with closing(Workspace.open(workspace.copy.parent)) as again, again.checkout(again.base) as folder:
        assert contents(folder) == contents(root)


def test_files_that_were_just_written_do_not_keep_the_others_from_being_shared(root, create, monkeypatch):
    monkeypatch.setattr(stamps, "SETTLED_NS", 0)
    monkeypatch.setattr(first, "SHARED_FROM", 1000)
    write(root, {f"{folder}/old": folder * 1000 for folder in "abcd"})
    let_the_clock_tick(root.parent)
    write(root, {f"{folder}/new": folder.upper() * 1000 for folder in "abcd"})
    with monkeypatch.context() as patch:
        patch.setattr(stamps, "now", lambda: (root / "a/new").stat().st_ctime_ns)
        earlier = create(root).copy.parent
    assert shared(create(root, earlier=lambda: earlier), earlier) == 2


@pytest.mark.parametrize("damage", ["packs.marshal", "snapshots/**/*.pack", "snapshots/**/*.idx", "no links"])
def test_what_cannot_be_shared_is_stored_anew(root, create, earlier, monkeypatch, damage):
    def refuse(*_):
        raise OSError("cross-device link")

    for path in earlier.glob(damage):
        os.truncate(path, path.stat().st_size - 30)
    if damage == "no links":
        monkeypatch.setattr(os, "link", refuse)
    workspace = create(root, earlier=lambda: earlier)
    assert (shared(workspace, earlier), contents(workspace.copy)) == (0, contents(root))
