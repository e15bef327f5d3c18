"""The two ends of a folder, without any machine between them. The properties are seeded."""

import math
import os
import random
import shutil
import stat
import zlib
from base64 import b64encode
from contextlib import suppress
from itertools import pairwise

import pytest
from sandboxes.support import put

from smolforge.sandboxes.hosted.intake import Intake
from smolforge.sandboxes.hosted.remote import lines
from smolforge.sandboxes.hosted.remote.folder import Folder
from smolforge.sandboxes.hosted.remote.tree import BLOCK, FILE, FOLDER, GONE, LEFT, LINK, PART, Change, Tree
from smolforge.sandboxes.hosted.service import host_names

NAMES = ["a", "b", "a b", "é\udcff", "a\nb", "-a"]


def state(root, *, times=False):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            status = os.lstat(path)
            what = os.readlink(path) if os.path.islink(path) else None
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    what = (file.read(), status.st_mode)
            found[os.path.relpath(path, root)] = (what, status.st_ctime_ns) if times else what
    return found


@pytest.fixture
def ends(tmp_path):
    for name in ("here", "there"):
        (tmp_path / name).mkdir()
    return Tree(Folder(str(tmp_path / "here")), ["deps"]), Tree(Folder(str(tmp_path / "there")), ["deps"], remote=True)


def pull(here, there, ceiling=1 << 30):
    intake = Intake(here, ceiling)
    for change in there.changes(intake.room):
        intake.take(change)
    return intake.left


def disturb(chance, root, outside):
    path = root.joinpath(*chance.choices(NAMES[:3], k=chance.randrange(3)), chance.choice(NAMES))
    if os.path.realpath(path.parent) != str(path.parent):
        return
    action = chance.choice(["file", "file", "folder", "link", "remove", "mode"])
    with suppress(OSError):
        if action == "mode":
            if path.is_file() and not path.is_symlink():
                path.chmod(chance.choice([0o644, 0o755, 0o600]))
            return
        if path.is_symlink() or action != "file":
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "file":
            path.write_bytes(chance.randbytes(chance.choice([0, 5, 5, 5, 9000])))
        elif action == "folder":
            path.mkdir()
        elif action == "link":
            path.symlink_to(chance.choice([outside, outside / "a", "..", "a"]))


@pytest.mark.parametrize("seed", range(15))
def test_both_ends_agree_after_any_changes_and_then_have_nothing_to_send(ends, tmp_path, seed):
    chance, (here, there) = random.Random(seed), ends
    outside = put(tmp_path / "outside/a").parent
    before = state(outside, times=True)
    for _ in range(20):
        side = chance.choice(["here", "there"])
        for _ in range(chance.randrange(1, 8)):
            disturb(chance, tmp_path / side, outside)
        wanted = state(tmp_path / side)
        if side == "there":
            assert pull(here, there) == []
        for change in here.changes(math.inf):
            there.apply(change)
        assert state(tmp_path / "here") == state(tmp_path / "there") == wanted
        assert [*here.changes(math.inf), *there.changes(math.inf)] == []
    assert state(outside, times=True) == before


@pytest.mark.parametrize("seed", range(30))
def test_nothing_that_is_sent_leaves_the_copy_or_passes_the_limit(tmp_path, seed):
    chance, ceiling = random.Random(seed), 12 * BLOCK
    copy, outside = tmp_path / "box/copy", put(tmp_path / "box/outside/a").parent
    spared = [put(copy / ".git/config"), put(copy / "deps/a")]
    (copy / "b").symlink_to(outside)
    tree = Tree(Folder(str(copy)), ["deps"])
    list(tree.changes(math.inf))
    before = {path: what for path, what in state(tmp_path / "box", times=True).items() if not path.startswith("copy")}
    parts = ["a", "a", "a", "b", "b", "b", "c", "..", ".", "", "outside", ".git", ".GIT", "deps", "\0", "x" * 300]
    intake, taken = Intake(tree, ceiling), 0
    for _ in range(300):
        kind = chance.choice([FILE, FILE, PART, FOLDER, FOLDER, LINK, LINK, GONE, LEFT, b"device"])
        path = chance.choice([""] * 9 + [f"{outside}/"]) + "/".join(chance.choices(parts, k=chance.randrange(1, 4)))
        data = os.fsencode(chance.choice([outside, outside / "a", "..", "../outside", ".git", "deps"]))
        data = data if kind == LINK else bytes(chance.choice([0, 9, 5 * BLOCK, 20 * BLOCK]))
        try:
            for _ in range(chance.randrange(1, 6) if kind == PART else 1):
                intake.take(Change(kind, path, chance.choice([0o644, 0o6777, 0, -1]), data))
            taken += kind not in (LEFT, GONE)
        except (ValueError, OSError):
            tree.abandon()
            intake = Intake(tree, ceiling)
        found = [os.lstat(copy / path) for path in state(copy) if not path.startswith((".git", "deps"))]
        sizes = [max(status.st_size * stat.S_ISREG(status.st_mode), BLOCK) for status in found]
        assert sum(sizes) <= ceiling * (2 if ".smolforge-tmp" in str(state(copy).keys()) else 1)
        assert not any(status.st_mode & (stat.S_ISUID | stat.S_ISGID) for status in found)
    after = {path: what for path, what in state(tmp_path / "box", times=True).items() if not path.startswith("copy")}
    assert after == before and taken > 5
    assert [(os.listdir(file.parent), file.read_text()) for file in spared] == [
        (["config"], "marker"),
        (["a"], "marker"),
    ]


def test_changes_without_end_are_refused(ends):
    intake = Intake(ends[0], 10 * BLOCK)
    with pytest.raises(ValueError, match="more changes"):
        for _ in range(100):
            intake.take(Change(FILE, "same", 0o644, b"x"))


def test_what_does_not_fit_waits_until_it_does(ends, tmp_path):
    put(tmp_path / "there/a", "x" * 3 * BLOCK)
    put(tmp_path / "there/b", "y" * 3 * BLOCK)
    assert pull(*ends, ceiling=4 * BLOCK) == ["b"]
    (tmp_path / "there/a").unlink()
    assert pull(*ends, ceiling=4 * BLOCK) == []
    assert os.listdir(tmp_path / "here") == ["b"]


def test_what_lies_too_deep_is_named(ends, tmp_path):
    put(tmp_path.joinpath("there", *"d" * 120, "file"))
    assert [path.count("d") for path in pull(*ends)] == [100]


def test_a_large_file_arrives_whole_or_not_at_all(ends, tmp_path):
    here, there = ends
    put(tmp_path / "there/file", "old")
    pull(here, there)
    (tmp_path / "there/file").write_bytes(data := random.Random(0).randbytes(2_500_000))
    changes = list(there.changes(math.inf))
    here.apply(changes[0])
    here.abandon()
    assert (os.listdir(tmp_path / "here"), (tmp_path / "here/file").read_text()) == (["file"], "old")
    for change in changes:
        here.apply(change)
    assert (tmp_path / "here/file").read_bytes() == data


def test_caches_stay_where_they_were_made_unless_the_project_holds_them(ends, tmp_path):
    here, there = ends
    put(tmp_path / "here/vendored/node_modules/a")
    (tmp_path / "here/node_modules").mkdir()
    for change in here.changes(math.inf):
        there.apply(change)
    for name in ("node_modules/a", "target/CACHEDIR.TAG", "env/pyvenv.cfg", "__pycache__/a", ".git/a", "deps/a"):
        put(tmp_path / "there" / name)
    put(tmp_path / "there/vendored/node_modules/b")
    os.mkfifo(tmp_path / "there/pipe")
    pull(here, there)
    files = [path for path, what in state(tmp_path / "here").items() if what]
    assert sorted(files) == ["vendored/node_modules/a", "vendored/node_modules/b"]


@pytest.mark.parametrize("seed", range(5))
def test_messages_survive_any_cutting_and_stray_lines(seed):
    chance, decoder = random.Random(seed), lines.Decoder()
    messages = [[chance.randbytes(chance.choice([0, 9, 1_100_000])) for _ in range(2)] for _ in range(3)]
    stream = b"warning\n".join(b"".join(lines.encode(*message)) for message in messages)
    cuts = [0, *sorted(chance.randrange(len(stream)) for _ in range(30)), len(stream)]
    assert [found for a, b in pairwise(cuts) for found in decoder.feed(stream[a:b])] == messages
    assert decoder.complaint == b"warning\n" * 2


@pytest.mark.parametrize("piece", [b"\xff" * 8, bytes(50 << 20), None], ids=["announced", "inflated", "endless"])
def test_a_message_cannot_fill_the_memory(piece):
    with pytest.raises(ValueError, match="too l"):
        list(lines.Decoder().feed(b"~" + (b64encode(zlib.compress(piece, 1)) + b"\n" if piece else b"A" * (3 << 20))))


def test_allowed_hosts_lose_their_ports():
    entries = ["Example.org:8443", "example.org", "*.example.net", "[2001:db8::1]:80", "192.0.2.1"]
    assert host_names(entries) == ["example.org", "*.example.net", "2001:db8::1", "192.0.2.1"]
