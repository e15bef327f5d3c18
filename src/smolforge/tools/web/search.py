"""Asks a search service. The query is all that leaves the machine."""

import html
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

import httpx2
import msgspec

from smolforge.models.transport import is_loopback
from smolforge.seams import ToolError, UsageError
from smolforge.tools.web.pages import HEADERS, body_of

RESULTS = 8

_HOSTED = {"brave": "https://api.search.brave.com/res/v1/web/search", "tavily": "https://api.tavily.com/search"}


class _Hit(msgspec.Struct):
    url: str = ""
    title: str | None = None
    content: str | None = None
    description: str | None = None  # Brave's name for it


class _Answer(msgspec.Struct):
    results: list[_Hit] = []
    web: "_Answer | None" = None


@dataclass(frozen=True)
class Service:
    kind: Literal["brave", "tavily", "searxng"]
    url: str
    key: str = field(default="", repr=False)

    def search(self, query: str, seconds: float) -> str:
        host, deadline = urlsplit(self.url).hostname or "", time.monotonic() + seconds
        try:
            direct = httpx2.HTTPTransport() if is_loopback(host) else None
            with httpx2.Client(headers=HEADERS, timeout=seconds, transport=direct) as client:
                response = client.send(self._request(client, query), stream=True)
                body = body_of(response, deadline)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            raise ToolError(f"Cannot reach {host} ({type(error).__name__}).") from None
        if not response.is_success:
            raise ToolError(f"{host} answered {self._failure(response.status_code, body)}")
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise ToolError(f"{host} did not answer with search results.") from None
        hits = (answer.web or answer).results[:RESULTS]
        found = (f"{self._plain(h.title)}\n{h.url[:500]}\n{self._plain(h.content or h.description)}" for h in hits)
        return "\n\n".join(found) or "No results."

    def _request(self, client: httpx2.Client, query: str) -> httpx2.Request:
        if self.kind == "tavily":
            headers = {"Authorization": f"Bearer {self.key}"}
            return client.build_request(
                "POST", self.url, json={"query": query, "max_results": RESULTS}, headers=headers
            )
        if self.kind == "brave":
            headers = {"X-Subscription-Token": self.key, "Accept": "application/json"}
            return client.build_request("GET", self.url, params={"q": query, "count": RESULTS}, headers=headers)
        return client.build_request("GET", self.url, params={"q": query, "format": "json"})

    def _failure(self, status: int, body: bytes) -> str:
        """The status, the service's own reason if it gives one, and what to do."""
        reason = ""
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            match msgspec.json.decode(body):
                case {"detail": {"error": str(said)}} | {"error": {"detail": str(said)} | str(said)}:
                    said = said.replace(self.key, "****") if self.key else said
                    reason = "".join(filter(str.isprintable, self._plain(said)))[:200].rstrip(".")
        advice = ""
        if self.kind == "searxng":
            advice = " The user must enable its json format." if status == 403 else ""
        elif status in (401, 403) or b"SUBSCRIPTION_TOKEN_INVALID" in body:  # Brave sends that with a 422
            advice = " The user must check the key."
        elif status in (432, 433):
            advice = " The user must raise the plan's limit."
        return f"{status}{reason and ': '}{reason}.{advice}"

    def _plain(self, text: str | None) -> str:
        text = (text or "")[:500]
        return " ".join((html.unescape(re.sub("</?strong>", "", text)) if self.kind == "brave" else text).split())


def service(name: str) -> Service:
    """The service that --web-search names. Raises UsageError."""
    if name in _HOSTED:
        variable = f"{name.upper()}_API_KEY"
        if not (key := os.environ.get(variable, "").strip()):
            raise UsageError(f"--web-search {name} needs a key in {variable}.")
        return Service("brave" if name == "brave" else "tavily", _HOSTED[name], key)
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^\s?#]*)?", name):
        raise UsageError("--web-search must be brave, tavily, or a SearXNG server's address with no password or query.")
    return Service("searxng", name.rstrip("/").removesuffix("/search") + "/search")
