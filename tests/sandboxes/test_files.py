"""The contract for file access and mounts, on every backend."""

import errno
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from sandboxes.support import PYTHON, Open, put, sh

from smolforge.seams import Mount, Sandbox, SandboxError


def test_bytes_round_trip_into_new_folders(sandbox: Sandbox, copy: Path) -> None:
    data = bytes(range(256)) * 20_000
    sandbox.write("a/é \udcff/c", data)
    assert sandbox.read(f"{sandbox.root}/a/é \udcff/c", len(data)) == data == (copy / "a/é \udcff/c").read_bytes()


@pytest.mark.parametrize("mode", [0o755, 0o444])
def test_writing_keeps_the_mode_and_follows_links(sandbox: Sandbox, copy: Path, mode: int) -> None:
    file = put(copy / "file", "a longer text", mode)
    (copy / "link").symlink_to("file")
    sandbox.write("link", b"new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", mode)
    assert sorted(os.listdir(copy)) == ["file", "link"]


@pytest.mark.parametrize(
    ("path", "number"),
    [
        ("missing", errno.ENOENT),
        ("big", errno.EFBIG),
        (".", errno.EISDIR),
        ("fifo", errno.EINVAL),
        ("/dev/zero", errno.EINVAL),
        ("loop", errno.ELOOP),
        ("a\0b", errno.EINVAL),
        ("/proc/self/maps", errno.EACCES),
    ],
)
def test_reading_fails_with_the_reason(sandbox: Sandbox, path: str, number: int) -> None:
    sh(sandbox, "echo 12345 > big; mkfifo fifo; ln -s loop loop")
    with pytest.raises(OSError) as error:
        sandbox.read(path, 5)
    assert (error.value.errno, error.value.filename) == (number, path)


@pytest.mark.parametrize("path", ["fifo", "folder", "new/", "file/below"])
def test_only_regular_files_are_written(sandbox: Sandbox, path: str) -> None:
    sh(sandbox, "mkfifo fifo; mkdir folder; touch file")
    with pytest.raises(OSError):
        sandbox.write(path, b"x")


def test_resolve_follows_links_to_what_need_not_exist(sandbox: Sandbox) -> None:
    sh(sandbox, "ln -s /nowhere/else out; ln -s sub in")
    assert sandbox.resolve("out/file") == Path("/nowhere/else/file")
    assert sandbox.resolve("in/../in/new") == sandbox.root / "sub/new"


def test_mounts_are_reachable_and_never_a_change(open_sandbox: Open, copy: Path, project: Path) -> None:
    names = ["web/node_modules", "data", "settings.ini"]
    for name in ("web/node_modules/a", "data/b", "settings.ini"):
        put(project / name, "x")
    put(copy / ".gitignore", "node_modules/\ndata/\n*.ini\n")
    subprocess.run(["git", "init", "-q", copy], check=True)
    untracked = ["git", "-C", str(copy), "ls-files", "--others", "--exclude-standard"]
    first, second = (
        open_sandbox(mounts=tuple(Mount(project / name, project / name, mode) for name in names))
        for mode in ("read", "scratch")
    )
    assert sh(second, "cat web/node_modules/a data/b settings.ini") == "xxx"
    assert subprocess.check_output(untracked) == b".gitignore\n"
    second.close()
    assert sh(first, "cat web/node_modules/a data/b settings.ini") == "xxx"
    first.close()
    left = [path for path in copy.rglob("*") if ".git" not in path.parts and (path.is_symlink() or path.is_file())]
    assert left == [copy / ".gitignore"]


@pytest.mark.parametrize("path", ["deps/old", "deps/new", "file"])
def test_a_read_mount_cannot_be_written(open_sandbox: Open, project: Path, path: str) -> None:
    put(project / "deps/old")
    put(project / "file")
    sandbox = open_sandbox(mounts=tuple(Mount(project / name, project / name) for name in ("deps", "file")))
    with pytest.raises(OSError) as error:
        sandbox.write(path, b"changed")
    assert error.value.errno == errno.EROFS


def test_a_write_mount_reaches_its_source(open_sandbox: Open, project: Path, tmp_path: Path) -> None:
    within, beside = put(tmp_path / "one/a").parent, put(tmp_path / "two/a").parent
    mounts = (Mount(within, project / "out", "write"), Mount(beside, Path("/reports"), "write"))
    sh(open_sandbox(mounts=mounts, env={"REPORTS": "/reports"}), 'echo 1 > out/new; echo 2 > "$REPORTS/new"')
    assert ((within / "new").read_text(), (beside / "new").read_text()) == ("1\n", "2\n")


@pytest.mark.parametrize("planted", ["web", "web/deps"])
def test_a_planted_link_does_not_redirect_a_mount(
    open_sandbox: Open, copy: Path, project: Path, tmp_path: Path, planted: str
) -> None:
    (outside := tmp_path / "outside").mkdir()
    (copy / planted).parent.mkdir(exist_ok=True)
    (copy / planted).symlink_to(outside)
    source = put(project / "web/deps/a").parent
    sandbox = open_sandbox(mounts=(Mount(source, source),))
    left_out = any(gap.startswith("mount:") for gap in sandbox.report().not_enforced)
    assert (left_out, sandbox.run("cat web/deps/a", 60).exit) == ((True, 1) if planted == "web" else (False, 0))
    assert os.listdir(outside) == []


def test_a_missing_source_is_named(open_sandbox: Open, project: Path) -> None:
    with pytest.raises(SandboxError, match=r"gone .* does not exist"):
        open_sandbox(mounts=(Mount(project / "gone", project / "gone"),))


def test_an_editable_install_imports_the_copy(open_sandbox: Open, copy: Path, project: Path) -> None:
    venv = project / ".venv"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    put(next(venv.glob("lib/*/site-packages")) / "a.pth", f"{project}/src\n")
    put(project / "src/a.py", "print('real')")
    put(copy / "src/a.py", "print('copy')")
    sandbox = open_sandbox(mounts=(Mount(venv, venv, "scratch"),), path=(f"{venv}/bin",))
    assert sh(sandbox, "python -c 'import a'") == "copy"


@pytest.mark.skipif(not find_spec("setuptools"), reason="the finder comes from setuptools")
def test_an_editable_install_by_a_finder_imports_the_copy(open_sandbox: Open, copy: Path, project: Path) -> None:
    def finder(*arguments):  # in a process of its own, since setuptools cannot be imported after pip
        code = f"from setuptools.command.editable_wheel import _finder_template as f; print(f(*{arguments!r}))"
        return subprocess.check_output([sys.executable, "-c", code], text=True)

    venv = project / ".venv"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    site, paths = next(venv.glob("lib/*/site-packages")), {"a": f"{project}/lib/a", "b": f"{project}/lib/b"}
    put(site / "__editable___a_finder.py", finder("a", paths, {"space": [f"{project}/spaced"]}))
    put(site / "__editable__.a.pth", "import __editable___a_finder; __editable___a_finder.install()")
    for folder, word in ((project, "real"), (copy, "copy")):
        for name in ("lib/a/__init__.py", "lib/b.py", "spaced/c.py"):
            put(folder / name, f"print({word!r})")
    put(copy / "lib/a/new.py", "print('new')")
    sandbox = open_sandbox(mounts=(Mount(venv, venv, "scratch"),), path=(f"{venv}/bin",))
    assert sh(sandbox, "python -c 'import a.new, b, space.c'").split() == ["copy", "new", "copy", "copy"]


def test_a_node_workspace_links_to_the_copy(open_sandbox: Open, copy: Path, project: Path) -> None:
    modules = put(project / "node_modules/@own/other/index.js").parents[2]
    (modules / "a").symlink_to("../packages/a")
    (modules / "@own/a").symlink_to("../../packages/a")
    put(project / "packages/a/index.js", "real")
    put(copy / "packages/a/index.js", "copy")
    sandbox = open_sandbox(mounts=(Mount(modules, modules, "scratch"),))
    assert sh(sandbox, "cd node_modules; cat a/index.js @own/a/index.js @own/other/index.js") == "copycopymarker"


def test_mounted_git_history_is_readable(open_sandbox: Open, project: Path) -> None:
    git = ["git", "-C", str(project), "-c", "user.name=a", "-c", "user.email=a@b"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    assert sh(open_sandbox(mounts=(Mount(project / ".git", project / ".git"),)), "git log --format=%s") == "first"


def test_git_objects_can_be_borrowed_from_a_mount(open_sandbox: Open, copy: Path, project: Path) -> None:
    for folder in (project, copy):
        subprocess.run(["git", "init", "-q", folder], check=True)
    blob = subprocess.check_output(["git", "-C", project, "hash-object", "-w", put(project / "a")], text=True)
    put(copy / ".git/objects/info/alternates", "/run/smolforge/objects\n")
    sandbox = open_sandbox(mounts=(Mount(project / ".git/objects", Path("/run/smolforge/objects")),))
    assert sh(sandbox, f"git cat-file -p {blob}") == "marker"
