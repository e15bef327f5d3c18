"""The scope's rules on their own: confining a snapshot, and censoring a check's output."""

import random
from types import SimpleNamespace

from smolforge.events import Settings
from smolforge.workspace import Workspace, censor
from smolforge.workspace.censor import MARK, Censor

NAMES = ("a", "a.py", "b/a", "b/a.py", "b/c/d.py", "a.py/x", "b", "c/ü.py", "c/sp ace")
GLOBS = ("*.py", "b/", "/a", "c/**", "*", "!b/c/", "!a.py", "./b/a")


def scramble(workspace, tree, rng):
    for path in rng.sample(NAMES, 5):
        tree = workspace.derive(tree, {path: rng.choice([None, b"1", b"2"])})
    return tree


def test_no_state_of_the_copy_gives_a_snapshot_with_a_change_outside_the_scope(tmp_path):
    rng = random.Random(5)
    for number in range(8):
        root = tmp_path / f"project{number}"
        for path in ("a", "a.py", "b/a", "b/c/d.py", "c/ü.py"):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(path)
        workspace = Workspace.create(root, tmp_path / f"state{number}")
        whole = Workspace.open(tmp_path / f"state{number}")  # stands for a command, which no scope holds back
        write = (rng.choice(GLOBS[:5]), rng.choice(GLOBS)) if number % 4 else ()
        workspace.narrow(Settings(read=("b/c/",) * (number % 2 == 0), write=write), SimpleNamespace(events=[]))
        for _ in range(3):
            whole.restore(wanted := scramble(whole, whole.snapshot(), rng))
            tree = workspace.snapshot()
            assert all(workspace.may_change(file.path) for file in workspace.changes(workspace.base, tree))
            assert tree == workspace.confine(wanted) == workspace.snapshot()
            assert whole.snapshot() == workspace.seen(tree)
        workspace.close()
        whole.close()


def files(**contents):
    return SimpleNamespace(paths=sorted(contents), read=contents.get)


def test_quoted_lines_of_hidden_files_are_censored_and_shared_ones_are_not():
    hidden = "import pytest\r\n    total = price * 3\r\n}\r\n".encode("utf-16")
    text = Censor(files(hidden=hidden, open=b"import pytest\n"), files(open=b"import pytest\n")).text
    for gutter in ("", "    ", ">       ", "E   ", "> 12 | ", "src/a.c:12:3: "):
        assert text(f"first\n{gutter}total = price * 3\nlast") == f"first\n{gutter}{MARK}\nlast"
    assert text("import pytest\n}\nassert 3 == 4") == "import pytest\n}\nassert 3 == 4"


def test_past_its_allowance_the_censor_reads_the_files_that_are_named(monkeypatch):
    monkeypatch.setattr(censor, "_MOST_FILES", 0)
    text = Censor(files(**{"lib/late.py": b"return secret\n"}), files()).text
    assert text('File "/p/lib/late.py", line 1\n  return secret') == f'File "/p/lib/late.py", line 1\n  {MARK}'
