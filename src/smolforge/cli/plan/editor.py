"""Edits a plan as text. Until the text is stored, its file stays, with the plan that it was made from beside it."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import click
import msgspec

from smolforge import config, plans
from smolforge.cli.progress import LiveView
from smolforge.cli.terminal import err
from smolforge.events import Plan
from smolforge.planning.document import HELP, as_text, from_text
from smolforge.seams import SmolforgeError, UsageError
from smolforge.text import decode

MAX_BYTES = 8 << 20


def edited(folder: str, name: str, file: str | None) -> Plan:
    plan = plans.get(folder, name)
    try:
        if file is None:
            return _in_editor(folder, plan)
        if file == "-":
            return _save(folder, plan, sys.stdin.buffer.read(MAX_BYTES + 1))
        if Path(file).resolve().parent == _edits().resolve():
            return _save_own(folder, name, Path(file))
        return _save(folder, plan, _read(Path(file)))
    except OSError as error:
        raise UsageError(
            f"Cannot use {error.filename}: {error.strerror}. Check the path and its permissions."
        ) from None


def _in_editor(folder: str, plan: Plan) -> Plan:
    _edits().mkdir(exist_ok=True)
    handle, name = tempfile.mkstemp(".txt", f"{plan.name[:40]}-", _edits())
    os.close(handle)
    _write(path := Path(name), plan, plan)
    untouched = path.read_bytes()
    while True:
        try:
            _open_editor(path)
            return _save_own(folder, plan.name, path)
        except SmolforgeError as error:
            if _read(path) == untouched:
                _remove(path)
                raise
            if sys.stdin.isatty() and sys.stderr.isatty():
                err().line(str(error), "red")
                if _wants_again():
                    continue
                error = UsageError("The plan is unchanged.")
            words = ["smolforge", "plan", "edit", plan.name, *("-C", folder) * (folder != "."), "-f", str(path)]
            raise UsageError(f"{error}\nYour text is kept. To store it: {shlex.join(words)}") from None


def _wants_again() -> bool:
    try:
        return click.confirm("Edit it again?", default=True, err=True)
    except click.Abort:
        return False


def _open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the editor's own key
    try:
        status = subprocess.call(["/bin/sh", "-c", f'{editor} "$1"', "sh", path])
    finally:
        signal.signal(signal.SIGINT, before)
    if status:
        raise UsageError(f"The editor `{editor}` exited with {status}. Set VISUAL or EDITOR to the one that you use.")


def _save_own(folder: str, name: str, path: Path) -> Plan:
    try:
        base = msgspec.json.decode(_base(path).read_bytes(), type=Plan)
    except (FileNotFoundError, msgspec.DecodeError):
        base = None
    if base is None or base.name != name:
        return _save(folder, plans.get(folder, name), _read(path))
    try:
        saved = _save(folder, base, _read(path))
    except plans.ClashError as clash:
        _write(path, clash.wanted, clash.stored)
        raise UsageError(f"{clash} The text now has their other changes too; storing it lets yours win.") from None
    _remove(path)
    return saved


def _save(folder: str, base: Plan, data: bytes) -> Plan:
    if len(data) > MAX_BYTES:
        raise UsageError(f"The text is over {MAX_BYTES >> 20} MB. Split the plan.")
    if "\0" in (text := decode(data)):
        raise UsageError("The text is not plain text. Save it as UTF-8.")
    with closing(LiveView(err())) as view:
        return plans.save(folder, base, from_text(base.name, text), view)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def _write(path: Path, plan: Plan, base: Plan) -> None:
    path.write_text(f"{as_text(plan)}\n{HELP}", encoding="utf-8")
    _base(path).write_bytes(msgspec.json.encode(base))


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _base(path).unlink(missing_ok=True)


def _base(path: Path) -> Path:
    return path.with_suffix(".base")


def _edits() -> Path:
    return config.home() / "edits"
