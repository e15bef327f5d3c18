"""The contract for running commands, on every backend."""

import shutil
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sandboxes.support import PYTHON, Open, Sleeper, eventually, put, python, sh

from smolforge.sandboxes.channel import Channel
from smolforge.seams import Mount, Sandbox, SandboxError


def test_status_and_both_streams_in_order(sandbox: Sandbox) -> None:
    outcome = sandbox.run("echo 1; echo 2 >&2; echo 3 >/dev/stdout; echo 4 >/dev/stderr; exit 7", 60)
    assert (outcome.exit, outcome.output, outcome.limit) == (7, "1\n2\n3\n4\n", None)
    assert sandbox.run("kill -TERM $$", 60).exit == 143


def test_each_command_starts_at_the_root(sandbox: Sandbox, copy: Path) -> None:
    sh(sandbox, "echo made > file; cd /; export LEFT=over")
    assert sh(sandbox, "echo $PWD$LEFT") == str(sandbox.root)
    assert (copy / "file").read_text() == "made\n"


def test_input_ends_at_once(sandbox: Sandbox) -> None:
    assert sh(sandbox, "read x; echo $?") == "1"


def test_output_is_decoded_leniently(sandbox: Sandbox) -> None:
    assert sh(sandbox, r"printf 'a\377é'") == "a\ufffdé"


def test_closed_pipes_end_writers_quietly(sandbox: Sandbox) -> None:
    assert sh(sandbox, "yes | head -1") == "y"


def test_long_output_keeps_whole_characters_and_more_tail_than_head(sandbox: Sandbox) -> None:
    output = sandbox.run(python("print('<' + '€' * 5000 + '>', end='')"), 60, keep=99).output
    head, marker, tail = output.split("\n")
    assert (head, tail) == ("<" + "€" * 10, "€" * 21 + ">")
    assert "14,903 bytes left out" in marker


@pytest.mark.parametrize("size", [0, 1, 33, 34, 99])
def test_output_that_fits_is_whole(sandbox: Sandbox, size: int) -> None:
    text = "".join(map(str, range(100)))[:size]
    assert sandbox.run(f"printf '{text}'", 60, keep=99).output == text


def test_endless_output_is_stopped(sandbox: Sandbox) -> None:
    outcome = sandbox.run("yes", 120, keep=300)
    assert outcome.limit == "output"
    assert outcome.output.startswith("y\ny\n") and len(outcome.output) < 400


def test_a_200_mb_line_finishes_in_little_memory(sandbox: Sandbox) -> None:
    tracemalloc.start()
    output = sh(sandbox, "printf start; head -c 209715200 /dev/zero; printf end")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.startswith("start") and output.endswith("end")
    assert peak < 5_000_000


def test_odd_commands(sandbox: Sandbox) -> None:
    assert sh(sandbox, f"wc -c <<'END'\n{'$é ' * 100_000}\nEND\necho $#") == "400001\n0"
    assert sh(sandbox, "echo '\ud83d'") == "?"
    assert sh(sandbox, "") == ""
    refused = sandbox.run("echo \0", 60)
    assert refused.exit == 126 and "null byte" in refused.output


def test_background_processes_last_until_close(sandbox: Sandbox) -> None:
    sleeper = Sleeper()
    assert sh(sandbox, f"{sleeper.command} & (setsid {sleeper.command} &); echo ok") == "ok"
    assert eventually(lambda: sleeper.count() == 2)
    sandbox.close()
    assert sleeper.count() == 0
    with pytest.raises(SandboxError, match="closed"):
        sandbox.run("true", 60)


def test_a_chatty_server_answers_later_commands(sandbox: Sandbox, copy: Path) -> None:
    server = """
import os, socket
server = socket.create_server(("localhost", 0))
server.settimeout(60)
open("draft", "w").write(str(server.getsockname()[1])); os.rename("draft", "port")
while True:
    client = server.accept()[0]
    print("log" * 100_000, flush=True)
    client.sendall(b"pong"); client.close()
"""
    sh(sandbox, f"{python(server)} &")
    assert eventually((copy / "port").exists)
    client = "import socket; print(socket.create_connection(('localhost', int(open('port').read()))).recv(4).decode())"
    assert [sh(sandbox, python(client)) for _ in range(2)] == ["pong", "pong"]


def test_a_timeout_kills_that_command_only(sandbox: Sandbox) -> None:
    earlier, late = Sleeper(), Sleeper()
    sh(sandbox, f"{earlier.command} &")
    outcome = sandbox.run(f"trap '' TERM; echo begun; (setsid {late.command} &); {late.command}", 1)
    assert (outcome.limit, outcome.exit, outcome.output) == ("time", 137, "begun\n")
    assert (earlier.count(), late.count()) == (1, 0)


def test_an_interrupt_ends_the_command_and_leaves_the_sandbox_usable(sandbox: Sandbox) -> None:
    sleeper, waiting = Sleeper(), threading.get_ident()

    def interrupt() -> None:
        if eventually(sleeper.count):
            signal.pthread_kill(waiting, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        sandbox.run(sleeper.command, 60)
    signal.signal(signal.SIGUSR1, previous)
    assert eventually(lambda: sleeper.count() == 0)
    assert sh(sandbox, "echo next") == "next"


def test_an_interrupt_just_as_a_command_is_sent_leaves_the_sandbox_usable(sandbox: Sandbox) -> None:
    def send_and_interrupt(link, data):
        monkeypatch.undo()
        link.sendall(data)
        raise KeyboardInterrupt

    if not isinstance(getattr(sandbox, "_channel", None), Channel):
        pytest.skip("it is not reached through a socket")
    sleeper = Sleeper()
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(socket.socket, "sendall", send_and_interrupt)
        sandbox.run(sleeper.command, 60)
    assert sh(sandbox, "echo next") == "next"
    assert eventually(lambda: sleeper.count() == 0)


def test_closing_from_another_thread_ends_a_command(sandbox: Sandbox) -> None:
    sleeper = Sleeper()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, sleeper.command, 60)
        assert eventually(sleeper.count)
        sandbox.close()
        assert isinstance(running.exception(), SandboxError)
    assert sleeper.count() == 0


def test_it_outlives_the_thread_that_opened_it(open_sandbox: Open) -> None:
    with ThreadPoolExecutor() as pool:
        sandbox = pool.submit(open_sandbox).result()
    assert sh(sandbox, "sleep 0.1; echo alive") == "alive"


def test_nothing_outlives_a_killed_smolforge(backend: str, copy: Path, project: Path, tmp_path: Path) -> None:
    sleeper = Sleeper()
    program = f"""
from pathlib import Path
from smolforge.sandboxes import open_backend
from smolforge.seams import SandboxSpec
sandbox = open_backend({backend!r})(SandboxSpec(Path({str(copy)!r}), Path({str(project)!r})))
sandbox.run("(setsid {sleeper.command} &); {sleeper.command}", 60)
"""
    with subprocess.Popen(["env", f"TMPDIR={tmp_path}", sys.executable, "-c", program]) as process:
        started = eventually(lambda: sleeper.count() == 2)
        process.kill()
    assert started
    assert eventually(lambda: sleeper.count() == 0)


def test_what_test_suites_use(sandbox: Sandbox, copy: Path) -> None:
    code = """
import asyncio, concurrent.futures, getpass, os, socket, tempfile
async def echo():
    server = await asyncio.start_server(lambda reader, writer: writer.write(b"hi"), "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
    return await reader.read(2)
if __name__ == "__main__":
    assert asyncio.run(echo()) == b"hi"
    socket.socketpair(), os.openpty(), tempfile.TemporaryFile(), getpass.getuser()
    with concurrent.futures.ProcessPoolExecutor(2) as pool:
        print(sum(pool.map(abs, [-1, -2])))
"""
    put(copy / "suite.py", code)
    assert sh(sandbox, f"{PYTHON} suite.py") == "3"


def test_uv_has_a_cache(open_sandbox: Open, copy: Path) -> None:
    uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
    if uv is None:
        pytest.skip("uv is not installed")
    put(copy / "pyproject.toml", '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.8"\n')
    sandbox = open_sandbox(mounts=(Mount(Path(uv), Path(uv)),))
    assert sh(sandbox, f"{uv} run -q --offline -p {PYTHON} python -c 'print(1)'") == "1"


def test_git_commits_without_setup(sandbox: Sandbox) -> None:
    assert sh(sandbox, "git init -q && git commit -q --allow-empty -m one && git log --format=%an") == "smolforge"


def test_the_environment_is_cleared(open_sandbox: Open, project: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SOME_API_KEY", "marker-key")
    env = {"GIVEN": f"--in={project}/src:{project}2:/x{project}"}
    sandbox = open_sandbox(env=env, path=(f"{project}/bin",))
    assert "marker-key" not in sh(sandbox, "env")
    assert sh(sandbox, 'echo "$GIVEN"') == f"--in={sandbox.root}/src:{project}2:/x{project}"
    assert sh(sandbox, 'echo "$PATH"').startswith(f"{sandbox.root}/bin:")


def test_home_and_temporary_folders_are_fresh(open_sandbox: Open) -> None:
    sh(open_sandbox(), "touch ~/marker $TMPDIR/marker")
    assert sh(open_sandbox(), "test -e ~/marker -o -e $TMPDIR/marker || echo fresh") == "fresh"
