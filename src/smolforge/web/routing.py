"""The route table. A handler's signature says what it takes and gives, to the server and to the OpenAPI document.

A handler's parameters are filled by name: `site`, `request`, `body`, `query`, `upload`, `key` (Idempotency-Key),
`resumed` (Last-Event-ID), `run` (the status of the run in the path), and any other part of the path as text.
"""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar, get_type_hints

import anyio
from starlette.requests import Request
from starlette.responses import Response

from smolforge.seams import SmolforgeError
from smolforge.web import reading
from smolforge.web.refusals import Refusal, as_json, refusal_for
from smolforge.web.site import Site

F = TypeVar("F", bound=Callable[..., Any])

MAX_SLOW = 32  # requests at once that wait for a sandbox or a run


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[..., Any]
    tag: str
    status: int = 200
    gives: object = None  # a type or a media type, where the handler makes its own response
    slow: bool = False
    max_body: int = reading.MAX_BODY

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.handler)

    @property
    def names(self) -> list[str]:
        return re.findall(r"{(\w+)", self.path)

    def endpoint(self, site: Site, slow: anyio.CapacityLimiter) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            try:
                limit = reading.MAX_UPLOAD if "upload" in self.hints else self.max_body
                data = await reading.received(request, limit) if {"body", "upload"} & self.hints.keys() else b""
                upload = await reading.upload(request, data) if "upload" in self.hints else None
                if self.slow and not slow.available_tokens:
                    raise Refusal(429, "busy", f"{MAX_SLOW} slow requests are under way. Try again shortly.")
                call = partial(self._call, site, request, data, upload)
                return await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=slow if self.slow else None)
            except Refusal as refusal:
                return refusal.response()
            except SmolforgeError as error:
                return refusal_for(error).response()

        return respond

    def _call(self, site: Site, request: Request, data: bytes, upload: reading.Upload | None) -> Response:
        sources: dict[str, Callable[[], object]] = {
            "site": lambda: site,
            "request": lambda: request,
            "body": lambda: reading.body(data, self.hints["body"]),
            "query": lambda: reading.query(request, self.hints["query"]),
            "upload": lambda: upload,
            "key": lambda: reading.key(request),
            "resumed": lambda: reading.last_event_id(request),
            "run": lambda: site.status(request.path_params["run"]),
        }
        names = inspect.signature(self.handler).parameters
        answer = self.handler(**{n: sources[n]() if n in sources else request.path_params[n] for n in names})
        return answer if isinstance(answer, Response) else as_json(answer, self.status)


class Table(list[Route]):
    def __init__(self, tag: str, prefix: str) -> None:
        self._tag, self._prefix = tag, prefix

    def __call__(self, method: str, path: str, **details: Any) -> Callable[[F], F]:
        def add(handler: F) -> F:
            self.append(Route(method, self._prefix + path, handler, self._tag, **details))
            return handler

        return add
