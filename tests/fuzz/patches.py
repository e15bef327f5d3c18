"""A fuzz target for reading patches, with git itself as the writer."""

import subprocess
import tempfile

from smolforge.diffs.parsing import parse

NAMES = [b"a", b"b", b" ", b" b", b'"', b"\\", b"\t", b"\n", b"\r", b"\xff", "é".encode(), b"d/a", b"rename to "]
LINES = [
    *(b"a\n", b"b\n", b"\n", b"c\r\n", b"\r", b"\xff", b"end", b"same\n" * 9, b"\\ No newline at end of file\n"),
    *(b"diff --git a/a b/a\n", b"@@ -1 +1 @@\n", b"-- a/a\n", b"GIT binary patch\n", b"Binary files a\n", b"\0"),
]


def _patch(trees, options):
    script = b""
    for tree in trees:
        script += b"commit refs/heads/a\ncommitter a <a> 0 +0000\ndata 0\ndeleteall\n"
        for path, (mode, data) in tree.items():
            quoted = b"".join(b"\\%03o" % byte for byte in path)
            script += b'M %b inline "%b"\ndata %d\n%b\n' % (mode.encode(), quoted, len(data), data)
    with tempfile.TemporaryDirectory() as folder:
        command = f"git init -q --bare --template= && git fast-import --quiet && git {options} -r -p a~ a"
        return subprocess.run(command, shell=True, cwd=folder, input=script, capture_output=True, check=True).stdout


def _side(file, signs):
    """The lines that the hunks show of one side, by their index."""
    lines = {}
    for hunk in file.hunks:
        at, rows = (hunk.old_start if b"-" in signs else hunk.new_start) - 1, hunk.body.split(b"\n")[1:]
        shown = [row[1:] for row in rows if row[:1] in signs]
        assert len(shown) == (hunk.old_lines if b"-" in signs else hunk.new_lines)
        lines |= dict(enumerate(shown, at))
    return lines


def patches(draw):
    """Every changed file is read with its name, its modes and its own lines, whatever those look like."""

    def entry():
        return draw.pick(["100644", "100755", "120000"]), draw.text(LINES, 8)

    old = {b"f" + draw.text(NAMES, 3) + b"x": entry() for _ in range(draw.below(6))}
    new = {b"f" + draw.text(NAMES, 3) + b"x": draw.pick([entry(), *old.values()]) for _ in range(draw.below(3))}
    for path, (mode, data) in old.items():
        if not draw.one_in(3):
            new[path] = draw.pick([entry(), (mode, draw.text(LINES, 1).join(draw.split(data, 3))), (entry()[0], data)])
    quoting = f"-c core.quotePath={draw.pick(['true', 'false'])}"
    options = draw.pick(["--full-index --find-renames", "--binary --no-renames"])
    files = parse(_patch([old, new], f"{quoting} diff-tree {options}"))
    old, new = ({path.decode(errors="backslashreplace"): each for path, each in tree.items()} for tree in (old, new))
    changed = {path for path in old | new if old.get(path) != new.get(path)}
    assert sorted(path for file in files for path in (file.path, file.old_path) if path) == sorted(changed)
    for file in files:
        before, after = old.get(file.old_path or file.path, ("", b"")), new.get(file.path, ("", b""))
        assert before == after or (file.old_mode, file.new_mode) == (before[0], after[0])
        assert file.is_binary or file.hunks or before[1] == after[1]
        for (_, data), signs in ((before, b" -"), (after, b" +")):
            assert _side(file, signs).items() <= dict(enumerate(data.split(b"\n"))).items()
