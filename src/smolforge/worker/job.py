"""A job's process: carries one order out, from wherever an earlier try at it was cut off."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from smolforge import config, plans, runs, session
from smolforge.events import (
    Asked,
    Continued,
    Event,
    Notice,
    PlanAsked,
    RunEnded,
    Settings,
    ToolFinished,
    ToolStarted,
    every,
    last,
    settings_of,
)
from smolforge.processes import take_streams
from smolforge.runs import OpenRun
from smolforge.seams import SmolforgeError
from smolforge.session import Session
from smolforge.store import RunLog, Store
from smolforge.store.memory import Memories
from smolforge.store.rows import Receipt, Rows
from smolforge.tools.asking import hear
from smolforge.worker import parcels
from smolforge.worker.shipping import Shipper
from smolforge.worker.states import delivered, open_question
from smolforge.worker.wire import Charge, Letter, Order, Parcel, frames
from smolforge.workspace import Workspace
from smolforge.workspace.folder import delete

ANSWER_SECONDS = 3600  # a question holds one of the worker's places, so then the model chooses

_NICENESS = 10


class Post:
    """The user's letters. When they end the worker is gone, and this process and its children go with it."""

    def __init__(self, incoming: Iterator[bytes]) -> None:
        self.events: Sequence[Event] = ()
        self.at = 0
        self._messages: list[str] = []
        self._answers: dict[int, str] = {}
        self._arrived = threading.Condition()
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()

    def inbox(self) -> Sequence[str]:
        return self._messages[delivered(self.events[self.at :]) :] if self._messages else ()

    def ask(self, asked: Asked) -> str:
        number = len(every(self.events, Asked))
        with self._arrived:
            self._arrived.wait_for(lambda: number in self._answers, ANSWER_SECONDS)
            return self._answers.get(number, "")

    def _read(self, incoming: Iterator[bytes]) -> None:
        try:
            for letter in (msgspec.msgpack.decode(data, type=Letter) for data in incoming):
                with self._arrived:
                    if letter.answers:
                        self._answers[letter.answers] = letter.text
                    else:
                        self._messages.append(letter.text)
                    self._arrived.notify_all()
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    reading, writing = take_streams()
    incoming, shipper = frames(open(reading, "rb")), Shipper(open(writing, "wb"))  # noqa: SIM115
    _give_way()
    charge = msgspec.msgpack.decode(next(incoming), type=Charge)
    earlier = [msgspec.msgpack.decode(data, type=Parcel) for data in islice(incoming, charge.parcels)]
    post, outcome = Post(incoming), ""
    with ExitStack() as stack:
        try:
            with suppress(KeyboardInterrupt):
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
                if charge.state:
                    _work_apart(stack, charge.order, Path(charge.state), earlier, shipper, post)
                else:
                    _work_in_place(stack, charge.order, shipper, post)
        except SmolforgeError as error:
            outcome = str(error)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        shipper.finish(outcome)
    os._exit(0)  # the thread that waits for letters holds the lock of their stream


def _give_way() -> None:
    """When runs want more cores than there are, the server and the browser still get theirs."""
    os.nice(_NICENESS)
    with suppress(OSError):  # Linux may share the cores out by session first
        Path("/proc/self/autogroup").write_text(str(_NICENESS))


def _work_in_place(stack: ExitStack, order: Order, shipper: Shipper, post: Post) -> None:
    store = stack.enter_context(closing(Store(config.home())))
    shipper.follow(store, order.run)
    if Rows(store).last(order.run):
        _go_on(stack, order, stack.enter_context(runs.opened(order.run, shipper.show)), order.settings, post)
        return
    delete(folder := runs.folder(order.run))  # what a kill left of the first copy
    folder.mkdir(mode=0o700, parents=True)
    opened = Session.start(
        stack,
        order.request,
        Path(order.dir),
        order.settings,
        shipper.show,
        ask=post.ask,
        plan=order.plan,
        plan_first=order.plan_first,
        name=order.run,
        inbox=post.inbox,
    )
    _begin(opened, [Notice(text) for text in order.notices], post)


def _work_apart(
    stack: ExitStack, order: Order, state: Path, earlier: list[Parcel], shipper: Shipper, post: Post
) -> None:
    run, tree = _rebuilt(stack, order, state, earlier, shipper)
    earlier.clear()
    shipper.carry(run)
    notices: list[Event] = [Notice(text) for text in order.notices]
    settings = order.settings if order.at else session.with_defaults(order.settings, notices.append)
    own = config.load(Path(order.dir), None, {}, runs.ignore)
    settings = replace(settings, hide=tuple(dict.fromkeys((*settings.hide, *own.hide))))
    if run.log.events:
        _go_on(stack, order, run, settings, post, tree)
        return
    planning: list[Event] = [plans.adopt(run.store, order.dir, order.plan, order.run)] if order.plan else []
    start, checks = session.opening(run, order.request, settings, "task")
    run.workspace.restore(start.base)
    opened = Session(stack, run, start, settings, post.ask, post.inbox, checks)
    run.log.emit_all(start, checks, *planning, *[PlanAsked()] * order.plan_first)
    _begin(opened, notices, post)


def _rebuilt(
    stack: ExitStack, order: Order, state: Path, earlier: Sequence[Parcel], shipper: Shipper
) -> tuple[OpenRun, str]:
    """The run as the database has it, and the state of its copy if that is ahead of the log."""
    first, store = earlier[0], stack.enter_context(closing(Store(state)))
    workspace = stack.enter_context(closing(Workspace.rebuild(state / "run", first.workspace, first.pack)))
    for memory in first.memories:
        Memories(store, order.dir).add(memory.id, memory.text)
    receipt = Rows(store).take_in(order.run, first.rows, order.dir, first.plans, Receipt("", 0, 0), 0)
    for parcel in (parcel for parcel in earlier[1:] if parcel.rows):
        workspace.unpack(parcel.pack, ())
        receipt = parcels.take_in(store, order.dir, order.run, parcel, receipt, 0)
    log = RunLog(store, order.run, shipper.show)
    return OpenRun(log, workspace, store), parcels.ahead(earlier, log.events)


def _begin(opened: Session, notices: Sequence[Event], post: Post) -> None:
    post.events = opened.log.events
    opened.log.emit_all(*notices)
    opened.solver.solve()


def _go_on(stack: ExitStack, order: Order, run: OpenRun, settings: Settings, post: Post, tree: str = "") -> None:
    events = post.events = run.log.events
    post.at = order.at
    is_begun = not order.at or any(each.feedback == order.feedback for each in every(events[order.at :], Continued))
    if not is_begun:
        opened = Session.reopen(stack, run, settings, post.ask, post.inbox, tree)
        run.log.emit_all(*map(Notice, order.notices))
        opened.go_on(order.feedback)
    elif last(events, RunEnded, after=(Continued,)) is None:  # no new allowance: it is the same round
        used = replace(settings_of(events), hide=settings.hide)
        opened = Session.reopen(stack, run, used, post.ask, post.inbox, tree)
        if (asked := open_question(events)) and (started := last(events, ToolStarted)):
            try:
                run.log.emit(ToolFinished(started.call, hear(run.log, asked, post.ask), ok=True))
            except KeyboardInterrupt:
                opened.solver.cancel()
                raise
        opened.solver.solve()


if __name__ == "__main__":
    main()
