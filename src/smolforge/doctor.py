"""Tries each thing that a run depends on, and says how to mend what is missing."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from smolforge import config, intent
from smolforge.events import Notice, Rebased, Record, RunStarted, Settings, Snapshot, base_of, tree_of
from smolforge.models import default_model, describe
from smolforge.sandboxes import open_backend
from smolforge.seams import DamagedStoreError, SandboxSpec, SmolforgeError, UsageError
from smolforge.store import Store, checkup
from smolforge.workspace import Workspace

_TOOLCHAINS = ("python3", "node", "npm", "cargo", "go", "rg")
_RUNS_OPENED = 100  # the latest, since each costs a process


class Diagnosis(Record, frozen=True):
    subject: str
    ok: bool
    detail: str


def diagnose(folder: str, options: Mapping[str, object]) -> list[Diagnosis]:
    root, found, settings = Path(os.path.realpath(folder)), [], Settings()

    def examine(subject: str, probe: Callable[[], str]) -> None:
        try:
            found.append(Diagnosis(subject, True, probe()))
        except SmolforgeError as error:
            found.append(Diagnosis(subject, False, str(error)))

    def configuration() -> str:
        nonlocal settings
        notes: list[str] = []
        settings = config.for_project(root, options, lambda e: notes.append(e.text) if isinstance(e, Notice) else None)
        files = [str(path) for path in (root / config.PROJECT_FILE, config.user_file()) if path.is_file()]
        return "\n".join([", ".join(files) or f"defaults (yours would go in {config.user_file()})", *notes])

    examine("settings", configuration)
    examine("git", _git)
    examine("store", _store)
    examine("sandbox", lambda: _sandbox(settings))
    examine("model", lambda: _model(settings))
    examine("project", lambda: _project(root, settings))
    return found + (_extensions(root, settings) if found[0].ok else [])


def _extensions(root: Path, settings: Settings) -> list[Diagnosis]:
    from smolforge.tools import own

    with ExitStack() as cleanup:
        return [
            Diagnosis(
                "mcp" if each.target.startswith("mcp.") else "tool",
                not each.problem,
                f"{each.target}: {each.problem or ', '.join(tool.name for tool in each.tools) or 'no tools'}",
            )
            for each in own.load(config.extensions(root, settings, lambda event: None), root, cleanup)
        ]


def _git() -> str:
    if not shutil.which("git"):
        raise UsageError("git is not installed. Install it with your package manager.")
    return subprocess.run(["git", "--version"], capture_output=True, text=True, check=False).stdout.strip()


def _store() -> str:
    """A run that is damaged is named, but it is no fault of the machine's."""
    home = config.home()
    try:
        with closing(Store(home)) as store:
            checkup.check_file(store, home / "events.db")
            runs, troubles = [run for run, _, _ in store.runs()], checkup.unreadable(store, home / "events.db")
            for run in runs[:_RUNS_OPENED]:
                if run not in troubles and not _has_its_files(store, run):
                    troubles[run] = (
                        f"its files in {home / 'runs' / run} are gone or damaged. Restore them from a backup, or see "
                        f"what it did with `smolforge replay {run}` and start a new run."
                    )
    except DamagedStoreError:
        raise DamagedStoreError(checkup.salvage(home / "events.db")) from None
    return "\n".join([f"{home} ({len(runs)} runs)", *(f"run {run}: {advice}" for run, advice in troubles.items())])


def _has_its_files(store: Store, run: str) -> bool:
    folder, events = config.home() / "runs" / run, store.read(run, RunStarted, Rebased, Snapshot)
    try:
        if not (folder / "review.json").exists():  # which is what gc leaves
            with closing(Workspace.open(folder)) as workspace:
                workspace.diff(base_of(events), tree_of(events))
    except (SmolforgeError, OSError):
        return False
    return True


def _sandbox(settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as folder:
        spec = SandboxSpec(Path(folder), Path(folder), image=settings.image or "")
        with closing(open_backend(settings.sandbox)(spec)) as sandbox:
            tools = [name for name in _TOOLCHAINS if sandbox.run(f"command -v {name}", 10).exit == 0]
            report = sandbox.report()
    lines = [f"{report.backend}, network: {report.network}", f"tools inside: {', '.join(tools) or 'none'}"]
    return "\n".join([*lines, *(f"{label.lower()}: {remark}" for label, remark in report.remarks())])


def _model(settings: Settings) -> str:
    if not (settings.model or settings.base_url) and (found := default_model()):
        why = f"chosen because {found[1]} is set; --model local uses the built-in model"
        return f"{describe(found[0], None, config.home())}\n{why}"
    return describe(settings.model, settings.base_url, config.home())


def _project(root: Path, settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as state:
        try:
            workspace = Workspace.create(root, Path(state), include=settings.include, max_mb=settings.max_project_mb)
        except UsageError as error:  # people run doctor from anywhere, and that is no fault of the set-up
            return str(error)
        with closing(workspace):
            files = workspace.files(workspace.base)
            if intent.is_new(files, settings):
                return f"{root} holds no code yet, so a run would start a new project"
            chosen = intent.choose_checks(files, settings)
            check = " && ".join(chosen.commands) or "none; name one with --check"
            stack = chosen.stack.name if chosen.stack else "unknown"
            return f"{root}: {len(files.paths):,} files, stack: {stack}, check: {check}"
