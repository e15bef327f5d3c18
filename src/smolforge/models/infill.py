"""Fills a gap in a file without a chat: through llama.cpp's /infill or /completion, or Ollama's suffix."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from smolforge.events import Reply, Usage
from smolforge.models import wire
from smolforge.models.draft import counts, ollama_counts
from smolforge.models.transport import Endpoint
from smolforge.models.wire import Json, number
from smolforge.seams import ProviderError
from smolforge.text import comment_mark, tokens

MAX_CHARACTERS = 20_000  # of a reply, from a server that ignores the limit on tokens

# A prompt that ends inside a token misleads the model, so this end is taken back and a grammar has it written again.
_LOOSE = re.compile(r"(?:\s{1,80}| ?\w{1,40}| ?[^\w\s]{1,8})\Z")


@dataclass(frozen=True)
class Snippet:
    path: str
    text: str


@dataclass(frozen=True)
class Gap:
    """A place in a file, and what a model is shown of the project around it."""

    path: str
    snippets: tuple[Snippet, ...]
    before: str
    after: str

    def joined(self) -> str:
        """All up to the gap as one text, with a comment over each file's part."""
        mark = comment_mark(self.path)
        parts = (*self.snippets, Snippet(self.path, self.before))
        return "\n\n".join(f"{mark} {part.path}\n{part.text}" for part in parts)

    def marked(self) -> str:
        return f"{self.joined()}<CURSOR>{self.after}"


@dataclass(frozen=True)
class Order:
    """How much to write."""

    max_output: int
    deadline: float
    until: Callable[[str], bool]  # given the text so far after each line: True ends the reply there


def infill(endpoint: Endpoint, model: str, gap: Gap, order: Order, batch: int = 2048) -> Reply:
    """llama.cpp keeps only three quarters of a batch of the prefix, so the lines above that go in as one more file."""
    lines, room = gap.before.split("\n"), 3 * batch // 4
    start = len(lines) - 1
    while start and (room := room - tokens(lines[start]) - 1) > tokens(lines[start - 1]):
        start -= 1
    extra = (*gap.snippets, *[Snippet(gap.path, "\n".join(lines[:start]))] * bool(start))
    request = {
        "model": model,
        "input_extra": [{"filename": each.path, "text": f"{each.text}\n"} for each in extra],
        "input_prefix": "\n".join(lines[start:]),
        "input_suffix": gap.after,
    }
    return _read(endpoint, "/infill", request | _sampling(order), order)


def carry_on(endpoint: Endpoint, gap: Gap, order: Order) -> Reply:
    """For a llama.cpp model that knows no gaps: it continues the text, and does not see what follows."""
    text = gap.joined()
    loose = found[0] if (found := _LOOSE.search(text, max(0, len(text) - 80))) else ""
    literal = "".join(f"\\U{ord(character):08x}" for character in wire.mend(loose))
    request = {"prompt": text.removesuffix(loose), "grammar": f'root ::= "{literal}" .*'}
    sooner = replace(order, until=lambda written: order.until(written[len(loose) :]))
    reply = _read(endpoint, "/completion", request | _sampling(order), sooner)
    return Reply(reply.text[len(loose) :], cut=reply.cut, usage=reply.usage)


def insert(endpoint: Endpoint, model: str, window: int | None, gap: Gap, order: Order) -> Reply:
    """Ollama takes a request with an empty suffix for a chat."""
    options = {"num_ctx": window, "num_predict": order.max_output, "temperature": 0}
    request = {"model": model, "prompt": gap.joined(), "suffix": gap.after or "\n", "stream": True, "options": options}
    return _read(endpoint, "/generate", request, order)


def _sampling(order: Order) -> Json:
    options = {"stream": True, "cache_prompt": True, "timings_per_token": True}
    return {"n_predict": order.max_output, "temperature": 0, **options}


def _read(endpoint: Endpoint, route: str, request: Json, order: Order) -> Reply:
    began, text, usage, is_ollama = time.monotonic(), "", Usage(), route == "/generate"
    with closing(endpoint.events(route, wire.encode(request), order.deadline, ndjson=is_ollama)) as events:
        for data in events:
            try:
                event = wire.decode(data, dict)
            except ValueError as error:
                raise ProviderError(f"{endpoint.host} sent an unreadable event: {error}.") from None
            if event.get("error"):
                raise endpoint.error(200, {}, data)
            text += (piece := str(event.get("response" if is_ollama else "content") or ""))
            usage = _usage(event) or usage
            is_cut = event.get("stop_type") == "limit" or event.get("done_reason") == "length"
            is_cut = is_cut or len(text) > MAX_CHARACTERS
            is_enough = "\n" in piece and order.until(text[: text.rindex("\n") + 1])
            if is_cut or is_enough or event.get("stop") or event.get("done"):
                spent = usage.input_tokens, usage.cached_tokens, usage.output_tokens
                return Reply(wire.mend(text), cut=is_cut, usage=Usage(1, *spent, seconds=time.monotonic() - began))
    raise ProviderError(f"The reply from {endpoint.host} ended halfway.")


def _usage(event: Json) -> Usage | None:
    if event.get("done"):
        return ollama_counts(event)
    cached, read, written = (number(event, "timings", name) for name in ("cache_n", "prompt_n", "predicted_n"))
    return counts(cached + read, cached, written) if "timings" in event else None
