"""Opens a container: one for commands on the copy, or one in which a layer of an image is made."""

import os
import re
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from smolforge.sandboxes import environment, view
from smolforge.sandboxes.channel import GuestDiedError
from smolforge.sandboxes.container import options
from smolforge.sandboxes.container.engine import Engine, Image, find_engine
from smolforge.sandboxes.container.pipes import Pipes
from smolforge.sandboxes.guarantees import Backend, untested_gap
from smolforge.sandboxes.mountpoints import arrange
from smolforge.sandboxes.paths import inside, real
from smolforge.sandboxes.session import Session, Setup
from smolforge.sandboxes.view import HOME, Layer, Layers
from smolforge.seams import LayerSpec, Outcome, SandboxError, SandboxSpec

_USUAL = "docker.io/library/python:3.13-bookworm"
_TMP = Path("/tmp")
_CERTIFICATES = _TMP / ".certificates"
_VOLUNTEER = "echo 1000 2>/dev/null >/proc/self/oom_score_adj; "
_OOM_KILLS = "cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
_UNFIT = re.compile(
    r"python3\W.*(not found|no such file)|its python3 is|has no /bin/sh|No module named|Unknown option", re.I
)


class Container(Session):
    name = ""
    _oom_kills = 0

    def run(self, command: str, timeout: float, *, keep: int = 16_000) -> Outcome:
        outcome = super().run(_VOLUNTEER + command, timeout, keep=keep)
        if outcome.exit and (found := re.search(r"(?m)^oom_kill (\d+)", super().run(_OOM_KILLS, 30).output)):
            before, self._oom_kills = self._oom_kills, int(found[1])
            if self._oom_kills > before and not outcome.limit:  # the kernel was quicker than the guest
                return replace(outcome, limit="memory")
        return outcome


def open_container(spec: SandboxSpec, backend: Backend) -> Container:
    engine = find_engine()
    if not os.path.isdir(spec.copy):
        raise SandboxError(f"The working copy {spec.copy} is gone. Start a new run.")
    if any(inside(needed, spec.root) for needed in ("/usr/bin", "/usr/local/bin", "/etc", "/proc", "/dev", HOME)):
        raise SandboxError(f"{spec.root} holds folders that the sandbox needs. Start in a project's own folder.")
    with ExitStack() as cleanup:
        # An engine would make missing mount points as root, and follow any link that a command had left there.
        wanted, skipped = arrange(_layers(spec), cleanup)
        skipped += [target for target, layer in wanted.items() if layer.kind == "link"]
        gaps = [f"mount: {target} is left out, as a link or a file is in its way" for target in skipped]
        plain = {t: Layer("read", layer.source) if layer.kind == "scratch" else layer for t, layer in wanted.items()}
        best = {t: layer if options.has_overlay(engine, t, layer) else plain[t] for t, layer in wanted.items()}

        def start(layers: Layers) -> Container:
            lost = [f"scratch: dependencies are read-only, as {engine.name} offers no overlay for them"]
            return _start(engine, backend, spec, layers, gaps + lost * (layers != wanted), is_setup=False)

        try:
            container = start(best)
        except SandboxError:
            if best == plain:
                raise
            container = start(plain)
        container.cleanup.push(cleanup.pop_all())
        return container


def open_for_setup(engine: Engine, layer: LayerSpec, backend: Backend) -> Container:
    """As root on a writable image, with nothing of the host's mounted."""
    spec = SandboxSpec(Path(), _TMP, limits=layer.limits, hosts=layer.hosts, image=layer.image)
    return _start(engine, backend, spec, {_TMP: Layer("temporary")}, [], is_setup=True)


def _layers(spec: SandboxSpec) -> Layers:
    layers = {path: Layer("temporary") for path in (HOME, _TMP, Path("/var/tmp"), options.SHARED_MEMORY)}
    layers[spec.root] = Layer("write", str(real(spec.copy)))
    for mount in spec.mounts:
        target = Path(os.path.normpath(spec.root / mount.target))
        layers[target] = Layer(mount.mode, str(view.mount_source(mount.source, spec.copy)))
    view.cover(layers, view.hidden_paths(spec))
    return layers


@cache
def _image(engine: Engine, name: str) -> Image:
    if found := engine.image(name):
        return found
    raise SandboxError(f"{engine.name} does not have the image {name}. A run fetches it, or name another with --image.")


def _start(
    engine: Engine, backend: Backend, spec: SandboxSpec, layers: Layers, gaps: list[str], *, is_setup: bool
) -> Container:
    def targets(*kinds: str) -> list[Path]:
        return [target for target, layer in layers.items() if layer.kind in kinds]

    image = _image(engine, spec.image or _USUAL)
    flags = [*options.isolation(engine, is_setup=is_setup), *options.limiting(engine, spec.limits)]
    pipes = Pipes(engine, [*flags, *options.mounting(engine, layers, spec.limits)], image.id)
    try:
        shell, *found = pipes.greet()
    except GuestDiedError as error:
        raise SandboxError(_explain(engine, error.reason)) from error
    # An engine may take a limit and then not apply it, so the container's own view decides.
    for topic, cap, actual in zip(("memory", "processes"), options.caps(spec.limits), found, strict=True):
        if not (actual.isdigit() and int(actual) <= cap):
            gaps = [*gaps, f"{topic}: by sampling only, as {engine.name} has no control group for that here"]
    report = backend.report(
        "none" if spec.hosts is None else "allow-list",
        readable=("the image", *map(str, targets("read"))),
        writable=(*map(str, targets("write")), *(f"{path} (discarded)" for path in targets("scratch", "temporary"))),
        gaps=(*gaps, *map(untested_gap, engine.untested)),
    )
    home = Path("/root") if is_setup else HOME
    files = {} if is_setup else {HOME / ".gitconfig": environment.GITCONFIG.encode()}
    env = _variables(image, spec, home) | {"SHELL": shell} | (_certificates(files) if spec.hosts is not None else {})
    on_disk = [Path("/")] if is_setup else targets("write", "scratch")
    container = Container(pipes, spec, Setup(spec.root, env | dict(spec.env), on_disk, targets("temporary")), report)
    container.name = pipes.name
    with ExitStack() as failure:
        failure.callback(container.close)
        try:
            for path, data in files.items():
                container.write(str(path), data)
        except OSError as error:
            raise SandboxError(f"Cannot write {error.filename} in the container: {error.strerror}.") from error
        failure.pop_all()
    return container


def _variables(image: Image, spec: SandboxSpec, home: Path) -> dict[str, str]:
    own = {name: value for name, _, value in (pair.partition("=") for pair in image.env) if value}
    path = own["PATH"].split(":") if "PATH" in own else environment.SYSTEM_PATH
    temporary = Path("/var/tmp") if spec.root == _TMP and home == HOME else _TMP
    user = {} if home == HOME else {"USER": "root", "LOGNAME": "root"}
    return own | environment.variables(spec.root, home, temporary, (*spec.path, *path)) | {"LANG": "C.UTF-8"} | user


def _certificates(files: dict[Path, bytes]) -> dict[str, str]:
    """The variables that name the user's files of authorities. Those are added to `files`."""
    named = {name: path for name, path in environment.certificates(os.environ).items() if os.path.isfile(path)}
    places = {path: _CERTIFICATES / f"{number}.pem" for number, path in enumerate(sorted(set(named.values())))}
    files |= {place: Path(path).read_bytes() for path, place in places.items() if os.access(path, os.R_OK)}
    return {name: str(places[path]) for name, path in named.items() if places[path] in files}


def _explain(engine: Engine, reason: str) -> str:
    if _UNFIT.search(reason):
        return (
            f"The image cannot run smolforge's supervisor: {reason}. It needs /bin/sh, and python3 3.10 or later on "
            "its PATH. Add them to it, or name another with --image."
        )
    return f"{engine.name} could not start a container: {reason}. Check that it can run one by hand."
