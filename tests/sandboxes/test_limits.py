"""The contract for limits, on every backend. Each load is small and ends by itself."""

import shutil
import time
from pathlib import Path

import pytest
from sandboxes.support import Open, Sleeper, eventually, put, python, sh

from smolforge.seams import Limits


def hog(megabytes: int) -> str:
    return python(f"import time; held = b'x' * ({megabytes} << 20); time.sleep(20)")


@pytest.mark.parametrize("command", [hog(200), f"for i in 1 2 3 4; do {hog(50)} & done; wait"], ids=["one", "sum"])
def test_memory(open_sandbox: Open, command: str) -> None:
    sandbox = open_sandbox(limits=Limits(memory_mb=128))
    assert sandbox.run(command, 60).limit == "memory"
    assert sh(sandbox, "echo next") == "next"


def test_reserved_and_shared_memory_is_not_overcounted(open_sandbox: Open) -> None:
    code = """
import mmap, os, time
reserved = mmap.mmap(-1, 512 << 20, mmap.MAP_PRIVATE)
held = b"x" * (60 << 20)
os.fork(); os.fork(); time.sleep(0.4)
"""
    assert open_sandbox(limits=Limits(memory_mb=128)).run(python(code), 60).limit is None


def test_a_limit_hit_between_commands_is_told(open_sandbox: Open, copy: Path) -> None:
    sandbox, sleeper = open_sandbox(limits=Limits(memory_mb=128)), Sleeper()
    sh(sandbox, f"{sleeper.command} & (until test -e go; do sleep 0.05; done; {hog(200)}) &")
    assert eventually(sleeper.count)
    put(copy / "go")
    assert eventually(lambda: sleeper.count() == 0)
    assert "went over the memory limit" in sh(sandbox, "true")


def test_processes(open_sandbox: Open) -> None:
    sandbox, sleeper = open_sandbox(limits=Limits(processes=16)), Sleeper()
    assert sandbox.run(f"for i in $(seq 40); do {sleeper.command} & done; wait", 60).limit == "processes"
    assert eventually(lambda: sleeper.count() == 0)
    assert sh(sandbox, "for i in $(seq 40); do (true &); sleep 0.01; done; echo reaped") == "reaped"


def test_one_large_file(open_sandbox: Open, copy: Path) -> None:
    sandbox = open_sandbox(limits=Limits(disk_mb=4))
    assert sandbox.run("head -c 20000000 /dev/zero > big", 60).limit == "disk"
    assert (copy / "big").stat().st_size <= 4 << 20


def test_what_reaches_the_copy_before_the_first_command_is_not_counted(open_sandbox: Open, copy: Path) -> None:
    sandbox = open_sandbox(limits=Limits(disk_mb=4))
    if sandbox.report().backend != "bwrap":
        pytest.skip("only bubblewrap is launched before the copy is whole")
    (copy / "late").write_bytes(bytes(20 << 20))
    time.sleep(0.02)  # past the clock's tick
    assert sh(sandbox, "echo hi") == "hi"


@pytest.mark.parametrize("folder", [".", "$TMPDIR", "$HOME"])
def test_many_files_and_cleaning_up(open_sandbox: Open, folder: str) -> None:
    sandbox = open_sandbox(limits=Limits(disk_mb=4))
    fill = f"for i in $(seq 20); do head -c 1000000 /dev/zero > {folder}/f$i; done; sleep 20"
    assert sandbox.run(fill, 60).limit == "disk"
    assert sh(sandbox, f"sleep 0.1; rm {folder}/f*; echo clean") == "clean"


def test_what_the_project_already_holds_is_free(open_sandbox: Open, copy: Path) -> None:
    put(copy / "data", "x" * 8_000_000)
    churn = "for i in 1 2 3 4; do head -c 2000000 data > part; sleep 0.06; rm part; sleep 0.06; done"
    assert open_sandbox(limits=Limits(disk_mb=4)).run(churn, 60).limit is None


def test_a_failed_write_leaves_the_old_content(open_sandbox: Open, copy: Path) -> None:
    file = put(copy / "file", "old")
    with pytest.raises(OSError, match="too large"):
        open_sandbox(limits=Limits(disk_mb=1)).write("file", bytes(2 << 20))
    assert (file.read_text(), list(copy.iterdir())) == ("old", [file])


@pytest.mark.parametrize(
    "command",
    [
        "node -e 'new WebAssembly.Memory({initial: 1}); console.log(42)'",
        "go version >/dev/null && echo 42",
        "rustc - -o m <<< 'fn main() { println!(\"42\") }' && ./m",
        "java -version 2>/dev/null && echo 42",
    ],
    ids=lambda command: command.split()[0],
)
def test_runtimes_that_reserve_much_still_run(open_sandbox: Open, command: str) -> None:
    if not shutil.which(command.split()[0]):
        pytest.skip("not installed")
    assert sh(open_sandbox(limits=Limits(memory_mb=512)), command) == "42"
