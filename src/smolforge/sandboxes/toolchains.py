"""Finding the host's compilers and interpreters, wherever they are installed, and little besides."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct, field

from smolforge.sandboxes.environment import SYSTEM_PATH
from smolforge.sandboxes.paths import entries, inside, real, trail


class Manager(Struct, frozen=True):
    """A version manager: the variable that names its folder, the usual folders, and the parts to show."""

    variable: str
    folders: tuple[str, ...]  # relative to the home folder; {data} is XDG_DATA_HOME
    parts: tuple[str, ...] = (".",)
    selectors: tuple[str, ...] = ()  # variables that pick a version


MANAGERS = (
    Manager("PYENV_ROOT", (".pyenv",), selectors=("PYENV_VERSION",)),
    Manager("RBENV_ROOT", (".rbenv",), selectors=("RBENV_VERSION",)),
    Manager("NODENV_ROOT", (".nodenv",), selectors=("NODENV_VERSION",)),
    Manager("GOENV_ROOT", (".goenv",), selectors=("GOENV_VERSION",)),
    Manager("UV_PYTHON_INSTALL_DIR", ("{data}/uv/python",)),
    Manager("NVM_DIR", (".nvm", ".config/nvm"), ("versions", "alias", "nvm.sh", "nvm-exec")),
    Manager("VOLTA_HOME", (".volta",)),
    Manager("FNM_DIR", ("{data}/fnm", ".fnm"), ("node-versions", "aliases")),
    Manager("ASDF_DATA_DIR", (".asdf",)),
    Manager("MISE_DATA_DIR", ("{data}/mise",), ("installs", "shims", "plugins")),
    Manager("RUSTUP_HOME", (".rustup",), selectors=("RUSTUP_TOOLCHAIN",)),
    Manager("GOROOT", ()),
    Manager("JAVA_HOME", ()),
    Manager("DOTNET_ROOT", ()),
)
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store")
# Any of these beside a `bin` folder shows that its parent is one installation, to be shown whole.
_LANDMARKS = ("pyvenv.cfg", "conda-meta", "Cellar", "include/node", "pkg/tool", "lib/rustlib", "lib/modules")
VERSION_FILES = (
    ".python-version",
    ".node-version",
    ".nvmrc",
    ".ruby-version",
    ".go-version",
    ".tool-versions",
    "rust-toolchain",
    "rust-toolchain.toml",
)
_COMMON_TOOLS = ("python3", "python", "node", "npm", "go", "cargo", "java", "mvn", "cc", "git")


class Toolchains(Struct):
    shown: list[Path] = field(default_factory=list)  # to be readable under these names, which may be links
    path: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    home_files: dict[str, str] = field(default_factory=dict)  # global version choices, for the fresh home


class Finder:
    def __init__(self, host: Mapping[str, str], project: Path) -> None:
        self.found = Toolchains()
        self._host = host
        self._project = project
        self.home = home = Path(host.get("HOME") or os.path.expanduser("~"))
        self._data = Path(host.get("XDG_DATA_HOME") or home / ".local/share")
        self._config = Path(host.get("XDG_CONFIG_HOME") or home / ".config")
        state = Path(host.get("SMOLFORGE_HOME") or self._data / "smolforge").expanduser()
        self.private = [real(path) for path in (project, state, home / ".ssh", home / ".aws", home / ".gnupg")]
        mixed = [home, self._data, self._config, *(home / name for name in (".local/share", ".cache", ".cargo"))]
        mixed += map(Path, ("/tmp", "/var/tmp", "/etc", "/run", "/opt", "/mnt", "/srv", "/proc", "/dev", "/sys"))
        # These hold much besides tools, so they and their parents are never shown whole.
        self._too_wide = {parent for path in map(real, mixed) for parent in (path, *path.parents)}
        self._seen: set[Path] = set()

    def search(self) -> None:
        for manager in MANAGERS:
            self._add_manager(manager)
        for folder in dict.fromkeys((*self._host.get("PATH", "").split(":"), *SYSTEM_PATH)):
            if os.path.isabs(folder) and self.add_programs(Path(folder)):
                self.found.path.append(folder)
        self._add_version_choices()

    def add_programs(self, folder: Path) -> bool:
        """Show a folder of programs with what they need. False if it is missing or must stay hidden."""
        if not os.path.isdir(folder) or not self._show(folder):
            return False
        actual = real(folder)
        if inside(actual, "/usr/local") or not inside(actual, *SYSTEM):
            self._add_prefix(actual)
            programs = [Path(entry.path) for entry in entries(folder) if entry.is_symlink()]
        else:
            programs = [folder / name for name in _COMMON_TOOLS]  # it has thousands of links, nearly all within /usr
        for program in programs:
            self._add_program(program)
        return True

    def add_virtualenv(self, folder: Path) -> None:
        """Show the Python behind it. A command may have written these files, so only a real installation counts."""
        settings = folder / "pyvenv.cfg"
        if not os.path.isfile(settings):
            return
        lines = (line.partition("=") for line in _text(settings).splitlines())
        pythons = [Path(value.strip(), "python3") for key, _, value in lines if key.strip() == "home"]
        for link in (folder / "bin/python", folder / "bin/python3"):
            if os.path.islink(link):
                pythons.append(Path(os.readlink(link)))
        for python in pythons:
            if python.is_absolute() and python.name.startswith(("python", "pypy")):
                self.add_python(python)

    def add_python(self, python: Path) -> None:
        actual = real(python)
        if _is_python(actual.parent.parent) and self._allowed(actual):
            self._add_prefix(actual.parent)
            if os.path.exists(python) and not inside(python, *self.private):
                self._show(python)

    def _add_manager(self, manager: Manager) -> None:
        usual = [self.home / folder.format(data=self._data) for folder in manager.folders]
        named = [Path(self._host[manager.variable])] if self._host.get(manager.variable) else usual
        folder = next((folder for folder in named if folder.is_absolute() and os.path.isdir(folder)), None)
        if folder is None or not self._allowed(folder):
            return
        for part in manager.parts:
            self._show(folder / part)
        self.found.env[manager.variable] = str(folder)
        self.found.env |= {name: self._host[name] for name in manager.selectors if name in self._host}

    def _add_program(self, link: Path) -> None:
        if not os.access(link, os.X_OK):
            return
        links, end = trail(link)
        if all(inside(name, *SYSTEM) for name in (*links, end)) or not os.path.isfile(end) or not self._show(link):
            return
        actual = Path(end)
        if "node_modules" in actual.parts:
            self._show(Path(*actual.parts[: actual.parts.index("node_modules") + 1]))
        elif actual.parent.name in ("bin", "libexec"):
            self._add_prefix(actual.parent)

    def _add_prefix(self, programs: Path) -> None:
        if programs in self._seen or inside(programs, *SYSTEM):
            return
        self._seen.add(programs)
        prefix = programs.parent
        self._show(programs)
        if programs.name not in ("bin", "sbin", "libexec", "condabin") or prefix == real(self.home):
            return
        python = _is_python(prefix)
        whole = python or inside(prefix, "/opt") or any(os.path.exists(prefix / name) for name in _LANDMARKS)
        if not (whole and self._show(prefix)):
            for name in ("lib", "lib64", "libexec", "include"):
                self._show(prefix / name)
        if prefix == real(self.home / ".local"):
            self.found.env["PYTHONUSERBASE"] = str(prefix)
        self.add_virtualenv(prefix)

    def _add_version_choices(self) -> None:
        for folder in self._project.parents:
            for name in VERSION_FILES:
                if os.path.isfile(folder / name):
                    self._show(folder / name)
        if "ASDF_DATA_DIR" in self.found.env or "MISE_DATA_DIR" in self.found.env:
            self.found.home_files[".tool-versions"] = _text(self.home / ".tool-versions")
        if "MISE_DATA_DIR" in self.found.env:
            self.found.env["MISE_TRUSTED_CONFIG_PATHS"] = str(self._project)
            self.found.home_files[".config/mise/config.toml"] = _tools_table(_text(self._config / "mise/config.toml"))

    def _allowed(self, path: Path) -> bool:
        actual = real(path)
        hidden = inside(actual, *self.private) or inside(path, self._project, *self.private)
        return not hidden and actual not in self._too_wide

    def _show(self, path: Path) -> bool:
        if not os.path.exists(path) or not self._allowed(path):
            return False
        self.found.shown.append(path)
        return True


def virtualenvs(folders: Iterable[Path]) -> list[Path]:
    """Those among the folders and their direct children."""
    found = []
    for folder in folders:
        children = [] if folder.name == "node_modules" else entries(folder)[:200]
        names = [str(folder), *(child.path for child in children if child.is_dir(follow_symlinks=False))]
        found += [Path(name) for name in names if os.path.isfile(f"{name}/pyvenv.cfg")]
    return found


def _is_python(prefix: Path) -> bool:
    libraries = (entry for name in ("lib", "lib64") for entry in entries(prefix / name))
    return any(
        entry.name.startswith(("python", "pypy")) and os.path.exists(f"{entry.path}/os.py") for entry in libraries
    )


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(1 << 16).replace("\0", "")
    except OSError:
        return ""


def _tools_table(toml: str) -> str:
    """Only [tools] of mise's configuration, since its [env] is a usual place for keys."""
    kept, keeping = [], False
    for line in toml.splitlines(keepends=True):
        if line.lstrip().startswith("["):
            keeping = line.strip().startswith(("[tools]", "[tools."))
        if keeping:
            kept.append(line)
    return "".join(kept)
