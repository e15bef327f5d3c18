"""The engine's flags for one container."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from smolforge.sandboxes.container.engine import Engine
from smolforge.sandboxes.environment import USER
from smolforge.sandboxes.paths import inside
from smolforge.sandboxes.session import MB, THREADS_PER_PROCESS
from smolforge.sandboxes.view import Layer
from smolforge.seams import Limits

SHARED_MEMORY = Path("/dev/shm")
_FOR_PACKAGES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID")
_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")


def isolation(engine: Engine, *, is_setup: bool) -> list[str]:
    options = ["--network=none", "--ipc=private", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    # With SELinux, the other way to let it use the mounts is to relabel the user's own files.
    options += ["--security-opt=label=disable", "--init=false", "--no-healthcheck", "--pull=never"]
    options += ["--log-driver=none", f"--hostname={USER}", "--workdir=/"]
    if engine.is_podman:
        options += ["--http-proxy=false", "--image-volume=ignore", "--read-only-tmpfs=false", "--systemd=false"]
    else:  # Docker adds the proxies of its own settings, with their logins, unless they are given
        options += [f"--env={name}=" for proxy in _PROXIES for name in (proxy, proxy.upper())]
    if not engine.is_rootless:
        options.append("--userns=host")  # a daemon that remaps users would not let it write the copy
    if is_setup:
        return [*options, "--user=0:0", *(f"--cap-add={name}" for name in _FOR_PACKAGES)]
    # Either way, what it writes belongs to the user: a rootless engine maps root to them.
    return [*options, "--read-only", "--user=0:0" if engine.is_rootless else f"--user={os.getuid()}:{os.getgid()}"]


def caps(limits: Limits) -> tuple[int, int]:
    """The kernel's caps on bytes and tasks. They lie above the limits, so that the guest mostly acts first."""
    return (limits.memory_mb + limits.memory_mb // 4 + 64) * MB, min(
        limits.processes * THREADS_PER_PROCESS + 64, 1 << 22
    )


def limiting(engine: Engine, limits: Limits) -> list[str]:
    memory, tasks = caps(limits)
    options = [f"--shm-size={_temporary_size(limits)}"]
    options += [f"--memory={memory}", f"--memory-swap={memory}"] * engine.caps_memory
    return options + [f"--pids-limit={tasks}"] * engine.caps_tasks


def has_overlay(engine: Engine, target: Path, layer: Layer) -> bool:
    """Only Podman's --volume makes one, and that has no way to quote a path."""
    return engine.is_podman and os.path.isdir(layer.source) and not re.search(r"[:,\\]", f"{layer.source}{target}")


def mounting(engine: Engine, layers: Mapping[Path, Layer], limits: Limits) -> Iterator[str]:
    for target, layer in layers.items():
        match layer.kind:
            case "read":
                yield _mount("type=bind", f"source={layer.source}", f"target={target}", "readonly")
            case "write":
                yield _mount("type=bind", f"source={layer.source}", f"target={target}")
            case "scratch":
                yield f"--volume={layer.source}:{target}:O"
            case "mask":
                yield _mount("type=bind", f"source={os.devnull}", f"target={target}", "readonly")
            case "temporary" if target != SHARED_MEMORY:
                yield f"--tmpfs={target}:rw,exec,nosuid,nodev,mode=1777,size={_temporary_size(limits)}"
            case "blank":
                has_mounts = any(other != target and inside(other, target) for other in layers)
                # Podman would fill it with what it covers.
                extras = ["notmpcopyup"] * engine.is_podman + ["ro=true"] * (not has_mounts)
                yield _mount("type=tmpfs", f"target={target}", f"tmpfs-size={MB}", *extras)


def _temporary_size(limits: Limits) -> int:
    return min(limits.disk_mb, limits.memory_mb) * MB


def _mount(*fields: str) -> str:
    csv.writer(line := io.StringIO()).writerow(fields)
    return "--mount=" + line.getvalue().removesuffix("\r\n")
