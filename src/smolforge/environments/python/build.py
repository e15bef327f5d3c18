"""Build a virtualenv with pip, either alone or as a layer over an environment of the user's."""

import importlib.util
import shlex
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from smolforge.environments.cache import key
from smolforge.environments.installer import Installer, listing
from smolforge.environments.python.interpreters import Interpreter
from smolforge.environments.records import Environment, InstallError
from smolforge.environments.registry import Registry, readable
from smolforge.events import Notice
from smolforge.seams import Mount

_INSTALLING = "SMOLFORGE_INSTALLING"


@dataclass(frozen=True)
class Recipe:
    """Everything that decides what a built virtualenv holds."""

    python: Interpreter  # its packages, if it has any, stay visible under the new ones
    requirements: tuple[str, ...]
    pins: tuple[str, ...]
    indexes: tuple[str, ...]

    def key(self, registry: Registry) -> str:
        python = self.python
        under = [(name, found.version) for name, found in sorted(python.installed.items())]
        inputs = (python.executable, python.version, python.sites, under, self.requirements, self.pins, self.indexes)
        return key("python", inputs, registry.identity, *filter(None, [python.image]))


def build(recipe: Recipe, folder: Path, installer: Installer, registry: Registry) -> None:
    python = recipe.python
    site = folder / "lib" / f"python{'.'.join(python.version.split('.')[:2])}" / "site-packages"
    if python.sites:
        site.mkdir(parents=True)
        lines = (f"import site; site.addsitedir({str(under)!a})\n" for under in python.sites)
        (site / "_smolforge_layer.pth").write_text("".join(lines) + _without_project(python, installer.root))
    # Without pip, because Debian's Python cannot put it there, and because that takes seconds.
    command = shlex.join([str(python.executable), "-I", "-m", "venv", "--without-pip", str(folder)])
    mounts = (*python.mounts, Mount(folder, folder, "write"))
    if recipe.requirements:
        if installer.survey and installer.survey.pip:
            program = Path(installer.survey.pip)
        else:
            source, program = _find_pip(python)
            mounts += readable([source])
        pip = [str(folder / "bin" / "python"), "-I", str(program), "install", "--no-input", "--no-cache-dir"]
        pip += ["--disable-pip-version-check", "--progress-bar=off", "--no-warn-script-location", *recipe.indexes]
        # Building from source runs the package's own code, which could read the credentials.
        pip += ["--only-binary=:all:"] if registry.secrets else []
        command += f" && {shlex.join(pip)} -r requirements.txt -c pins.txt"
    what = listing(list(dict.fromkeys(Requirement(text).name for text in recipe.requirements))) or "a virtualenv"
    with installer.cache.temporary() as work:
        (work / "requirements.txt").write_text("\n".join(recipe.requirements), encoding="utf-8")
        (work / "pins.txt").write_text("\n".join(recipe.pins), encoding="utf-8")
        try:
            installer.run(what, command, work, registry, Environment(mounts, {_INSTALLING: "1"}))
        except InstallError as error:
            if recipe.pins and "(constraint)" in str(error):
                raise PinsConflictError(str(error)) from error
            if registry.secrets and "No matching distribution" in str(error):
                raise InstallError(
                    f"{error}\nWith registry credentials, only wheels are installed. "
                    "Install a source-only package into the project's own virtualenv."
                ) from error
            raise
    if recipe.requirements:
        installer.emit(Notice(f"Installed {what} in a cached environment."))


def _without_project(python: Interpreter, root: Path) -> str:
    """A .pth line. pip fails on an editable install's folder that exists but is closed to it, as under Landlock."""
    sites = tuple(map(str, python.sites))
    kept = f"[p for p in sys.path if p.startswith({sites!a}) or not (p + '/').startswith({f'{root}/'!a})]"
    return f"import os, sys; sys.path[:] = {kept} if {_INSTALLING!r} in os.environ else sys.path\n"


class PinsConflictError(InstallError):
    """The locked versions do not fit the manifest."""


def _find_pip(python: Interpreter) -> tuple[Path, Path]:
    """What to mount, and what to run. The interpreter's own pip comes first, since it surely supports that version."""
    library = python.base_prefix / "lib" / f"python{'.'.join(python.version.split('.')[:2])}"
    spec = importlib.util.find_spec("pip")
    folders = [library / "site-packages" / "pip", python.base_prefix / "lib/python3/dist-packages/pip"]
    folders += [Path(spec.origin).parent] if spec and spec.origin else []
    # The runner imports pip without showing it the packages that lie beside it.
    runners = [(folder, folder / "__pip-runner__.py") for folder in folders]
    wheels = [*library.glob("ensurepip/_bundled/pip-*.whl"), *python.base_prefix.glob("share/python-wheels/pip-*.whl")]
    its_own = [] if python.image else [*runners[:2], *((wheel, wheel / "pip") for wheel in wheels)]
    for source, program in (*its_own, *runners[2:]):
        if source.is_file() or program.is_file():
            return source, program
    raise InstallError(f"No pip was found for {python.executable}. Install it, for example: apt install python3-pip")
