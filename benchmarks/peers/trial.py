"""One run of one agent, in network and process namespaces that hold only it and the scripted model."""

import ctypes
import fcntl
import json
import os
import resource
import socket
import struct
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from . import memory
from .model import Script, Shell, serve

PORT = 8080  # always free in a new network namespace
URL = f"http://127.0.0.1:{PORT}/v1"
TIMEOUT, SAMPLING = 120, 0.005
# Not bubblewrap: it masks parts of /proc, and then no sandbox can start inside it.
UNSHARE = ["unshare", "--map-current-user", "--keep-caps", "--net", "--pid", "--mount-proc", "--kill-child"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


class BenchError(Exception):
    """Something went wrong, so there is no figure."""


@dataclass(frozen=True)
class Trial:
    command: list[str]
    env: dict[str, str]
    project: str
    log: str
    exit_code: int
    shell: Shell | None
    commands: list[str]  # what comes before the `echo` of each turn
    sampled: bool = False


@dataclass(frozen=True)
class Outcome:
    start: float  # seconds
    turn: float | None
    request: int  # bytes
    tree: int  # 0 unless sampled
    largest: int


def run(trial: Trial) -> Outcome:
    """Whatever the agent leaves running ends with the namespace."""
    done = subprocess.run(
        [*UNSHARE, sys.executable, "-m", __name__],
        input=json.dumps(asdict(trial)),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        log = Path(trial.log)
        printed = log.read_text(errors="replace")[-2000:] if log.exists() else ""
        raise BenchError(f"{Path(trial.command[0]).name} failed: {done.stderr.strip()}\n{printed}".strip())
    return Outcome(**json.loads(done.stdout))


def _settle_in() -> None:
    """Bring loopback up, and keep the privilege that this took from the agent."""
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise BenchError("it would not be alone in a namespace with only loopback.")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    ctypes.CDLL(None).prctl(PR_CAP_AMBIENT, *map(ctypes.c_ulong, (PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)))


def _measure(trial: Trial) -> Outcome:
    _settle_in()
    script = Script(trial.shell, trial.commands)
    samples = [0]

    def sample() -> None:
        if trial.sampled:
            pids = sorted(int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1")
            samples.append(memory.resident(list(memory.read(pids))))

    serve(script, PORT, sample)
    with open(trial.log, "wb") as log:
        began = time.perf_counter()
        agent = subprocess.Popen(
            trial.command, cwd=trial.project, env=trial.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    limit = threading.Timer(TIMEOUT, agent.kill)
    limit.daemon = True
    limit.start()
    while trial.sampled and agent.poll() is None:
        sample()
        time.sleep(SAMPLING)
    agent.wait()
    limit.cancel()
    if time.perf_counter() - began >= TIMEOUT:
        raise BenchError(f"it had not ended after {TIMEOUT} s.")
    if script.faults:
        raise BenchError(script.faults[0])
    if len(script.exchanges) <= len(trial.commands):
        raise BenchError(f"it made {len(script.exchanges)} of {len(trial.commands) + 1} requests.")
    if agent.returncode != trial.exit_code:
        raise BenchError(f"it exited with {agent.returncode}, not {trial.exit_code}.")
    first = script.exchanges[0]
    largest = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    turn = script.turn_seconds() if trial.commands else None
    # A spike between two samples still shows in the kernel's high-water mark.
    return Outcome(first.asked - began, turn, first.size, max(*samples, largest) if trial.sampled else 0, largest)


if __name__ == "__main__":
    fields = json.load(sys.stdin)
    try:
        outcome = _measure(Trial(**fields | {"shell": fields["shell"] and Shell(**fields["shell"])}))
    except (BenchError, OSError) as error:
        sys.exit(str(error))
    print(json.dumps(asdict(outcome)))
