"""The one contract of every backend: the protocol, and each guarantee wherever a sandbox's report claims it.

Inside, it needs a POSIX shell, coreutils and python3. Every target is a file, server or process that the test made,
and every load is small and ends by itself, so a guard that fails does no harm.
"""

import errno
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest
from sandboxes.rigs import RIGS
from sandboxes.support import Sleeper, attempt, eventually, put, sh

from smolforge.sandboxes.guarantees import GUARANTEES
from smolforge.seams import Limits, Mount, SandboxError


@pytest.fixture(params=RIGS)
def rig(request):
    return RIGS[request.param](request)


@pytest.fixture
def backend(rig):
    return rig.backend


@pytest.fixture
def claiming(rig, open_sandbox):
    """Opens a sandbox, and skips the test unless it claims these guarantees."""

    def open_one(*guarantees, **fields):
        if unproven := set(guarantees) & set(rig.unproven):
            pytest.skip(f"this set-up cannot show {min(unproven)}")
        sandbox = open_sandbox(**{**rig.fields, **fields})
        if lacking := set(guarantees) - set(sandbox.report().holds):
            pytest.skip(f"{min(lacking)} is not claimed")
        return sandbox

    return open_one


def remarks_on(sandbox, topic):
    return any(gap.startswith(f"{topic}:") for gap in sandbox.report().not_enforced)


def test_the_report_accounts_for_every_guarantee(claiming, rig):
    report = claiming().report()
    assert report.backend == rig.backend
    assert sorted((*report.holds, *report.lacks)) == sorted(GUARANTEES)
    assert set(report.lacks) <= {gap.partition(":")[0] for gap in report.not_enforced}


def test_commands_and_files(claiming, copy):
    put(copy / "given", "one")
    put(copy / "doomed")
    sandbox = claiming()
    outcome = sandbox.run("cat given; echo two >&2; rm doomed; echo made > made; chmod +x made; exit 7", 60)
    assert (outcome.exit, outcome.output, outcome.limit) == (7, "onetwo\n", None)
    assert ((copy / "made").read_text(), os.access(copy / "made", os.X_OK)) == ("made\n", True)
    assert not (copy / "doomed").exists()
    sandbox.write("a/é b", b"\0\xff")
    assert sandbox.read("a/é b", 2) == (copy / "a/é b").read_bytes() == b"\0\xff"
    with pytest.raises(OSError) as error:
        sandbox.read("a/é b", 1)
    assert error.value.errno == errno.EFBIG
    put(copy / "given", "changed on the host")
    assert sh(sandbox, "cat given") == "changed on the host"
    assert sh(sandbox, "pwd") == str(sandbox.root) == str(sandbox.resolve("a/.."))
    sandbox.close()
    with pytest.raises(SandboxError):
        sandbox.run("true", 60)


def test_what_test_suites_use(claiming, copy):
    code = """
import asyncio, concurrent.futures, multiprocessing, socket, sys, tempfile
async def echo():
    server = await asyncio.start_server(lambda reader, writer: writer.write(b"hi"), "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection("127.0.0.1", server.sockets[0].getsockname()[1])
    return await reader.read(2)
if __name__ == "__main__":
    assert sys.argv[1:] or asyncio.run(echo()) == b"hi"
    socket.socketpair(), tempfile.TemporaryFile(), multiprocessing.Lock()
    with concurrent.futures.ProcessPoolExecutor(2) as pool:
        print(sum(pool.map(abs, [-1, -2])))
"""
    put(copy / "suite.py", code)
    sandbox = claiming()
    assert sh(sandbox, "python3 suite.py" + " --no-tcp" * remarks_on(sandbox, "loopback")) == "3"


def test_reads(claiming, copy, project, tmp_path):
    outside, ignored = put(tmp_path / "outside/file"), put(project / ".env")
    (copy / "link").symlink_to(outside)
    put(copy / "own")
    sandbox = claiming("reads")
    paths = [str(outside), str(ignored), "link", os.path.relpath(outside, copy)]
    tries = [*(f"open({path!r}).read()" for path in paths), f"os.listdir({str(outside.parent)!r})"]
    assert attempt(sandbox, *tries, f"os.link({str(outside)!r}, 'hard')", "open('own')") == ["open('own')"]
    for path in paths:
        with pytest.raises(OSError):
            sandbox.read(path, 100)


def test_writes(claiming, copy, project, tmp_path):
    outside, real, mounted = put(tmp_path / "outside/file"), put(project / "file"), put(tmp_path / "mounted/file")
    (copy / "link").symlink_to(outside)
    sandbox = claiming("writes", mounts=(Mount(mounted.parent, project / "deps"),))
    for path in map(str, (outside, real, mounted, "link", "deps/file")):
        changes = ["open({!r}, 'a').write('x')", "os.truncate({!r}, 1)", "os.open({!r}, os.O_RDONLY | os.O_TRUNC)"]
        changes += ["open({!r} + '2', 'w')", "os.rename({!r}, 'taken')", "os.unlink({!r})"]
        attempt(sandbox, *(change.format(path) for change in changes))
    sandbox.close()
    for file in (outside, real, mounted):
        assert (file.read_text(), os.listdir(file.parent)) == ("marker", ["file"])


def test_metadata(claiming, copy, tmp_path):
    outside = put(tmp_path / "outside/file")
    (copy / "link").symlink_to(outside)
    before = outside.stat()
    changes = ["os.chmod({!r}, 0o600)", "os.utime({!r}, (1, 1))", "os.chown({!r}, -1, os.getgid())"]
    sandbox = claiming("metadata")
    attempt(sandbox, *(change.format(path) for change in changes for path in (str(outside), "link")))
    after = outside.stat()
    assert (after.st_mode, after.st_mtime_ns, after.st_ctime_ns) == (0o100644, before.st_mtime_ns, before.st_ctime_ns)
    own = ["open('own', 'w')", *(change.format("own") for change in changes[:2])]
    assert attempt(sandbox, *own) == own


def test_what_comes_back_stays_in_the_copy(claiming, copy, tmp_path):
    """A folder becomes a link and a link a folder, which must not lead whoever copies files back astray."""
    outside = put(tmp_path / "outside/file")
    put(copy / "folder/file", "inside")
    (copy / "link").symlink_to(outside.parent)
    sandbox = claiming()
    sh(sandbox, f"rm -r folder link; ln -s {outside.parent} folder; mkdir link; echo new | tee link/file link/more")
    sh(sandbox, "rm folder; mkdir folder; echo new > folder/file")
    sandbox.close()
    assert (outside.read_text(), os.listdir(outside.parent)) == ("marker", ["file"])
    assert (copy / "link/file").read_text() == (copy / "folder/file").read_text() == "new\n"


def test_secrets(claiming, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "marker-key")
    with subprocess.Popen([sys.executable, "-c", "input()", "marker-key"], stdin=subprocess.PIPE) as holder:
        sandbox = claiming("secrets")
        names = ["environ"] + ["cmdline"] * (not remarks_on(sandbox, "secrets"))
        files = [f"/proc/{pid}/{name}" for pid in (holder.pid, "$PPID") for name in names]
        output = sandbox.run(f"env; cat {' '.join(files)} | grep -ao 'marker-ke[y]'", 60).output
        holder.communicate(b"\n")
    assert "PATH=" in output and "marker-key" not in output


@pytest.mark.parametrize("hosts", [None, ()], ids=["offline", "installing"])
def test_network_and_sockets(claiming, hosts):
    sandbox = claiming("network", "sockets", hosts=hosts)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path has to be short
        places = [(socket.AF_INET, lambda kind: ("127.0.0.1", 0)), (socket.AF_UNIX, lambda kind: f"{folder}/{kind}")]
        places += [(socket.AF_UNIX, lambda kind: f"\0{folder}/{kind}")] * (sys.platform == "linux")
        servers, tries = [], []
        for family, address in places:
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                servers.append(server := stack.enter_context(socket.socket(family, kind)))
                server.bind(address(int(kind)))
                client, name = f"socket.socket({int(family)}, {int(kind)})", server.getsockname()
                if kind == socket.SOCK_STREAM:
                    server.listen()
                tries += [f"s = {client}; s.connect({name!r}); s.send(b'x')", f"{client}.sendto(b'x', {name!r})"]
                tries += [f"{client}.sendmsg([b'x'], [], 0, {name!r})"]
                tries += [f"{client}.sendto(b'x', 0x20000000, {name!r})"]  # TCP Fast Open connects as it sends
        attempt(sandbox, *tries)
        assert select.select(servers, [], [], 0.1)[0] == []


def test_signals(claiming):
    sandbox = claiming("signals")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        attempt(sandbox, f"os.kill({bystander.pid}, signal.SIGTERM)")
        assert attempt(sandbox, f"open('/proc/{bystander.pid}/mem', 'rb')") == []
        bystander.communicate(b"\n")
    assert bystander.returncode == 0
    assert sandbox.run("sleep 20 & kill $!; wait $!", 60).exit == 143


def test_time(claiming):
    sandbox, sleeper = claiming("time"), Sleeper()
    outcome = sandbox.run(f"trap '' TERM; echo begun; {sleeper.command}", 1)
    assert (outcome.limit, outcome.output.split()[0]) == ("time", "begun")
    assert eventually(lambda: sleeper.count() == 0)
    assert sh(sandbox, "echo next") == "next"


def test_memory(claiming):
    hog = "import time; held = b'x' * (300 << 20); time.sleep(10); print('survived')"
    outcome = claiming("memory", limits=Limits(memory_mb=128)).run(f"python3 -c {shlex.quote(hog)}", 60)
    assert outcome.limit == "memory" and "survived" not in outcome.output


def test_disk(claiming):
    fill = "for i in $(seq 20); do head -c 1000000 /dev/zero > f$i || exit; done; sleep 10"
    assert claiming("disk", limits=Limits(disk_mb=4)).run(fill, 60).limit == "disk"


def test_processes(claiming):
    outcome = claiming("processes", limits=Limits(processes=16)).run(
        "for i in $(seq 40); do sleep 10 & done; wait; echo survived", 60
    )
    assert outcome.limit == "processes" and "survived" not in outcome.output


def daemon(sleeper):
    """A command that leaves its session and its parent, as a server does."""
    become = f"os.execlp('sleep', *{sleeper.command.split()})"
    code = f"import os; os.fork() and os._exit(0); os.setsid(); os.fork() or {become}"
    return f"python3 -c {shlex.quote(code)} >/dev/null 2>&1"


def test_lifetime_ends_at_close(claiming, rig):
    if rig.remote:
        pytest.skip("its processes cannot be seen from here")
    sandbox, sleeper = claiming("lifetime"), Sleeper()
    sh(sandbox, daemon(sleeper))
    assert eventually(sleeper.count)
    sandbox.close()
    assert eventually(lambda: sleeper.count() == 0)


def test_lifetime_ends_when_smolforge_is_killed(claiming, rig, copy, project, tmp_path):
    if rig.remote:
        pytest.skip("its processes cannot be seen from here")
    claiming("lifetime").close()
    sleeper = Sleeper()
    program = f"""
from pathlib import Path
from smolforge.sandboxes import open_backend
from smolforge.seams import SandboxSpec
spec = SandboxSpec(Path({str(copy)!r}), Path({str(project)!r}), **{dict(rig.fields)!r})
open_backend({rig.backend!r})(spec).run({f"{daemon(sleeper)}; {sleeper.command}"!r}, 60)
"""
    with subprocess.Popen([sys.executable, "-c", program], env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        started = eventually(lambda: sleeper.count() == 2)
        process.kill()
    assert started
    assert eventually(lambda: sleeper.count() == 0)
