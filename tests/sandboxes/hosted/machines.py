"""Machines for the stand-ins to rent out: bubblewrap around a folder of their own, with a network of their own."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

# The machine's first process. It starts programs, and makes sockets that belong to the machine's network.
_INIT = """
import json, os, socket, subprocess
control = socket.socket(fileno=0)
while (request := socket.recv_fds(control, 1 << 17, 2))[0]:
    if command := json.loads(request[0]):
        subprocess.Popen(command, stdin=request[1][0], stdout=request[1][1], stderr=request[1][1])
        list(map(os.close, request[1]))
    else:
        with socket.socket() as new:
            socket.send_fds(control, [b"."], [new.fileno()])
"""
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/openssl.cnf")
_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
_NODE = Path(os.path.realpath(shutil.which("node") or "/usr/bin/node")).parent
IS_ROOT = os.getuid() == 0  # only then has a machine more users than one


class Fleet:
    """Every image is this machine's /usr and the tests' own Python, or a saved machine."""

    def __init__(self, folder):
        self.folder = folder
        self.machines = []
        self.saved = {}
        self.internet = []  # ports of the test's own servers, which stand for the world at 127.0.0.1
        self.received = bytearray()  # all that was sent to any machine
        self.path = f"{sys.prefix}/bin:{_NODE}:/usr/bin:/bin"

    def start(self, image, allowed):
        """`allowed` is None if there is no policy."""
        root = self.folder / os.urandom(6).hex()
        if image in self.saved:
            subprocess.run(["cp", "-a", self.saved[image], root], check=True)
        else:
            for name, mode in (("", 0o755), ("etc", 0o755), ("root", 0o700), ("tmp", 0o1777), ("var/tmp", 0o1777)):
                (root / name).mkdir(parents=True)
                (root / name).chmod(mode)
            (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
            (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        machine = Machine(self, root, image, allowed)
        self.machines.append(machine)
        return machine

    def save(self, machine, name):
        self.saved[name] = self.folder / os.urandom(6).hex()
        subprocess.run(["cp", "-a", machine.root, self.saved[name]], check=True)

    def running(self):
        return [machine for machine in self.machines if machine.is_running]

    def close(self):
        for machine in self.machines:
            machine.kill()


class Machine:
    def __init__(self, fleet, root, image, allowed):
        self.fleet, self.root, self.image, self.allowed = fleet, root, image, allowed
        self.deadline = float("inf")
        self.has_expired = False
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._sockets = ExitStack()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = self._boot(theirs)
        self.socket().close()
        for port in fleet.internet if allowed is None or "127.0.0.1" in allowed else ():
            listener = self._sockets.enter_context(self.socket())
            listener.bind(("127.0.0.1", port))
            listener.listen()
            threading.Thread(target=self._forward, args=(listener, port), daemon=True).start()
        threading.Thread(target=self._expire, daemon=True).start()

    @property
    def is_running(self):
        return not self._ended.is_set()

    def spawn(self, command):
        """The program's input and output."""
        (taken, given), (heard, said) = os.pipe(), os.pipe()
        with self._lock:
            socket.send_fds(self._control, [json.dumps(command).encode()], [taken, said])
        os.close(taken)
        os.close(said)
        return open(given, "wb"), open(heard, "rb", buffering=0)

    def feed(self, stdin, data):
        self.fleet.received += data
        stdin.write(data)
        stdin.flush()

    def socket(self):
        with self._lock:
            self._control.send(b"[]")
            return socket.socket(fileno=socket.recv_fds(self._control, 1, 1)[1][0])

    def fetch(self, port):
        """What the service's proxy would get from a server in the machine."""
        with self.socket() as client:
            client.connect(("127.0.0.1", port))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return client.makefile("rb").read()

    def kill(self):
        with self._lock:
            self._control.close()
            self._process.wait()
            self._ended.set()

    def _boot(self, control):
        options = ["--unshare-all", "--unshare-user", "--new-session", "--as-pid-1", "--bind", str(self.root), "/"]
        options += ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm", "--chdir", "/"]
        for path in dict.fromkeys((*_SYSTEM, sys.prefix, sys.base_prefix, str(_NODE.parent))):
            if os.path.exists(path) and not path.startswith("/usr/"):
                for above in reversed(Path(path).parents):
                    (self.root / above.relative_to("/")).mkdir(0o755, exist_ok=True)
                    if above == Path("/root"):  # the image's programs are for every user
                        (self.root / "root").chmod(0o711)
                options += ["--ro-bind", path, path]
        (info, told), (waiting, go) = os.pipe(), os.pipe()
        if IS_ROOT:  # its rights end at its own user namespace
            options += ["--cap-add", "ALL", "--info-fd", str(told), "--userns-block-fd", str(waiting)]
        process = subprocess.Popen(
            [shutil.which("bwrap"), *options, _PYTHON, "-I", "-S", "-c", _INIT],
            stdin=control,
            env={"PATH": self.fleet.path, "SERVICE_TOKEN": "marker-key"},
            pass_fds=(told, waiting) * IS_ROOT,
        )
        os.close(told)
        os.close(waiting)
        with open(info) as answer, open(go, "w") as signal:
            if IS_ROOT:
                pid = json.load(answer)["child-pid"]
                for name in ("uid_map", "gid_map"):
                    Path(f"/proc/{pid}/{name}").write_text("0 0 65536")
                signal.write(".")
        return process

    def _expire(self):
        while not self._ended.wait(0.05):
            if time.monotonic() > self.deadline:
                self.has_expired = True
                self.kill()
        self._sockets.close()

    def _forward(self, listener, port):
        with suppress(OSError, ValueError):
            while self.is_running:
                if select.select([listener], [], [], 0.1)[0]:
                    ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                    threading.Thread(target=_splice, args=ends, daemon=True).start()


def _splice(one, other):
    with one, other, suppress(OSError):
        while True:
            ready = select.select([one, other], [], [])[0][0]
            if not (data := ready.recv(1 << 16)):
                return
            (other if ready is one else one).sendall(data)
