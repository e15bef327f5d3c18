"""The allow-list of ignored things that the sandbox gets to see, and the list of those it does not."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct, field

from smolforge.seams import Mount
from smolforge.workspace.ignore import LITTER, SECRETS, named, patterns
from smolforge.workspace.paths import parents, shown
from smolforge.workspace.scan import Scan

_TEST_FOLDERS = frozenset(
    ("test", "tests", "testing", "__tests__", "spec", "specs", "e2e", "testdata", "test_data", "test-data")
) | {"fixtures", "__fixtures__"}
_GENERATED = ("_version.py", "*.egg-info/", "*.so", "*.pyd")
_MOST_MOUNTS = 500  # a sandbox takes each as command-line arguments
_MOST_ENTRIES = 100_000  # looked at inside ignored folders
_MOST_ENVIRONMENTS = 20  # an ignored folder with more entries than this is not a folder of environments


class Extras(Struct):
    mounts: list[Mount] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def choose(root: Path, scan: Scan, include: Sequence[str], hidden: Collection[str], state: Path) -> Extras:
    chooser = _Chooser(root, tuple(include), hidden, state)
    extras = Extras(left_out=list(scan.unreadable))
    for paths, litter in ((scan.litter, True), (scan.ignored, False)):
        for path in sorted(paths):
            found = chooser.visit(path, chooser.is_wanted_above(path), litter=litter)
            extras.mounts += found.mounts
            extras.left_out += found.left_out
    mounts = sorted(dict.fromkeys(extras.mounts), key=lambda mount: mount.mode != "scratch")
    extra = [mount.target for mount in mounts[_MOST_MOUNTS:]]
    extras.left_out += (str(target.relative_to(root)) for target in extra if target.is_relative_to(root))
    return Extras(mounts[:_MOST_MOUNTS], sorted(map(shown, extras.left_out)))


def narrowed(root: Path, mounts: Sequence[Mount], is_seen: Callable[[str], bool]) -> tuple[Mount, ...]:
    """The environments, and of the other ignored files those that may be seen. The user's history is left out."""
    kept = [mount for mount in mounts if _is_environment(mount.source) or _is_environment(mount.target)]
    for mount in mounts:
        if mount not in kept and mount.target.is_relative_to(root):
            kept += _pieces(root, mount, is_seen)
    return tuple(kept[:_MOST_MOUNTS])


def portable(mounts: Sequence[Mount]) -> tuple[Mount, ...]:
    """Without the environments, which were built for this machine's own programs."""
    return tuple(mount for mount in mounts if not (_is_environment(mount.source) or _is_environment(mount.target)))


def files_in(root: Path, mounts: Sequence[Mount]) -> Iterator[str]:
    """The project's files that are mounted and not copied. An environment counts as one."""
    for mount in mounts:
        if mount.target.is_relative_to(root):
            path = str(mount.target.relative_to(root))
            if _is_environment(mount.source) or not mount.source.is_dir():
                yield path + "/" * mount.source.is_dir()
            else:
                yield from files_in(root, _children(mount))


def is_plain_file(path: Path) -> bool:
    """A regular file with no link on the way to it."""
    return os.path.isfile(path) and os.path.realpath(path) == str(path)


def _pieces(root: Path, mount: Mount, is_seen: Callable[[str], bool]) -> list[Mount]:
    if _is_environment(mount.source):
        return [mount]
    path = str(mount.target.relative_to(root))
    if not (children := _children(mount)):
        return [mount] if is_seen(path + "/" * mount.source.is_dir()) and os.access(mount.source, os.R_OK) else []
    pieces = [piece for child in children for piece in _pieces(root, child, is_seen)]
    return [mount] if pieces == children else pieces


def _children(mount: Mount) -> list[Mount]:
    """Links are passed over: in a folder that is mounted whole they lead only to what the sandbox has anyway."""
    try:
        with os.scandir(mount.source) as listing:
            return [
                Mount(Path(entry.path), mount.target / entry.name, "scratch" if entry.is_dir() else "read")
                for entry in sorted(listing, key=lambda entry: entry.name)
                if not entry.is_symlink()
            ]
    except OSError:
        return []


class _Chooser:
    def __init__(self, root: Path, include: tuple[str, ...], hidden: Collection[str], state: Path) -> None:
        self._root = root
        self._globs = tuple(glob.removeprefix("./") for glob in include)
        self._included = patterns(self._globs)
        # `data/*` does not speak of the .env in there; `data/.env` does.
        self._secrets = patterns(tuple(glob for glob in self._globs if named(SECRETS, glob.rstrip("/").lower())))
        self._hidden = hidden
        self._private = (root, state, Path(os.path.expanduser("~")).resolve())
        self._budget = _MOST_ENTRIES

    def is_wanted_above(self, path: str) -> bool:
        return any(self._is_wanted(folder, True) or folder.endswith("node_modules") for folder in parents(path))

    def visit(self, path: str, wanted: bool, *, litter: bool = False) -> Extras:
        place = self._root / path
        is_folder = os.path.isdir(place)
        absent = Extras(left_out=[] if litter else [path + "/" * is_folder])
        if path in self._hidden or shown(path) != path:
            return absent
        if is_folder and _is_environment(place):
            return self._environment(place) or Extras(left_out=[f"{path}/"])
        included = self._included.decide(path, is_folder)
        if named(SECRETS, path.lower()) and not self._secrets.decide(path, is_folder) and not _is_built(path):
            return absent
        if litter:
            wanted = bool(included) or named(_GENERATED, path, is_folder)
        else:
            wanted = included is not False and (wanted or self._is_wanted(path, is_folder))
        if os.path.islink(place):  # it may lead anywhere, so only on request
            return self._mount(place) if included and self._is_safe(place) else absent
        if not is_folder:
            return self._mount(place) if wanted and os.path.isfile(place) else absent
        if litter and not wanted and not self._may_include_below(path, anywhere=False):
            return absent
        inside = self._visit_folder(path, wanted, litter)
        if inside is None or (not inside.mounts and (inside.left_out or not wanted)):
            return absent
        return self._mount(place) if wanted and not inside.left_out else inside

    def _visit_folder(self, path: str, wanted: bool, litter: bool) -> Extras | None:
        try:
            with os.scandir(self._root / path) as listing:
                thorough = wanted or self._may_include_below(path, anywhere=True)
                most = max(self._budget, 0) if thorough else _MOST_ENVIRONMENTS
                entries = [entry for entry, _ in zip(listing, range(most + 1), strict=False)]
        except OSError:
            return None
        if len(entries) > most:
            return None
        self._budget -= len(entries)
        inside = Extras()
        for entry in sorted(entries, key=lambda entry: entry.name):
            child, place = f"{path}/{entry.name}", Path(entry.path)
            if wanted and entry.is_symlink():  # in a mounted folder, a link leads only to what the sandbox has anyway
                continue
            if entry.name == ".git":
                found = Extras(left_out=[child])
            elif thorough:
                is_litter = (litter and not wanted) or named(LITTER, child, entry.is_dir())
                found = self.visit(child, wanted, litter=is_litter)
            elif _is_environment(place):
                found = self._environment(place) or Extras(left_out=[f"{child}/"])
            else:
                found = Extras(left_out=[child + "/" * entry.is_dir()])
            inside.mounts += found.mounts
            inside.left_out += found.left_out
        if inside.left_out and wanted:  # it will be mounted piece by piece
            inside.left_out += (f"{path}/{entry.name}" for entry in entries if entry.is_symlink())
        return inside

    def _is_wanted(self, path: str, is_folder: bool) -> bool:
        in_tests = is_folder and path.rpartition("/")[2].lower() in _TEST_FOLDERS
        return in_tests or named(_GENERATED, path, is_folder) or bool(self._included.decide(path, is_folder))

    def _may_include_below(self, folder: str, *, anywhere: bool) -> bool:
        for glob in self._globs:
            parts = glob.strip("/").split("/")
            if "/" not in glob.rstrip("/") or parts[0] == "**":
                if anywhere:
                    return True
                continue
            fixed = parts[: parts.index("**")] if "**" in parts else parts
            if all(map(fnmatchcase, folder.split("/"), fixed)):
                return True
        return False

    def _environment(self, place: Path) -> Extras | None:
        if not self._is_safe(place):
            return None
        found = self._mount(place)
        real = found.mounts[0].source
        if not real.is_relative_to(self._root):  # its scripts name their interpreter by the real path
            found.mounts.append(Mount(real, real, "scratch"))
        return found

    def _is_safe(self, place: Path) -> bool:
        real = Path(os.path.realpath(place))
        return (real.is_dir() or real.is_file()) and not any(private.is_relative_to(real) for private in self._private)

    def _mount(self, place: Path) -> Extras:
        source = place.resolve() if place.is_symlink() else place
        return Extras([Mount(source, place, "scratch" if source.is_dir() else "read")])


def _is_environment(folder: Path) -> bool:
    if folder.name == "node_modules":
        return os.path.isdir(folder)
    return os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")


def _is_built(path: str) -> bool:
    """A package may be called `secretstorage` without being a secret."""
    return named(_GENERATED, path, True)
