"""The file system that a confined command sees, as a list of layers over an empty root."""

import os
import sys
from pathlib import Path
from typing import Literal

from msgspec import Struct

from smolforge.sandboxes import environment
from smolforge.sandboxes.channel import GUEST, interpreter
from smolforge.sandboxes.paths import entries, inside, real, trail
from smolforge.sandboxes.toolchains import SYSTEM, Finder, Toolchains, virtualenvs
from smolforge.seams import SandboxError, SandboxSpec

UID = 1000
HOME = Path("/home/sandbox")
GUEST_INSIDE = Path("/run/smolforge/guest")
_PYTHON_INSIDE = Path("/run/smolforge/python")
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "timezone", "os-release"),
    *("debian_version", "protocols", "services", "mime.types", "terminfo", "fonts", "crypto-policies"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
    *("pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/java", "maven/m2.conf", "maven/logging", "perl", "R"),
)
_ETC_FAMILIES = ("java", "python3", "php", "ld-musl")
_CREDENTIALS = (
    *(".npmrc", "etc/npmrc", "pip.conf", "etc/pip.conf", ".condarc", "condarc", ".netrc", ".pypirc", ".env"),
    *("credentials", "credentials.toml", ".git-credentials", "conf/settings.xml"),
)
_GENERATED = {
    "/etc/passwd": f"root:x:0:0::/root:/bin/sh\n{environment.USER}:x:{UID}:{UID}::{HOME}:/bin/sh\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": f"root:x:0:\n{environment.USER}:x:{UID}:\nnogroup:x:65534:\n",
    "/etc/hosts": f"127.0.0.1 localhost {environment.USER}\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "/etc/gitconfig": environment.GITCONFIG,
}


class Layer(Struct, frozen=True):
    """`blank` is an empty read-only folder, `mask` an empty read-only file, `file` new with `source` as content."""

    kind: Literal["read", "write", "scratch", "temporary", "blank", "mask", "link", "file"]
    source: str = ""


Layers = dict[Path, Layer]


class View(Struct):
    root: Path
    python: Path
    layers: Layers
    env: dict[str, str]


def plan(spec: SandboxSpec) -> View:
    finder = _find_toolchains(spec)
    certificates = environment.certificates(os.environ) if spec.hosts is not None else {}
    shown, masks = _from_host(spec, finder, _certificate_files(certificates))
    # A root that is named through a visible link can only be mounted where that link leads.
    root = real(spec.root) if inside(spec.root, *shown) else spec.root
    if any(inside(needed, root) for needed in ("/usr/bin", "/etc", "/proc", "/dev", HOME, GUEST_INSIDE)):
        raise SandboxError(f"{spec.root} holds folders that the sandbox needs. Start in a project's own folder.")
    mounts = {root: Layer("write", str(real(spec.copy)))}
    for mount in spec.mounts:
        target = Path(os.path.normpath(spec.root / mount.target))
        if inside(target, spec.root):
            target = root / target.relative_to(spec.root)
        elif inside(target, *shown):
            target = real(target)
        mounts[target] = Layer(mount.mode, str(mount_source(mount.source, spec.copy)))
    hidden = hidden_paths(spec)
    shown = {
        path: layer
        for path, layer in shown.items()
        if not (inside(path, *mounts) or (layer.kind == "read" and inside(path, *hidden)))
    }

    layers = {path: Layer("temporary") for path in (HOME, Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))}
    layers |= {Path(name): Layer("file", text) for name, text in _GENERATED.items()}
    layers |= {HOME / name: Layer("file", text) for name, text in finder.found.home_files.items()}
    layers = {path: layer for path, layer in (layers | shown | masks).items() if not inside(path, root)} | mounts
    layers[GUEST_INSIDE] = Layer("read", str(GUEST))
    python = interpreter()
    base = max((path for path in layers if inside(python, path)), key=lambda path: len(path.parts), default=None)
    if base is None or layers[base] != Layer("read", str(base)):  # it is hidden, or commands could change it
        layers[_PYTHON_INSIDE] = Layer("read", str(python.parent.parent))
        python = _PYTHON_INSIDE / python.parent.name / python.name
    cover(layers, hidden)

    temporary = Path("/var/tmp" if root == Path("/tmp") else "/tmp")
    env = environment.variables(root, HOME, temporary, (*spec.path, *finder.found.path))
    return View(root, python, layers, env | finder.found.env | certificates | dict(spec.env))


def exposure(spec: SandboxSpec) -> tuple[Toolchains, list[Path], list[Path]]:
    """For backends that cannot mount: the toolchains, the real paths to show, and the private ones within those."""
    finder = _find_toolchains(spec)
    certificates = environment.certificates(os.environ) if spec.hosts is not None else {}
    shown, masks = _from_host(spec, finder, _certificate_files(certificates))
    return finder.found, [path for path, layer in shown.items() if layer.kind == "read"], list(masks)


def _from_host(spec: SandboxSpec, finder: Finder, extra: list[Path]) -> tuple[Layers, Layers]:
    """The parts of the host to show read-only, and the covers for what is private within them."""
    etc = [Path("/etc", name) for name in _ETC]
    etc += [Path(entry.path) for entry in entries(Path("/etc")) if entry.name.startswith(_ETC_FAMILIES)]
    # What is mounted at its own path keeps the links that lead to it: a Python finds its library by following them.
    in_place = [mount.source for mount in spec.mounts if mount.source == mount.target and mount.mode == "read"]
    wanted = [*map(Path, SYSTEM), *etc, *finder.found.shown, *extra]
    wanted += [path for path in in_place if not inside(path, spec.root)]
    wanted = [path for path in dict.fromkeys(wanted) if os.path.exists(path)]
    shown = _read_only(wanted)
    home = real(finder.home)
    service_account = str(home) in (*SYSTEM, *environment.SYSTEM_PATH)  # with a home such as /usr/sbin
    masks = _masks(shown, finder.private if service_account else [*finder.private, home])
    if home in masks:  # the toolchains in it stay visible
        shown |= _read_only(wanted, below=home)
    return shown, masks


def _find_toolchains(spec: SandboxSpec) -> Finder:
    finder = Finder(os.environ, spec.root)
    finder.search()
    finder.add_python(interpreter())
    finder.add_python(Path(sys.base_prefix, "bin/python3"))
    for folder in spec.path:
        if os.path.isabs(folder) and not inside(folder, *(mount.target for mount in spec.mounts)):
            finder.add_programs(Path(folder))
    for virtualenv in virtualenvs([spec.copy, *(mount.source for mount in spec.mounts)]):
        finder.add_virtualenv(virtualenv)
    return finder


def _certificate_files(settings: dict[str, str]) -> list[Path]:
    """A folder of authorities is mostly links to files elsewhere."""
    named = [Path(path) for path in dict.fromkeys(settings.values())]
    folders = [path for path in named if not inside(path, "/etc/ssl/certs", *SYSTEM)]
    return named + [Path(entry.path) for folder in folders for entry in entries(folder) if entry.is_symlink()]


def _read_only(paths: list[Path], below: Path = Path("/")) -> Layers:
    """The fewest layers that make each path lead where it does on the host."""
    wanted: dict[str, Layer] = {}
    for path in paths:
        links, end = trail(path)
        wanted |= {name: Layer("link", text) for name, text in links.items()}
        wanted[end] = Layer("read", end)
    kept: list[str] = []
    for name in sorted(wanted, key=lambda name: name.split("/")):
        if inside(name, below) and not (kept and inside(name, kept[-1])):
            kept.append(name)
    return {Path(name): wanted[name] for name in kept}


def _masks(shown: Layers, private: list[Path]) -> Layers:
    """Cover the private things that happen to lie in a visible folder."""
    folders = [layer.source for layer in shown.values() if layer.kind == "read" and os.path.isdir(layer.source)]
    masks = {path: Layer("blank") for path in private if inside(path, *folders) and os.path.isdir(path)}
    prefixes = [folder for folder in (*folders, "/usr/local") if not inside(folder, "/etc")]
    for name in (f"{prefix}/{name}" for prefix in prefixes for name in _CREDENTIALS):
        if os.path.isfile(name) and inside(actual := real(Path(name)), *folders) and not inside(actual, *masks):
            masks[actual] = Layer("mask")
    return masks


def hidden_paths(spec: SandboxSpec) -> list[Path]:
    """Where the paths to hide really lie, outermost first."""
    paths = sorted({real(path) for path in spec.hide if os.path.exists(path)})
    for path in paths:
        if inside(path, root := real(spec.root)) and os.path.lexists(spec.copy / path.relative_to(root)):
            raise SandboxError(f"{path} cannot be hidden, as it is copied with the project. Move it, or ignore it.")
    return paths


def cover(layers: Layers, hidden: list[Path]) -> None:
    """Cover each path wherever a layer shows it, which may be at several places and under other names."""
    showing = [(target, layer) for target, layer in layers.items() if layer.kind in ("read", "write", "scratch")]
    for path in hidden:
        for target, layer in showing:
            if inside(path, layer.source):
                place = target / path.relative_to(layer.source)
                if next(above for above in (place, *place.parents) if above in layers) == target:
                    layers[place] = Layer("blank" if os.path.isdir(path) else "mask")


def mount_source(source: Path, copy: Path) -> Path:
    actual = real(source)
    if not os.path.exists(actual):
        raise SandboxError(f"{source} should be mounted in the sandbox but does not exist. Restore it and try again.")
    if inside(source, copy) and not inside(actual, real(copy)):
        raise SandboxError(f"{source} has become a link that leaves the project. Remove the link and try again.")
    return actual
