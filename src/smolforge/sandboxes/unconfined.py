"""The `none` backend: commands run in the copy with a cleared environment, and nothing confines them."""

import os
from contextlib import ExitStack

from smolforge.sandboxes.channel import GUEST, Channel, guest_command, interpreter, loader_variables
from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.inplace import place
from smolforge.sandboxes.session import Session
from smolforge.sandboxes.toolchains import Finder
from smolforge.seams import SandboxError, SandboxSpec

_PATHS = "paths: absolute paths into the project lead to the real one"


def open_unconfined(spec: SandboxSpec) -> Session:
    if spec.hide:
        raise SandboxError(f"--sandbox none cannot hide {spec.hide[0]}. Use a real sandbox, or remove `hide`.")
    finder = Finder(os.environ, spec.root)
    finder.search()
    with ExitStack() as cleanup:
        placed = place(spec, finder.found, cleanup)
        unwatched = () if os.path.exists("/proc/self/stat") else ("memory", "processes")
        lacks = dict.fromkeys(unwatched, "this system has no /proc to sample")
        gaps = (_PATHS, *placed.gaps)
        report = BACKEND.report("unrestricted", readable=("/",), writable=("/",), lacks=lacks, gaps=gaps)
        session = Session(Channel(guest_command(interpreter(), GUEST), loader_variables()), spec, placed.setup, report)
        session.cleanup.push(cleanup.pop_all())
        return session


BACKEND = Backend(
    "none",
    open_unconfined,
    mounts=False,
    own_ports=False,
    lacks={
        "reads": "commands can read all that you can",
        "writes": "commands can change all that you can, the real project and its dependencies included",
        "metadata": "commands run as you",
        "secrets": "commands can read keys from your files and from other processes",
        "network": "commands can reach any host",
        "sockets": "commands can reach every local service",
        "signals": "commands run as you",
        "lifetime": "a command that kills the supervisor can outlive the run",
    },
    caveats={
        "memory": "by sampling only",
        "disk": "only the copy and the temporary folders are watched, by sampling",
        "processes": "by sampling only",
    },
)
