"""The built-in model as a Chat Completions client of its own server, with prefill and temperature."""

import secrets
from contextlib import closing
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from smolforge.events import Notice, Progress, Reply, TextStreamed, Usage
from smolforge.models import wire
from smolforge.models.chat import ChatModel
from smolforge.models.chunks import Draft
from smolforge.models.failures import TransientError, retrying
from smolforge.models.infill import Gap, Order, carry_on, infill
from smolforge.models.local import cache
from smolforge.models.local.batch import Batch
from smolforge.models.local.header import trained_window
from smolforge.models.local.server import BATCH, SLOTS, Server
from smolforge.models.transport import Endpoint
from smolforge.seams import Emit, Prompt, ProviderError

DEFAULT_WINDOW = 8192
_PATIENCE = 3600.0  # a long prompt takes many minutes on a busy CPU


class _Token(msgspec.Struct):
    piece: str | list[int]  # bytes, where it is not valid UTF-8


class _Tokens(msgspec.Struct):
    tokens: list[_Token]


class LocalModel(ChatModel):
    def __init__(self, name: str, server: Server, window: int) -> None:
        super().__init__("local", name, Endpoint(server.url, server.key, "the key", patience=_PATIENCE), window)
        self.server = server
        self.knows_gaps = True  # until the engine says that the vocabulary has no tokens for them

    def close(self) -> None:
        super().close()
        self.server.close()

    def sample(self, prompt: Prompt, count: int, emit: Emit) -> list[Reply]:
        """The prompt is read once, and the replies are decoded together: twice the tokens a second on a CPU."""
        replies: list[Reply] = []
        while len(replies) < count:
            try:
                replies += retrying(partial(self._batch, prompt, count - len(replies), emit), emit, prompt.deadline)
            except (ProviderError, TimeoutError):
                if not replies:
                    raise
                break
        return replies

    def fill(self, gap: Gap, order: Order) -> Reply:
        try:
            reply = (
                infill(self.endpoint, self._model, gap, order, BATCH)
                if self.knows_gaps
                else carry_on(self.endpoint, gap, order)
            )
        except ProviderError as error:
            if self.knows_gaps and "Infill is not supported" in str(error):
                self.knows_gaps = False
                return self.fill(gap, order)
            self.server.check()
            raise
        return replace(reply, usage=replace(reply.usage, cost_usd=0.0))

    def _batch(self, prompt: Prompt, most: int, emit: Emit) -> list[Reply]:
        """As many replies as the window has room for."""
        request, draft = self._begin(prompt)
        room = (self.window or 0) - len(wire.encode(request["messages"])) // 2
        size = max(1, min(most, SLOTS, room // (prompt.max_output or DEFAULT_WINDOW)))
        batch = Batch([deepcopy(draft) for _ in range(size)], emit)
        try:
            self._stream(wire.encode(request | {"n": size, "stop": prompt.stop}), batch, prompt.deadline, emit)
        except TransientError:
            self.server.check()
            raise
        return batch.replies()

    def _attempt(self, prompt: Prompt, emit: Emit, spent: list[Usage]) -> Reply:
        if prompt.prefill:
            emit(TextStreamed(prompt.prefill))
        try:
            return super()._attempt(prompt, emit, spent)
        except TransientError:
            self.server.check()
            raise

    def _begin(self, prompt: Prompt) -> tuple[dict[str, Any], Draft]:
        request, _ = super()._begin(prompt)
        request |= {"seed": secrets.randbits(31), "cache_prompt": True, "timings_per_token": True}
        if prompt.temperature is not None:
            request["temperature"] = prompt.temperature
        # A prefill that ends in "\n" tells the model that no indentation follows, because "\n   " would have been one
        # token. So that token is taken back, and a grammar makes the model write it again, alone or in a longer one.
        loose = self._last_token(prompt) if prompt.prefill[-1:].isspace() and not prompt.tools else ""
        if loose or prompt.grammar:
            literal = "".join(f"\\U{ord(character):08x}" for character in loose)
            request["grammar"] = f'root ::= "{literal}" rest\n{prompt.grammar or "rest ::= .*"}'
        if given := prompt.prefill.removesuffix(loose):
            request["messages"].append({"role": "assistant", "content": given})
        return request, Draft(prompt.prefill, loose, prompt.until)

    def _last_token(self, prompt: Prompt) -> str:
        body = wire.encode({"content": prompt.prefill, "with_pieces": True})
        with closing(self._endpoint.events("/tokenize", body, prompt.deadline)) as answer:
            tokens = wire.decode(next(answer), _Tokens).tokens
        piece = tokens[-1].piece if tokens else ""
        return piece if isinstance(piece, str) and prompt.prefill.endswith(piece) else ""

    def _cost(self, usage: Usage) -> float:
        return 0.0


def open_local(name: str, window: int | None, models: Path, emit: Emit) -> LocalModel:
    source, file = cache.obtain(name, models, emit)
    wanted = window or DEFAULT_WINDOW
    granted = min(wanted, trained_window(file) or wanted)
    if window and granted < window:
        emit(Notice(f"local:{source} was trained for a window of {granted:,} tokens, so it gets that, not {window:,}."))
    emit(Progress("Loading the model"))
    return LocalModel(str(source), Server(file, granted), granted)
