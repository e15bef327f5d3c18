"""A change as data to display."""

import os
import random

import pytest
from projects import write
from reviewing.support import go_on, stored, text_of

import smolforge
from smolforge import diffs, pruning
from smolforge.diffs import painting

POEM = "".join(f"line {number}\n" for number in range(1, 21))


def changed(tmp_path, before, after):
    run = stored(write(tmp_path / "app", before), lambda copy: write(copy, after))
    return {file.path: file for file in diffs.of_run(run).files}


def rows(file):
    return [(line.old, line.new, text_of(line)) for hunk in file.hunks for line in hunk.lines if line.kind != "context"]


@pytest.mark.parametrize("seed", range(6))
def test_the_lines_turn_each_old_file_into_the_new_one(tmp_path, seed):
    chance = random.Random(seed)
    pieces = ["", "x = 1", '"""', "diff --git a/x b/x", "@@ -1 +1 @@", "--- a/x", "+++ b/x", "\\ No newline", "-", " "]
    pieces += ["Binary files a and b differ", "rename to y", "<script>", "é\t字", "/* c", "GIT binary patch"]
    parts = ["a", " b/", "é", '"', "\\", "\t", "\n", " ", "<i>", "@@", "a/"]

    def text(lines):
        ending = chance.choice(["\n", "\r\n"])
        return (ending.join(lines) + chance.choice([ending, ending, "end"])).encode() if lines else b""

    before, after = {}, {}
    for number in range(25):
        name = f"{number}{''.join(chance.choices(parts, k=3))}{chance.choice(['.py', '.js', '.md', '.html', 'x'])}"
        lines = chance.choices(pieces, k=chance.randrange(40))
        before[name] = text(lines)
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(lines) + 1)
            lines[at : at + chance.randrange(3)] = chance.choices(pieces, k=chance.randrange(3))
        after[name] = text(lines)
    files = changed(tmp_path, before, after)
    assert files.keys() == {name for name in before if before[name] != after[name]}
    for name, file in files.items():
        old, new = (side[name].decode().replace("\r\n", "\n").splitlines(keepends=True) for side in (before, after))
        lines = [line for hunk in file.hunks for line in hunk.lines]
        for line in lines:
            whole = text_of(line) + "\n" * (not line.no_newline)
            assert {side[at - 1] for side, at in ((old, line.old), (new, line.new)) if at} == {whole}
        removed = {line.old for line in lines if line.kind == "removed"}
        added = {line.new for line in lines if line.kind == "added"}
        assert (file.removed, file.added) == (len(removed), len(added))
        stays = [line for at, line in enumerate(old, 1) if at not in removed]
        assert stays == [line for at, line in enumerate(new, 1) if at not in added]


def test_every_kind_of_file(tmp_path):
    def change(copy):
        (copy / "old name.txt").rename(copy / "new é.txt")
        (copy / "gone.txt").unlink()
        (copy / "run.sh").chmod(0o755)
        (copy / "turned").unlink()
        (copy / "turned").symlink_to("run.sh")
        write(copy, {"logo.png": b"\0\1\2", "empty": "", os.fsdecode(b"caf\xe9"): "x\n", "big": b"a\n" * 4_300_000})

    before = {"old name.txt": POEM, "gone.txt": "bye\n", "run.sh": "ls\n", "turned": "text\n", "logo.png": b"\0"}
    found = diffs.of_run(stored(write(tmp_path / "app", before), change))
    assert {f.path: (f.status, f.old_path, f.omitted, *f.notes) for f in found.files} == {
        "big": ("added", None, "too_large", "8,600,000 bytes."),
        "caf\\xe9": ("added", None, None),
        "empty": ("added", None, None),
        "gone.txt": ("deleted", None, None),
        "logo.png": ("modified", None, "binary", "1 → 3 bytes."),
        "new é.txt": ("renamed", "old name.txt", None),
        "run.sh": ("modified", None, None, "Now executable."),
        "turned": ("modified", None, None, "Now a symbolic link. The line shown is its target."),
    }
    assert rows(found.files[-1]) == [(1, None, "text"), (None, 1, "run.sh")]
    assert (found.added, found.removed) == (2, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_files_as_people_save_them_read_the_same(tmp_path, encoding, ending):
    before, after = ({"a.py": f"import é{ending}x = {n}{ending}".encode(encoding)} for n in (1, 2))
    lines = changed(tmp_path, before, after)["a.py"].hunks[0].lines
    assert [text_of(line) for line in lines] == ["import é", "x = 1", "x = 2"]
    assert (lines[0].tokens[0], lines[2].tokens[-1]) == (("keyword", "import"), ("number", "2"))


def test_what_would_not_show_is_said(tmp_path):
    after = {"a": b"one\r\n", "b": b"\xef\xbb\xbfone\n", "c.py": "x = '\u202e\x1b<b>'\n", "d": b"one"}
    files = changed(tmp_path, dict.fromkeys("abd", "one\n"), after)
    assert files["a"].notes == ("Line endings changed from LF to CRLF.",)
    assert (files["b"].notes, files["d"].notes) == (("A byte order mark was added.",), ())
    tokens = files["c.py"].hunks[0].lines[0].tokens
    assert tokens[-3:] == (("hidden", "<U+202E>"), ("hidden", "<U+001B>"), ("string", "<b>'"))


def test_a_hunk_that_starts_inside_a_string_is_painted_as_one(tmp_path):
    code = "x = 0\n" * 400 + f'def f():\n    """\n{POEM}    """\n    return 1\n'
    (hunk,) = changed(tmp_path, {"a.py": code}, {"a.py": code.replace("return 1", "return 2")})["a.py"].hunks
    assert hunk.lines[0].tokens == (("string", "line 19"),)
    assert [line.tokens[1] for line in hunk.lines[-2:]] == [("keyword", "return")] * 2


def test_long_lines_and_late_ones_are_plain():
    lexer, long = painting.lexer_for("a.js"), "var a;" * 1000
    assert painting.paint(lexer, [long, "1"], float("inf")) == [(("", long),), (("number", "1"),)]
    assert painting.paint(lexer, ["1", "2"], 0) == [(("", "1"),), (("", "2"),)]


def test_a_large_file_is_listed_and_can_be_asked_for_alone(tmp_path):
    run = stored(write(tmp_path / "app", {"a": ""}), lambda copy: write(copy, {"a": "x\n" * 10_001, "b": "y\n"}))
    large, small = diffs.of_run(run).files
    assert (large.omitted, large.added, large.hunks, rows(small)) == ("too_large", 10_001, (), [(None, 1, "y")])
    assert len(rows(diffs.of_run(run, path="a").files[0])) == 10_001
    with pytest.raises(smolforge.UsageError, match="not part of the change"):
        diffs.of_run(run, path="c")


def test_it_follows_a_running_run_and_outlasts_gc(tmp_path):
    run = stored(write(tmp_path / "app", {"a.py": "x = 1\n"}))
    assert diffs.of_run(run).files == ()
    go_on(run, lambda copy: write(copy, {"a.py": "x = 2\n", "b.bin": b"\0"}))
    live = diffs.of_run(run)
    assert rows(live.files[0]) == [(1, None, "x = 1"), (None, 1, "x = 2")]
    list(pruning.prune(0, unapplied=True))
    assert smolforge.list_runs()[0].pruned
    pruned = diffs.of_run(run)
    assert (pruned.files[0], pruned.files[1].omitted) == (live.files[0], "binary")
