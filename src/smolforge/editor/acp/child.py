"""The process that holds one conversation. The core is synchronous, and only a signal stops it at once."""

import os
import pickle
import signal
import threading
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import BinaryIO

from smolforge.conversation import Conversation
from smolforge.editor.acp.wire import (
    GRACE_SECONDS,
    Answer,
    Interrupt,
    Interrupted,
    Opening,
    Order,
    Outcome,
    frame,
)
from smolforge.events import Asked
from smolforge.interrupts import Interrupter
from smolforge.processes import die_after, interrupt_main_thread, take_streams
from smolforge.seams import SmolforgeError


class Child:
    """Threads do its reading and writing, so that an interrupt cannot cut a message in two."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._orders: SimpleQueue[Order | None] = SimpleQueue()
        self._answers: SimpleQueue[str] = SimpleQueue()
        self._frames: SimpleQueue[bytes | None] = SimpleQueue()
        self._is_stopping = False  # the latest order was interrupted, perhaps before it began
        self._interrupter = Interrupter()

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self._interrupter.handle)
        writer = threading.Thread(target=self._write, daemon=True)
        writer.start()
        try:
            if isinstance(opening := self._receive(), Opening):
                with self._interrupter.installed():
                    threading.Thread(target=self._read, daemon=True).start()
                    self._hold(opening)
        except SmolforgeError as error:
            self._send(Outcome(error=error))
        self._frames.put(None)
        writer.join()

    def _hold(self, opening: Opening) -> None:
        opened = Conversation(opening.folder, opening.options, self._send, self._ask, opening.run, opening.servers)
        with closing(opened):
            self._send(Outcome())
            while order := self._orders.get():
                self._send(self._carry_out(order, opened))

    def _carry_out(self, order: Order, conversation: Conversation) -> Outcome:
        self._answers = SimpleQueue()
        try:
            try:
                if order.can_stop:
                    self._interrupter.arm()
                    if self._is_stopping:
                        raise KeyboardInterrupt
                return Outcome(order.act(conversation, *order.arguments, **order.keywords))
            finally:
                self._interrupter.disarm()
        except KeyboardInterrupt:
            if conversation.events:
                conversation.session.solver.cancel()
            return Outcome(error=Interrupted())
        except SmolforgeError as error:
            return Outcome(error=error)

    def _ask(self, asked: Asked) -> str:
        """The question has gone out as an event."""
        return self._answers.get()

    def _send(self, message: object) -> None:
        self._frames.put(frame(message))

    def _receive(self) -> object:
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError):
            return None

    def _read(self) -> None:
        while message := self._receive():
            match message:
                case Order():
                    self._is_stopping = False
                    self._orders.put(message)
                case Answer(text):
                    self._answers.put(text)
                case Interrupt():
                    self._interrupt()
        # The agent has ended, or was killed.
        self._interrupt()
        self._orders.put(None)
        die_after(GRACE_SECONDS)

    def _interrupt(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            interrupt_main_thread()

    def _write(self) -> None:
        with suppress(BrokenPipeError):
            while data := self._frames.get():
                self._outgoing.write(data)
                self._outgoing.flush()


def main() -> None:
    incoming, outgoing = take_streams()
    Child(open(incoming, "rb"), open(outgoing, "wb")).serve()  # noqa: SIM115
    os._exit(0)  # the thread that reads may hold the lock of its stream


if __name__ == "__main__":
    main()
