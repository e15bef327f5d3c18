"""Starting the guest on a hosted machine with as few rights as that machine can arrange."""

import os
import pwd
import socket
import stat
import subprocess
import sys
from contextlib import suppress

from smolforge.sandboxes.hosted.remote.folder import Folder

HOME = "/var/lib/smolforge/home"
_UID = 1717  # images give 1000 to users of their own, some with sudo
_ALONE = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
_BOOT = """
import os, sys
sys.path.append(sys.argv[1])
from smolforge.sandboxes.guest.main import Guest
if sys.argv[2:]:
    os.setgroups([]); os.setgid(int(sys.argv[2])); os.setuid(int(sys.argv[2]))
    import ctypes
    ctypes.CDLL(None).prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # PR_SET_NO_NEW_PRIVS
Guest().serve(); os._exit(0)
"""
_KEPT = ("PATH", "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "DOTNET_ROOT", "LD_LIBRARY_PATH", "SSL_CERT_FILE")
_TOOLCHAINS = ("/usr/local/cargo/bin", "/usr/local/go/bin")


def identity(path: str) -> str:
    """What no folder on another machine shares with this one. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_dev} {status.st_ino} {status.st_ctime_ns}"


def add_user() -> int | None:
    """The user that commands run as, or None if this process cannot change its user."""
    if os.getuid():
        return None
    try:
        pwd.getpwuid(_UID)
    except KeyError:
        for name, line in (("passwd", f"{_UID}:{_UID}::{HOME}:/bin/sh"), ("group", f"{_UID}:")):
            with open(f"/etc/{name}", "a") as file:
                file.write(f"sandbox:x:{line}\n")
    return _UID


def vacate(folder: str, spared: list[str], owner: int | None) -> str:
    """Make a folder the user's, and empty but for the `spared` paths. Says where it really is."""
    os.makedirs(folder := os.path.realpath(folder), exist_ok=True)
    ways = {path[:at] for path in spared for at, letter in enumerate(path) if letter == "/"}
    pending = os.listdir(folder)
    while pending:
        if (path := pending.pop()) in ways and not os.path.islink(place := f"{folder}/{path}") and os.path.isdir(place):
            pending += (f"{path}/{name}" for name in os.listdir(place))
        elif path not in spared:
            Folder(folder).remove(path)
    if owner is not None:
        os.chown(folder, owner, owner)
    clear_the_way(folder)
    return folder


def clear_the_way(path: str) -> None:
    """A project or a cache may lie under /root."""
    while (path := os.path.dirname(path)) != "/":
        with suppress(OSError):
            if not (mode := os.stat(path).st_mode) & stat.S_IXOTH:
                os.chmod(path, mode | stat.S_IXOTH)


def start_guest(control: socket.socket, owner: int | None) -> bool:
    """Whether it is the first process of a namespace of its own, where commands cannot signal it."""
    alone = False
    with suppress(OSError):
        alone = not subprocess.run([*_ALONE, "true"], stdin=subprocess.DEVNULL, capture_output=True).returncode
    command = [sys.executable, "-I", "-S", "-B", "-X", "utf8", "-c", _BOOT, sys.path[-1]]
    command += [] if owner is None else [str(owner)]
    env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    subprocess.Popen([*_ALONE * alone, *command], stdin=control.fileno(), stdout=subprocess.DEVNULL, cwd="/", env=env)
    return alone


def variables() -> list[str]:
    """What the image says about its toolchains. Not every service passes an image's variables on."""
    env = {name: os.environ[name] for name in _KEPT if name in os.environ}
    env["PATH"] = ":".join([*filter(os.path.isdir, _TOOLCHAINS), env.get("PATH", os.defpath)])
    env["SHELL"] = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    if os.path.isdir("/usr/local/rustup"):
        env.setdefault("RUSTUP_HOME", "/usr/local/rustup")
    return [f"{name}={value}" for name, value in env.items()]
