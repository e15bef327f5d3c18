"""Asks a model to fill a gap in the best way that it knows, and hangs up when the answer is no longer wanted."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, wait
from typing import Any, Literal

from msgspec.structs import replace

from smolforge import config
from smolforge.events import Event, Reply, Retried, Settings, TextStreamed
from smolforge.models import infill, open_model
from smolforge.models.base import Adapter
from smolforge.models.infill import Gap, Order
from smolforge.models.kinds import KINDS
from smolforge.models.ollama import OllamaModel
from smolforge.models.transport import Endpoint
from smolforge.prompts import prompt
from smolforge.seams import Emit, Prompt, ProviderError, UserMessage

Method = Literal["infill", "suffix", "continuation", "chat"]

PATIENCE = 300.0  # seconds
_THINKING = 2000  # tokens that a chat model may spend before it answers
_GLANCE = 0.01  # seconds between looks at `cancel`


class Asker:
    """Opens its model on first use. The work is done in a thread, so that not even a download holds up a cancel."""

    def __init__(self, settings: Settings, max_output: int, show: Emit) -> None:
        self.name = settings.model or "local"
        self._settings, self._max_output, self._show = settings, max_output, show
        self._kind = self.name.partition(":")[0]
        self._model: Adapter[Any] | None = None
        self._llama: Endpoint | None = None  # where /infill is, if the server is llama.cpp
        self._infills: bool | None = None  # None: not known yet
        self._job: Future[tuple[Reply, Method]] | None = None
        self._dropped = threading.Event()  # the job's answer is not wanted
        self._is_closed = False

    def ask(
        self, gap: Gap, until: Callable[[str], bool], cancel: threading.Event, chores: Iterable[object] = ()
    ) -> tuple[Reply, Method] | None:
        """None if it was cancelled. Steps of `chores` are taken while it waits. Raises ProviderError."""
        if not self._await(cancel) or cancel.is_set():  # a dropped job may still be loading the model
            return None
        self._dropped.clear()
        job = self._job = Future()
        threading.Thread(target=self._work, args=(job, gap, until), daemon=True).start()
        try:
            for _ in chores:
                if job.done() or cancel.is_set():
                    break
            return job.result() if self._await(cancel) else None
        finally:
            self._drop()

    def close(self) -> None:
        self._is_closed = True
        self._drop()
        self._release()

    def _await(self, cancel: threading.Event) -> bool:
        while self._job and not wait([self._job], _GLANCE).done:
            if cancel.is_set() or self._is_closed:
                return False
            if self._dropped.is_set():
                self._drop()  # it may have connected since
        return not self._is_closed

    def _drop(self) -> None:
        self._dropped.set()
        for endpoint in (self._model and self._model.endpoint, self._llama):
            if endpoint and self._job and not self._job.done():
                endpoint.interrupt()

    def _release(self) -> None:
        model, llama, self._model, self._llama = self._model, self._llama, None, None
        if model:
            model.close()
        if llama:
            llama.close()

    def _work(self, job: "Future[tuple[Reply, Method]]", gap: Gap, until: Callable[[str], bool]) -> None:
        try:
            job.set_result(self._fill(self._model or self._open(), gap, until))
        except TimeoutError:
            job.set_exception(ProviderError(f"{self.name} gave no answer in {PATIENCE:.0f} s. Choose a faster model."))
        except BaseException as error:
            job.set_exception(error)
        finally:
            if self._is_closed:
                self._release()

    def _open(self) -> Adapter[Any]:
        given = self._settings
        model = open_model(
            given.model, base_url=given.base_url, window=given.context_window, home=config.home(), emit=self._show
        )
        assert isinstance(model, Adapter)
        self._model, self.name = model, model.name
        if self._kind == "chat":
            kind = KINDS["chat"]
            self._llama = Endpoint(model.endpoint.url.removesuffix("/v1"), kind.key, kind.key_variable)
        return model

    def _fill(self, model: Adapter[Any], gap: Gap, until: Callable[[str], bool]) -> tuple[Reply, Method]:
        order, name = Order(self._max_output, time.monotonic() + PATIENCE, until), model.name.partition(":")[2]
        self._check()
        if self._kind == "local":
            return self._fill_locally(model, gap, order)
        if isinstance(model, OllamaModel) and model.inserts:
            return infill.insert(model.endpoint, name, model.window, gap, order), "suffix"
        if self._llama and self._infills is not False:
            try:
                reply, self._infills = infill.infill(self._llama, name, gap, order), True
                return reply, "infill"
            except ProviderError:
                if self._infills:
                    raise
        self._check()
        reply = self._chat(model, gap, order)
        self._infills = False  # only now, since a server that is down refuses /infill too
        return reply, "chat"

    def _fill_locally(self, model: Adapter[Any], gap: Gap, order: Order) -> tuple[Reply, Method]:
        from smolforge.models.local.model import LocalModel

        assert isinstance(model, LocalModel)
        try:
            return model.fill(gap, order), "infill" if model.knows_gaps else "continuation"
        finally:
            if model.server.process.poll() is not None:
                self._release()  # the next request starts another engine

    def _chat(self, model: Adapter[Any], gap: Gap, order: Order) -> Reply:
        question = Prompt(
            prompt("complete_system"),
            (UserMessage(gap.marked()),),
            max_output=order.max_output + _THINKING,
            deadline=order.deadline,
            until=lambda text: "<insert>" in text and ("</insert>" in text or order.until(inserted(text))),
            temperature=0,
        )
        reply = model.complete(question, self._hear)
        return replace(reply, text=inserted(reply.text))

    def _hear(self, event: Event) -> None:
        self._check()
        if isinstance(event, Retried) and event.wait:  # the user will have typed on before a wait is over
            raise ProviderError(event.text.rpartition(" Trying again")[0])
        if not isinstance(event, TextStreamed | Retried):
            self._show(event)

    def _check(self) -> None:
        if self._dropped.is_set() or self._is_closed:
            raise CancelledError


def inserted(reply: str) -> str:
    """The code in a chat model's reply, whether it used the tags that it was asked for, a fence, or neither."""
    reply = re.sub(r"(?s)\A\s*<think>.*?(?:</think>\s*|\Z)", "", reply)
    if tagged := re.search(r"(?s)<insert>(.*?)(?:</insert>|\Z)", reply):
        reply = tagged[1]
    fenced = re.search(
        r"(?s)\A\s*```[^\n]*\n(.*?)(?:\n```|\Z)" if tagged else r"(?s)```[^\n]*\n(.*?)(?:\n```|\Z)", reply
    )
    return (fenced[1] if fenced else reply).replace("<CURSOR>", "")
