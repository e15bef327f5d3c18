"""Live previews of web projects, each served from inside a sandbox, and pictures of them."""

import hashlib
import threading
from contextlib import suppress
from typing import Literal

from smolforge import runs
from smolforge.events import Record, settings_of
from smolforge.previews import camera, detection
from smolforge.previews.live import Live
from smolforge.review import ending
from smolforge.seams import UsageError
from smolforge.trying import clean_command

__all__ = ["Offer", "Preview", "Previews"]

_REMEMBERED = 100  # previews that have ended, for their command and their output


class Offer(Record, frozen=True):
    kind: Literal["static", "command"] | None  # None: it does not look like a web project
    command: str
    can_screenshot: bool


class Preview(Record, frozen=True):
    url: str
    command: str
    tree: str


class Previews:
    """The previews of one server: at most one for each run, and `most` in all. The times are in seconds."""

    def __init__(self, *, most: int = 4, idle: float = 600, patience: float = 60) -> None:
        self._most, self._idle, self._patience = most, idle, patience
        self._lock, self._camera = threading.Lock(), threading.Lock()
        self._latest: dict[str, Live] = {}
        self._posing: Live | None = None
        self._is_closed = False

    def detect(self, run: str) -> Offer:
        """A command that the user gave, and that worked, is offered in place of the one that the files suggest."""
        return Offer(None, "", False) if runs.is_pruned(run) else self._offer(run)[1]

    def start(self, run: str, command: str | None = None) -> Preview:
        """Serve the run's work as it is now, and wait until it answers."""
        tree, offer = self._offer(run)
        command = clean_command(command) if command else _known(offer)
        with self._lock:
            self._refuse_if_closed()
            earlier = live = self._latest.get(run)
            if not (live and live.is_alive and (live.tree, live.command) == (tree, command)):
                others = [name for name, each in self._latest.items() if each.is_alive and name != run]
                if len(others) >= self._most:
                    raise UsageError(f"{self._most} previews are running. Stop that of {' or '.join(others)} first.")
                self._latest.pop(run, None)
                live = self._latest[run] = Live(run, tree, command, patience=self._patience, idle=self._idle)
                for name in [name for name, each in self._latest.items() if not each.is_alive][:-_REMEMBERED]:
                    del self._latest[name]
        if earlier and earlier is not live:
            earlier.stop()
        return Preview(f"http://{live.wait().host}/", command, tree)

    def get(self, run: str) -> Preview | None:
        door = live.door if (live := self._latest.get(run)) else None
        return Preview(f"http://{door.host}/", live.command, live.tree) if live and door else None

    def output(self, run: str) -> str:
        """The end of what the run's latest preview printed."""
        return live.output if (live := self._latest.get(run)) else ""

    def stop(self, run: str) -> None:
        if live := self._latest.get(run):
            live.stop()

    def screenshot(self, run: str) -> bytes:
        """A PNG of the first page. It gets a server of its own, so that it shows nothing that the user has entered."""
        tree, offer = self._offer(run)
        command = _known(offer)
        file = runs.folder(run) / "screenshots" / f"{tree}-{hashlib.sha256(command.encode()).hexdigest()[:16]}.png"
        if file.exists():
            return file.read_bytes()
        if (program := camera.find()) is None:
            raise UsageError("A screenshot needs Chromium. Install it, or name it in SMOLFORGE_CHROMIUM.")
        with self._camera:
            if file.exists():
                return file.read_bytes()
            with self._lock:
                self._refuse_if_closed()
                live = self._posing = Live(run, tree, command, patience=self._patience, idle=camera.PATIENCE)
            try:
                door = live.wait()
                picture = camera.shoot(program, f"http://{door.host}/", door.port)
            finally:
                live.stop()
            with suppress(OSError):  # it is only a cache
                file.parent.mkdir(exist_ok=True)
                file.with_suffix(".tmp").write_bytes(picture)
                file.with_suffix(".tmp").replace(file)
            return picture

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for live in filter(None, (*self._latest.values(), self._posing)):
            live.stop()

    def _offer(self, run: str) -> tuple[str, Offer]:
        with runs.opened(run, runs.ignore, hold=False) as opened:
            events, workspace = opened.log.events, opened.workspace
            workspace.narrow(settings_of(events), opened.log)
            tree = ending(events).tree
            start = detection.detect(workspace.files(workspace.seen(tree)))
        if (live := self._latest.get(run)) and live.has_answered and not (start and start.command == live.command):
            start = detection.Start("command", live.command)
        return tree, Offer(start.kind, start.command, bool(camera.find())) if start else Offer(None, "", False)

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise UsageError("The server is shutting down. Start it again to see a preview.")


def _known(offer: Offer) -> str:
    if offer.kind is None:
        raise UsageError("No index.html or web server was found in this project. Give the command that serves it.")
    return offer.command
