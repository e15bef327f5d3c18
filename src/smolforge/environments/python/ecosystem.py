"""Choose a Python project's environment: its own, the active one, or one built from its manifests."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from smolforge.environments.cache import key
from smolforge.environments.documents import Overlay
from smolforge.environments.installer import Installer, Project, listing, write_files
from smolforge.environments.python.build import PinsConflictError, Recipe, build
from smolforge.environments.python.interpreters import (
    ImageInterpreters,
    Interpreter,
    Interpreters,
    bare,
    read_environment,
)
from smolforge.environments.python.link import link_files
from smolforge.environments.python.manifests import Manifests, Need, read_manifests
from smolforge.environments.python.settings import pip_registry
from smolforge.environments.records import Environment, InstallError, Undeclared
from smolforge.environments.registry import Registry
from smolforge.events import Notice, Stack
from smolforge.seams import Files, Mount
from smolforge.text import read_text

_PYTEST = Need(Requirement("pytest"), "test", "")


@dataclass(frozen=True)
class _Plan:
    """An environment of the user's, a recipe for a new one, or a recipe for a layer over the user's."""

    description: str
    under: Interpreter | None
    recipe: Recipe | None
    needs: tuple[Need, ...]
    required: bool = True  # False: the user's environment will do if the layer cannot be built
    python: str = ""  # the versions that the project accepts


class Python:
    def __init__(self, project: Project, installer: Installer) -> None:
        self._project = project
        self._installer = installer
        self._interpreters = ImageInterpreters(installer.survey) if installer.survey else Interpreters()
        self._asked: set[str] = set()  # names given to `add`, which count even if they were declared before
        self._realised: dict[str, tuple[Interpreter, ...]] = {}
        self._editable: dict[Path, bool] = {}
        self._latest: tuple[Interpreter, ...] = ()

    def prepare(self, stack: Stack, files: Files) -> Environment:
        manifests = read_manifests(files)
        plan = self._plan(stack, files, manifests)
        pythons = self._latest = self._realise(plan)
        description = plan.description
        if not plan.under and not self._installer.cache.holds(pythons[0].prefix):
            description = f"the Python on PATH ({pythons[0].executable})"
        elif plan.under and len(pythons) > 1:
            description += f", plus {listing(sorted({need.name for need in plan.needs}))}"
        return self._environment(pythons, manifests, description)

    def add(self, stack: Stack, files: Files, packages: Sequence[str], dev: bool) -> dict[str, bytes]:
        from smolforge.environments.python.declare import declare, parse_package

        wanted, before = [parse_package(package) for package in packages], read_manifests(files)
        names = {canonicalize_name(requirement.name) for requirement in wanted}
        if local := names & before.local:
            raise InstallError(f"{listing(sorted(local))} is this project's own code, which is importable already.")
        declared = {need.name for need in before.needs if dev or need.use == "run"}
        new = [r for r in wanted if r.specifier or r.extras or canonicalize_name(r.name) not in declared]
        asked, self._asked = self._asked, self._asked | names
        try:
            trial = Overlay(files, declare(files, new, dev))
            pythons = self._realise(self._plan(stack, trial, read_manifests(trial)))
        except InstallError:
            self._asked = asked
            raise
        changed = declare(files, [_at_least_installed(requirement, pythons) for requirement in new], dev)
        final = Overlay(files, changed)
        # The recorded lower bounds are met by what was just installed, so that need not be built again.
        recipe = self._plan(stack, final, read_manifests(final)).recipe
        if recipe and self._installer.cache.holds(pythons[0].prefix):
            self._installer.cache.publish(recipe.key(self._registry), pythons[0].prefix)
        for lock, command in (("uv.lock", "uv lock"), ("poetry.lock", "poetry lock"), ("pdm.lock", "pdm lock")):
            if "pyproject.toml" in changed and lock in files.paths:
                self._installer.emit(Notice(f"{lock} was not updated. Run `{command}` after applying the change."))
        return changed

    def undeclared(self, files: Files, paths: Sequence[str]) -> list[Undeclared]:
        from smolforge.environments.python.imports import undeclared

        pythons = self._latest or tuple(filter(None, [self._own]))
        installed = {name: found for python in reversed(pythons) for name, found in python.installed.items()}
        return undeclared(files, paths, read_manifests(files), installed)

    @cached_property
    def _registry(self) -> Registry:
        return pip_registry()

    @cached_property
    def _before(self) -> set[str] | None:
        """The requirements before the change; None if the manifests were broken, which the change may be fixing."""
        try:
            return {str(need.requirement) for need in read_manifests(self._project.base).needs}
        except InstallError:
            return None

    @cached_property
    def _own(self) -> Interpreter | None:
        mounts = [mount for mount in self._project.own if (mount.source / "pyvenv.cfg").is_file()]
        active = os.environ.get("VIRTUAL_ENV")
        mounts.sort(key=lambda m: (str(m.target) != active, len(m.target.parts), m.target.name != ".venv", m.target))
        for mount in mounts:
            if found := read_environment(mount.source, mount.target):
                return replace(found, mounts=(mount, *found.mounts[1:]))
            self._installer.emit(Notice(f"{mount.target.name} is not used: its interpreter is missing."))
        return None

    @cached_property
    def _active(self) -> Interpreter | None:
        if self._installer.survey:
            return None if self._project.fresh else self._interpreters.on_path()
        prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        return read_environment(Path(prefix), Path(prefix)) if prefix and not self._project.fresh else None

    def _plan(self, stack: Stack, files: Files, manifests: Manifests) -> _Plan:
        added = [
            need
            for need in manifests.needs
            if need.name in self._asked or (self._before is not None and str(need.requirement) not in self._before)
        ]
        added += [_PYTEST] if _runs_pytest(stack.check, files) else []
        needs = [*(need for need in manifests.needs if need.use != "other"), *added]
        if under := self._own or self._usable_active(needs):
            theirs = "the image's Python" if under.image else "the active environment"
            description = f"the project's {under.prefix.name}" if self._own else f"{theirs} ({under.prefix})"
            # Whether the packages behind an extra are there is for pip to say.
            lacking = [
                n
                for n in added
                if under.applies(n.requirement) and (n.requirement.extras or not under.has(n.requirement))
            ]
            absent = [
                n for n in needs if n.use == "run" and under.applies(n.requirement) and n.name not in under.installed
            ]
            layer = (*lacking, *absent)
            recipe = _recipe(under, layer, replace(manifests, pins={})) if layer else None
            return _Plan(description, under, recipe, layer, required=bool(lacking))
        preferred = re.search(r"3\.\d+", read_text(files, ".python-version"))
        python = bare(self._interpreters.choose(manifests.python, preferred[0] if preferred else ""))
        needs = [need for need in needs if python.applies(need.requirement)]
        origins = list(dict.fromkeys(need.path for need in needs if need.path))
        description = f"built from {listing(origins)}" if origins else "a new virtualenv"
        recipe = _recipe(python, needs, manifests)
        return _Plan(f"{description} (Python {python.version})", None, recipe, tuple(needs), python=manifests.python)

    def _usable_active(self, needs: Sequence[Need]) -> Interpreter | None:
        active = self._active
        if not active or (not active.image and active.prefix.resolve() != Path(sys.prefix).resolve()):
            return active
        # It may be active only so that smolforge can be started, and an image need not be made for this project.
        original = [need for need in needs if need is _PYTEST or str(need.requirement) in (self._before or ())]
        return active if _satisfies(active, original) else None

    def _realise(self, plan: _Plan) -> tuple[Interpreter, ...]:
        """The environments to use, the one in front first."""
        under = (plan.under,) if plan.under else ()
        if not plan.recipe:
            return under
        name = plan.recipe.key(self._registry)
        front = self._realised[name][0] if name in self._realised else None
        if not front or (front.listed is None and not front.on_host(front.prefix).exists()):
            try:
                self._realised[name] = (self._build(plan.recipe), *under)
            except InstallError as error:
                self._realised[name] = (self._stand_in(plan, error),)
        return self._realised[name]

    def _build(self, recipe: Recipe) -> Interpreter:
        cache, registry = self._installer.cache, self._registry
        try:
            folder = cache.ensure(recipe.key(registry), lambda new: build(recipe, new, self._installer, registry))
        except PinsConflictError:
            unpinned = self._build(replace(recipe, pins=()))
            self._installer.emit(Notice("The locked versions do not fit the manifest, so they are not used."))
            cache.publish(recipe.key(registry), unpinned.prefix)
            return unpinned
        # Mounts are not taken from the folder's pyvenv.cfg, which a package's build could have rewritten.
        sites = tuple(folder.glob("lib/*/site-packages"))
        mounts = (Mount(folder, folder), *recipe.python.mounts)
        executable = folder / "bin" / "python"
        return replace(recipe.python, executable=executable, prefix=folder, sites=sites, mounts=mounts, listed=None)

    def _stand_in(self, plan: _Plan, error: InstallError) -> Interpreter:
        python = plan.under or self._interpreters.on_path()
        if plan.under:
            usable = not plan.required
        else:
            # A new project has to work from its manifest, but that says nothing about where pytest comes from.
            declared = any(need.name != "pytest" for need in plan.needs)
            fits = python and SpecifierSet(plan.python).contains(python.version)
            usable = bool(python and fits and _satisfies(python, plan.needs) and not (self._project.fresh and declared))
        if not python or not usable:
            raise error
        self._installer.emit(Notice(f"{str(error).splitlines()[0]} Using {python.executable} as it is."))
        return python

    def _environment(self, pythons: tuple[Interpreter, ...], manifests: Manifests, description: str) -> Environment:
        root, front, back = self._project.root, pythons[0], pythons[-1]
        mounts = [mount for python in pythons for mount in python.mounts]
        path = [str(python.executable.parent) for python in pythons]
        env = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "UV_PYTHON": str(front.executable)}
        env["UV_PROJECT_ENVIRONMENT"] = str(front.prefix)
        if front.prefix != front.base_prefix:
            env["VIRTUAL_ENV"] = str(front.prefix)
        if back.prefix not in self._editable:
            self._editable[back.prefix] = back.links_to(root)
        sources = [] if self._editable[back.prefix] else list(dict.fromkeys(root / s for s in manifests.sources))
        # Commands that name the user's interpreter, as its scripts do, must see the layer too.
        layers = front.sites if front is not back else ()
        if sources or layers:
            files = link_files(sources, layers, None if manifests.name in back.installed else manifests)
            link = self._installer.cache.ensure(key("link", files), lambda new: _write_link(new, files))
            mounts.append(Mount(link, link))
            path.append(str(link / "bin"))
            env["PYTHONPATH"] = str(link)
        return Environment(tuple(dict.fromkeys(mounts)), env, tuple(path), description)


def _runs_pytest(check: str, files: Files) -> bool:
    """Directly, or through a script or makefile that the check names."""
    named = ("Makefile" if word == "make" else word.removeprefix("./") for word in check.split())
    texts = [check, *(read_text(files, path) for path in named if path in files.paths)]
    return any(re.search(r"\bpy\.?test\b", text) for text in texts)


def _write_link(folder: Path, files: dict[str, bytes]) -> None:
    # The Python on PATH may be called python3 only.
    write_files(folder, {**files, "bin/python": b'#!/bin/sh\nexec python3 "$@"\n'})
    for script in folder.glob("bin/*"):
        script.chmod(0o755)


def _recipe(python: Interpreter, needs: Sequence[Need], manifests: Manifests) -> Recipe:
    declared = [need for need in needs if need is not _PYTEST]
    if all(need.name != "pytest" for need in declared):
        declared = list(needs)
    requirements = sorted({_canonical(need.requirement) for need in declared})
    pins = sorted(name + version for name, version in manifests.pins.items()) if requirements else []
    return Recipe(python, tuple(requirements), tuple(pins), tuple(manifests.indexes))


def _canonical(requirement: Requirement) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{canonicalize_name(requirement.name)}{extras}" + (
        f" @ {requirement.url}" if requirement.url else str(requirement.specifier)
    )


def _satisfies(python: Interpreter, needs: Sequence[Need]) -> bool:
    return all(python.has(need.requirement) for need in needs if python.applies(need.requirement))


def _at_least_installed(requirement: Requirement, pythons: Sequence[Interpreter]) -> Requirement:
    name = canonicalize_name(requirement.name)
    version = next((python.installed[name].version for python in pythons if name in python.installed), "")
    if requirement.specifier or not version:
        return requirement
    return Requirement(f"{requirement}>={version.partition('+')[0]}")
