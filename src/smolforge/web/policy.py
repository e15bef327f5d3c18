"""What a caller may ask for: which folders, and which options."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from smolforge import choices, config, runs
from smolforge.choices import SandboxChoice
from smolforge.events import Settings
from smolforge.web.refusals import forbidden, invalid
from smolforge.web.schemas import LIMITS, Options

_BUILT_IN = Settings()
_NARROWING = ("read", "write", "no_shell")


class Policy:
    def __init__(self, projects: Sequence[str], defaults: Mapping[str, object]) -> None:
        self.projects = tuple(dict.fromkeys(map(runs.project, projects)))
        self.uploads = runs.project(config.home()) / "tasks"  # of Agent Protocol tasks, a folder for each
        self.defaults = _given(defaults)
        self.settings = config.load(self.projects[0], None, self.defaults, runs.ignore)
        chosen = {name for name in LIMITS if name in self.defaults or self._differs(name)}
        self.ceilings: dict[str, float] = {name: getattr(self.settings, name) for name in LIMITS if name in chosen}
        self.locked = tuple(filter(self._differs, _NARROWING))
        if self.settings.read and not self.settings.write:  # what may be written may be read
            self.locked += ("write",)
        if self.settings.sandbox not in ("auto", "none"):
            self.locked += ("sandbox",)

    def covers(self, folder: str) -> bool:
        """Whether the runs of this folder, a real path, are any of this server's business."""
        return self._is_project(Path(folder)) or Path(folder).parent == self.uploads

    def folder(self, name: str) -> Path:
        """A project or a folder in one. A relative path starts at the first project."""
        if not name.isprintable():
            raise invalid("`dir` holds a control character.")
        path = runs.project(self.projects[0] / name)
        if not self._is_project(path):
            raise forbidden(
                f"{name} is not a folder of this server's projects, which are {', '.join(map(str, self.projects))}. "
                "Hidden folders and links that lead outside do not count. To add one, start the server with -C."
            )
        self._check_anchor(path)
        if path not in self.projects and not os.path.isdir(path):
            raise invalid(f"There is no folder {path}. For a new project, give `new_folder`.")
        return path

    def new_folder(self, parent: Path, name: str) -> Path:
        if "/" in name or name.startswith(".") or name != name.strip() or not name.isprintable():
            raise invalid("`new_folder` is one name, with no slash and no leading dot or space.")
        if len(name.encode()) > 255:
            raise invalid("`new_folder` is too long for a folder's name.")
        if os.path.lexists(path := parent / name):
            raise invalid(f"{path} exists already. Choose another name, or give it as `dir`.")
        self._check_anchor(path)
        return path

    def subfolders(self, parent: Path) -> list[str]:
        if self._has_globs():
            return []
        try:
            with os.scandir(parent) as listing:
                paths = [entry.path for entry in listing if entry.is_dir(follow_symlinks=False)]
        except OSError:
            return []
        return sorted((path for path in paths if path.isprintable() and self._is_project(Path(path))), key=str.casefold)

    def for_start(self, options: Options) -> dict[str, object]:
        """The server's defaults under the caller's options."""
        asked = self._allowed(options)
        lapsed = [*config.tied_to_model(self.settings.model, asked.get("model"))]
        lapsed += ["check"] * bool(asked.get("no_check")) + ["no_check"] * ("check" in asked)
        return {name: value for name, value in self.defaults.items() if name not in lapsed} | asked

    def for_going_on(self, options: Options, before: Settings) -> dict[str, object]:
        """The caller's options for a run that had these settings. The key for the server's endpoint goes only there."""
        asked, mine = self._allowed(options), self.settings
        model = asked.get("model", before.model)
        has_endpoint = before.base_url and "base_url" not in config.tied_to_model(before.model, model)
        if model and mine.base_url and not has_endpoint and _kind(model) == _kind(mine.model):
            asked["base_url"] = mine.base_url
        return asked

    def check_sandbox(self, folder: str, sandbox: str) -> None:
        """A run from the command line may have used no sandbox, which gives a caller no right to do the same."""
        if sandbox == "none" and config.for_project(Path(folder), self.defaults, runs.ignore).sandbox != "none":
            raise forbidden("This run has no sandbox, and this server runs nothing without one. Use the command line.")

    def sandboxes(self) -> list[SandboxChoice]:
        mine = self.settings.sandbox
        allowed = [each for each in choices.sandboxes() if each.name == mine or each.name != "none"]
        return [each for each in allowed if each.name == mine or "sandbox" not in self.locked]

    def _allowed(self, options: Options) -> dict[str, object]:
        """The caller's options, unless one would loosen what the server was started with."""
        asked = _given(msgspec.structs.asdict(options))
        for name, value in asked.items():
            if name in self.locked and value != getattr(self.settings, name):
                raise forbidden(f"`{name}` was set when the server was started, and a caller cannot change it.")
            if name in self.ceilings and isinstance(value, int | float) and value > self.ceilings[name]:
                raise forbidden(f"`{name}` can be at most {self.ceilings[name]:,.10g} on this server.")
        if asked.get("sandbox") == "none" and self.settings.sandbox != "none":
            raise forbidden("Only a server that was started with --sandbox none runs commands without a sandbox.")
        model = str(asked.get("model", ""))
        if model.startswith("local:") and model != self.settings.model:  # it names a file on the host, or a download
            raise forbidden("A caller can choose `local`, but no other local model. Start the server with --model.")
        return asked

    def _has_globs(self) -> bool:
        return bool(self.settings.read or self.settings.write)

    def _check_anchor(self, path: Path) -> None:
        """From another folder, the same globs would name other files."""
        if self._has_globs() and path not in self.projects:
            raise forbidden("This server has --read or --write, so it works only at the top of a project.")

    def _differs(self, name: str) -> bool:
        return bool(getattr(self.settings, name) != getattr(_BUILT_IN, name))

    def _is_project(self, path: Path) -> bool:
        home = self.uploads.parent
        return any(
            path.is_relative_to(root)
            and not any(part.startswith(".") for part in path.relative_to(root).parts)
            and (root.is_relative_to(home) or not path.is_relative_to(home))
            for root in self.projects
        )


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _kind(model: object) -> str:
    return str(model).partition(":")[0]
