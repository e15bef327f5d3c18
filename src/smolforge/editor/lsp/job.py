"""A fix in a process of its own, since a run is stopped by an interrupt and the server must go on."""

import asyncio
import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from smolforge.events import Event, Notice, Progress, Retried, RunStarted, StageStarted, ToolStarted
from smolforge.interrupts import Interrupter
from smolforge.processes import die_after, interrupt_main_thread, take_streams
from smolforge.seams import SmolforgeError

GRACE_SECONDS = 10  # for a cancelled run to record its end


@dataclass(frozen=True)
class Order:
    request: str
    root: str
    about: str
    buffers: dict[str, str]
    options: dict[str, object]


class Job:
    """The process stops when its input closes, so it never outlives the server."""

    def __init__(self, order: Order) -> None:
        self.run = ""  # once there is one
        self._order = order
        self._cancelled = asyncio.Event()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()

    async def carry_out(self, progress: Callable[[str], None], notice: Callable[[str], None]) -> None:
        """Raises SmolforgeError unless the run came to an end, or was cancelled."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),  # -P: the current folder may be the user's project
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
            limit=2**24,
        )
        assert process.stdin and process.stdout
        incoming, error = process.stdin, ""
        incoming.write(json.dumps(asdict(self._order)).encode() + b"\n")
        watching = asyncio.create_task(self._cancelled.wait())
        watching.add_done_callback(lambda _: incoming.close())
        try:
            async for line in process.stdout:
                match json.loads(line):
                    case "run", name:
                        self.run = name
                    case "progress", text:
                        progress(text)
                    case "notice", text:
                        notice(text)
                    case "error", text:
                        error = text
        finally:
            watching.cancel()
            await process.wait()
        if (error or process.returncode) and not self.is_cancelled:
            raise SmolforgeError(error or f"The run's process ended with status {process.returncode}. See the LSP log.")


def main() -> None:
    reading, writing = take_streams()
    incoming, outgoing, lock = open(reading, "rb"), open(writing, "w"), threading.Lock()  # noqa: SIM115

    def send(kind: str, text: str) -> None:
        with lock, suppress(BrokenPipeError):
            print(json.dumps([kind, text]), file=outgoing, flush=True)

    def show(event: Event) -> None:
        match event:
            case RunStarted(run=run):
                send("run", run)
            case Notice(text):
                send("notice", text)
            case Progress(text, done, total):
                send("progress", f"{text}: {done / total:.0%}" if done and total else text)
            case Retried(text):
                send("progress", text)
            case StageStarted(stage):
                send("progress", stage.title)
            case ToolStarted(call):
                send("progress", f"Using {call.name}")

    from smolforge import buffers

    if not (line := incoming.readline()).endswith(b"\n"):
        return
    order, interrupter = Order(**json.loads(line)), Interrupter()
    options = {name: tuple(value) if isinstance(value, list) else value for name, value in order.options.items()}
    signal.signal(signal.SIGINT, interrupter.handle)
    try:
        with suppress(KeyboardInterrupt), interrupter.installed():
            interrupter.arm()
            threading.Thread(target=_stop_at_the_end_of, args=(incoming.fileno(),), daemon=True).start()
            buffers.solve(order.request, Path(order.root), order.about, order.buffers, options, show)
    except SmolforgeError as error:
        send("error", str(error))


def _stop_at_the_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    interrupt_main_thread()
    die_after(GRACE_SECONDS)


if __name__ == "__main__":
    main()
