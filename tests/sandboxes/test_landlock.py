"""What Landlock does beyond the contract, on the oldest version of its interface and on this kernel's."""

import os
import resource
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from projects import contents
from sandboxes.rigs import RIGS
from sandboxes.support import Sleeper, attempt, eventually, put, python, sh

from smolforge.seams import Limits, Mount, SandboxError


@pytest.fixture(params=["landlock-1", "landlock"])
def backend(request):
    return RIGS[request.param](request).backend


@pytest.fixture
def name():
    """Free in /tmp and /dev/shm, and left so."""
    yield (name := f"smolforge-test-{os.urandom(6).hex()}")
    assert not [path for folder in ("/tmp", "/dev/shm") for path in Path(folder).glob(f"*{name}*")]


@pytest.fixture
def bystander():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True) as process:
        yield process
        process.communicate(b"\n")
    assert process.returncode == 0


def test_files_move_and_link_between_folders(sandbox, copy):
    code = """
import os
os.makedirs("a/b"); open("a/b/f", "w").write("x"); os.symlink("f", "a/b/s")
os.rename("a/b", "b"); os.link("b/f", "a/hard"); os.rename("b/s", "a/s")
os.link("b/f", "followed", src_dir_fd=os.open(".", 0), follow_symlinks=True)
os.truncate("a/hard", 3)
"""
    sh(sandbox, python(code))
    assert ((copy / "b/f").stat().st_nlink, (copy / "followed").read_bytes()) == (3, b"x\0\0")
    assert os.readlink(copy / "a/s") == "f"


def test_nothing_moves_out(sandbox, copy, tmp_path):
    outside = put(tmp_path / "outside/file").parent
    put(copy / "own")
    (copy / "link").symlink_to(outside)
    tries = ["os.rename('own', 'link/own')", "os.link('own', 'link/own')", "os.rename('../copy', '../other')"]
    tries += ["os.link('link/file', 'in', src_dir_fd=os.open('.', 0), follow_symlinks=True)", "os.rename('..', 'up')"]
    assert attempt(sandbox, *tries) == []
    assert os.listdir(outside) == ["file"]


def test_modes_and_times_change_inside(sandbox, copy):
    sh(sandbox, "touch f; chmod 640 f; touch -d @5 f; ln -s f s; touch -h -d @7 s; cp -a f g; tar cf t f; tar xf t")
    assert [((copy / each).stat().st_mode & 0o777, (copy / each).stat().st_mtime) for each in "fg"] == [(0o640, 5)] * 2
    assert (copy / "s").lstat().st_mtime == 7


def test_a_readable_file_keeps_its_metadata(open_sandbox, project):
    file = put(project / "deps/file")
    before = file.stat()
    sandbox = open_sandbox(mounts=(Mount(file.parent, file.parent, "scratch"),))
    changes = ["os.chmod({}, 0o600)", "os.utime({}, (1, 1))", "os.setxattr({}, 'user.a', b'1')"]
    changes += ["os.chmod(f'/proc/self/fd/{{{}}}', 0o600)"]
    tries = [change.format('os.open("deps/file", 0)') for change in changes]
    assert attempt(sandbox, *tries, "os.open('deps/file', 3 | os.O_TRUNC)") == []
    assert file.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_fixed_paths_in_shared_folders(name, sandbox, folder):
    path = f"{folder}/{name}"
    sh(sandbox, f"echo one > {path}; mkdir -p {path}.d/sub; cp /bin/echo {path}.d/sub; cd {folder}; echo two >> {name}")
    assert not os.path.lexists(path) and not os.path.lexists(f"{path}.d")
    assert sh(sandbox, f"cd {path}.d/sub && ./echo $(cat {path})") == "one two"
    code = f"""
import os, shutil, socket, tempfile
os.rename({path!r}, "{path}.moved"); shutil.move("{path}.moved", "kept"); shutil.rmtree("{path}.d")
for _ in range(40):
    with tempfile.TemporaryDirectory(prefix={name!r}, dir={folder!r}) as made:
        open(made + "/f", "w").close(); os.chmod(made + "/f", 0o600)
with tempfile.NamedTemporaryFile(prefix={name!r}, dir={folder!r}) as file:
    open(file.name).close()
server = socket.socket(socket.AF_UNIX); server.bind("{path}.sock"); server.listen()
socket.socket(socket.AF_UNIX).connect("{path}.sock")
print(os.path.lexists({path!r}), os.path.lexists("{path}.d"), open("kept").read().split())
"""
    assert sh(sandbox, python(code)) == "False False ['one', 'two']"


def test_two_sandboxes_use_the_same_name_in_turn(name, open_sandbox):
    boxes = [open_sandbox(), open_sandbox()]
    for number, sandbox in enumerate(boxes):
        sh(sandbox, f"mkdir /tmp/{name} && echo {number} > /tmp/{name}/f")
    assert [sh(sandbox, f"cat /tmp/{name}/f") for sandbox in boxes] == ["0", "1"]


def test_the_users_own_temporary_files_stay_out_of_reach(name, sandbox):
    file = put(Path("/tmp", name))
    try:
        tries = ["open({!r})", "open({!r}, 'w')", "os.open({!r}, os.O_NOFOLLOW)", "os.unlink({!r})"]
        tries += ["os.rename({!r}, 'taken')", "open('own', 'w'); os.rename('own', {!r})", "os.chmod({!r}, 0)"]
        assert attempt(sandbox, *(each.format(str(file)) for each in tries), f"os.mkdir('/tmp/.{name}')") == []
        assert file.read_text() == "marker"
    finally:
        file.unlink()


def test_a_file_of_the_users_in_a_commands_folder_outlasts_the_sandbox(name, sandbox):
    folder = Path("/tmp", name)
    sh(sandbox, f"mkdir -p {folder}/sub $TMPDIR/d; touch {folder}.log $TMPDIR/d/f; mv $TMPDIR/d {folder}")
    sh(sandbox, f"cd {folder}; touch a sub/b mine; mv a c; ln c e; ln -s c s; rm mine; {Sleeper().command} &")
    put(folder / "mine")
    put(folder / "sub/new/mine")
    sh(sandbox, f"echo more >> {folder}/mine")
    sandbox.close()
    (kept,) = Path("/tmp").glob(f"{name}*")
    found = contents(kept)
    shutil.rmtree(kept)
    assert found == {"mine": b"markermore\n", "sub/new/mine": b"marker"}


def test_shared_folders_count_against_the_disk_and_are_cleared(name, open_sandbox):
    sandbox = open_sandbox(limits=Limits(disk_mb=4))
    fill = f"mkdir /tmp/{name}; for i in $(seq 20); do head -c 1000000 /dev/zero > /tmp/{name}/$i; done; sleep 20"
    assert sandbox.run(fill, 60).limit == "disk"
    home = sh(sandbox, f"chmod 0 /tmp/{name}; echo $HOME; {Sleeper().command} &")
    sandbox.close()
    assert not os.path.exists(home)


def test_shared_memory_reaches_a_new_process(sandbox, copy):
    code = """
import multiprocessing
from multiprocessing.shared_memory import SharedMemory
def fill(name, lock):
    with lock:
        memory = SharedMemory(name); memory.buf[0] = 7
if __name__ == "__main__":
    context, memory = multiprocessing.get_context("spawn"), SharedMemory(create=True, size=1)
    lock = context.Lock()
    child = context.Process(target=fill, args=(memory.name, lock)); child.start(); child.join()
    with multiprocessing.Manager() as manager:
        print(manager.list([memory.buf[0]])[0])
    memory.unlink()
"""
    put(copy / "shared.py", code)
    assert sh(sandbox, "python3 shared.py") == "7"


def test_servers_listen_on_loopback_only(sandbox):
    code = """
import socket
with socket.socket() as probe:
    probe.bind(("", 0)); port = probe.getsockname()[1]
client, server = socket.socket(), socket.socket()
assert client.connect_ex(("127.0.0.1", port))
server.bind(("0.0.0.0", port)); server.listen()
client.connect(("127.0.0.1", port)); client.close()
assert server.accept()[0].recv(1) == b""
unbound = socket.socket(); unbound.listen()
for _ in range(300):
    socket.socket().close()
print(server.getsockname()[0], unbound.getsockname()[0])
"""
    assert sh(sandbox, python(code)) == "127.0.0.1 127.0.0.1"


def test_a_port_that_the_host_takes_over_is_out_of_reach(sandbox):
    port = int(sh(sandbox, python("import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")))
    with socket.create_server(("127.0.0.1", port), reuse_port=True) as server:
        address = server.getsockname()
        tries = [f"socket.create_server({address}, reuse_port=True)", f"socket.create_connection({address})"]
        assert attempt(sandbox, *tries) == []
        assert select.select([server], [], [], 0)[0] == []


def test_a_link_does_not_lead_to_a_socket_outside(sandbox, copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server")
        server.listen()
        (copy / "link").symlink_to(tmp_path / "server")
        assert attempt(sandbox, "socket.socket(1).connect('link')", "socket.socketpair(1, socket.SOCK_DGRAM)") == []


def test_node_serves_and_fetches(sandbox):
    if not shutil.which("node"):
        pytest.skip("not installed")
    code = """
const server = require("http").createServer((request, response) => response.end("hi")).listen(0, async () => {
  for (const host of ["127.0.0.1", "localhost"])
    console.log(await (await fetch(`http://${host}:${server.address().port}`)).text());
  require("os").networkInterfaces(); process.exit();
});"""
    assert sh(sandbox, f"node -e '{code}'") == "hi\nhi"


def test_other_processes_cannot_be_disturbed(sandbox, bystander):
    pid = bystander.pid
    tries = [f"os.killpg({pid}, 15)", f"os.setpriority(0, {pid}, 5)", f"os.sched_setaffinity({pid}, [0])"]
    tries += [f"import resource; resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))"]
    tries += [f"import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})"]
    tries += [f"signal.pidfd_send_signal(os.pidfd_open({pid}), 15)", f"open('/proc/{pid}/environ').read()"]
    assert attempt(sandbox, *tries) == []
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) != (9, 9)
    assert sh(sandbox, python(f"import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0))")) == "-1"


def test_the_supervisors_are_out_of_reach(sandbox):
    guest, warden = sh(sandbox, "echo $PPID $(cut -d' ' -f4 /proc/$PPID/stat)").split()
    tries = ["os.kill({}, signal.SIGTERM)", "os.killpg({}, signal.SIGTERM)", "open('/proc/{}/mem', 'rb')"]
    tries += ["os.readlink('/proc/{}/fd/0')"]
    assert attempt(sandbox, *(each.format(pid) for each in tries for pid in (guest, warden))) == []
    assert sh(sandbox, "ls /proc/$$/fd; true").split() == ["0", "1", "2"]
    assert "CapEff:\t0000000000000000" in sh(sandbox, "cat /proc/self/status")


def test_a_terminal_of_its_own_but_not_the_users(sandbox):
    master, terminal = os.openpty()
    own = "m, s = os.openpty(); os.write(m, b'a\\n'); assert os.read(s, 2) == b'a\\n'"
    typing = "import fcntl, termios; m, s = os.openpty(); fcntl.ioctl(s, termios.TIOCSTI, b'a')"
    assert attempt(sandbox, f"open({os.ttyname(terminal)!r})", own, typing) == [own]
    os.close(master)
    os.close(terminal)


def test_a_process_that_keeps_changing_its_id_is_ended(sandbox, copy):
    code = """
import os, time
end = time.time() + 8
while time.time() < end:
    os.fork() and os._exit(0)
    os.setsid(); open("beats", "a").write("x")
"""
    sh(sandbox, python(code))
    assert eventually(lambda: (copy / "beats").exists() and (copy / "beats").stat().st_size > 20)
    sandbox.close()
    (copy / "beats").unlink()
    select.select([], [], [], 0.2)
    assert not (copy / "beats").exists()


def test_hidden_paths(open_sandbox, project, copy):
    site = project / "deps/site-packages"
    hide = (put(site / "answers/a").parent, put(project / "deps/key"))
    put(site / "open.py", "print('imported')")
    sandbox = open_sandbox(mounts=(Mount(site.parent, site.parent),), hide=hide)
    assert attempt(sandbox, "open('deps/key')", "open('deps/site-packages/answers/a')") == []
    assert sh(sandbox, "PYTHONPATH=deps/site-packages python3 -c 'import open'") == "imported"
    assert any(gap.startswith("hide: names") for gap in sandbox.report().not_enforced)
    with pytest.raises(SandboxError, match="cannot hide"):
        open_sandbox(hide=(put(copy / "answers"),))


def test_settings_above_the_copy_are_readable_unless_secret(open_sandbox, copy):
    plain = put(copy.parent / ".cargo/config.toml", "[build]\njobs = 2\n")
    secret = put(copy.parents[1] / ".cargo/config.toml", "[registry]\ntoken = 'marker'\n")
    put(copy / "Cargo.toml")
    sandbox = open_sandbox()
    assert attempt(sandbox, f"open('{plain}')", f"open('{secret}')") == [f"open('{plain}')"]
    assert any(gap.startswith("cargo:") and str(secret) in gap for gap in sandbox.report().not_enforced)
