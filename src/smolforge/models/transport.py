"""Post a request to one endpoint and read its events, server-sent or one to a line, within a deadline."""

import codecs
import ipaddress
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

from smolforge.models.connections import Carrier, Cutter, Direct, Response, UnreachableError, has_proxy
from smolforge.models.failures import FEW_TRIES, TransientError, classify
from smolforge.seams import ProviderError, UsageError
from smolforge.version import __version__

DONE = "[DONE]"
MAX_EVENT_BYTES = 8 << 20
_LATE = "The time limit passed while waiting for the model."


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


class Endpoint:
    """A base URL and its key. `patience` is how many seconds of silence count as a lost connection."""

    def __init__(
        self,
        url: str,
        key: str,
        key_variable: str,
        *,
        patience: float = 600.0,
        headers: Mapping[str, str] | None = None,
        key_header: str = "",
    ) -> None:
        parts = urlsplit(url)
        self.url = url.rstrip("/")
        self.host = parts.netloc
        self.hosted = not is_loopback(parts.hostname or "")
        self._key = key
        self._key_variable = key_variable
        self._patience = patience
        sent = {"Content-Type": "application/json", "User-Agent": f"smolforge/{__version__}", **(headers or {})}
        if key:
            sent |= {key_header: key} if key_header else {"Authorization": f"Bearer {key}"}
        self._under_way: dict[Cutter, float | None] = {}  # with their deadlines
        self._timers: dict[float, threading.Timer] = {}
        self._lock = threading.RLock()  # the collector may close a stream at any moment
        self._carrier: Carrier
        try:
            if self.hosted and has_proxy(parts.scheme):
                from smolforge.models.proxied import Proxied

                self._carrier = Proxied(sent)
            else:
                self._carrier = Direct(url, sent)
        except (ImportError, OSError, ValueError) as error:
            raise UsageError(
                f"Cannot set up a connection to {self.host} ({type(error).__name__}). "
                "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the socksio package."
            ) from None

    def events(
        self, path: str, body: bytes, deadline: float | None, *, over: Callable[[], bool] = bool, ndjson: bool = False
    ) -> Generator[str, None, None]:
        """The data of each event, up to DONE or until `over` says so. Closing the generator early ends the request."""
        wait, cutter = min(self._patience, _remaining(deadline)), Cutter()
        try:
            with self._watching(cutter, deadline), self._carrier.post(self.url + path, body, wait, cutter) as response:
                yield from self._read(response, over, ndjson)
        except UnreachableError as error:
            _remaining(deadline)
            advice = "Check --base-url, that the server is running, and the network."
            message = f"Cannot reach {self.host}: {self.redact(str(error))}."
            raise TransientError(message, tries=FEW_TRIES, advice=advice, timed_out=error.timed_out) from None
        except TimeoutError:
            _remaining(deadline)
            raise TransientError(f"{self.host} was silent for {wait:.3g} s.", timed_out=True) from None
        except OSError as error:
            _remaining(deadline)
            reason = self.redact(str(error)).rstrip(".")
            raise TransientError(f"The connection to {self.host} broke: {reason}.") from None
        _remaining(deadline)

    def interrupt(self) -> None:
        """From any thread, break every request that is under way. Through a proxy, only once its reply has begun."""
        self._cut(lambda deadline: True)

    def error(self, status: int, headers: Mapping[str, str], body: str) -> ProviderError:
        return classify(status, headers, self.redact(body), host=self.host, key_variable=self._key_variable)

    def redact(self, text: str) -> str:
        # Keyless servers are given placeholders such as "x", and replacing those would garble the text.
        if len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")

    def close(self) -> None:
        with self._lock:
            self._stop_idle_timers()
        self._carrier.close()

    @contextmanager
    def _watching(self, cutter: Cutter, deadline: float | None) -> Iterator[None]:
        """A run's requests have one deadline, so they share a timer and none waits for a thread to start."""
        with self._lock:
            left = _remaining(deadline)
            if deadline is not None and deadline not in self._timers:
                self._stop_idle_timers()
                timer = self._timers[deadline] = threading.Timer(left, self._cut, [lambda other: other == deadline])
                timer.daemon = True
                timer.start()
            self._under_way[cutter] = deadline
        try:
            yield
        finally:
            with self._lock:
                del self._under_way[cutter]

    def _cut(self, is_due: Callable[[float | None], bool]) -> None:
        with self._lock:
            for cutter, deadline in tuple(self._under_way.items()):
                if is_due(deadline):
                    cutter.cut()

    def _stop_idle_timers(self) -> None:
        for deadline in self._timers.keys() - self._under_way.values():
            self._timers.pop(deadline).cancel()

    def _read(self, response: Response, over: Callable[[], bool], ndjson: bool) -> Iterator[str]:
        if response.status != 200:
            raise self.error(response.status, response.headers, _body(response))
        if ndjson:
            lines = (line.decode("utf-8-sig", "replace") for line in self._lines(response))
            events: Iterator[str] = filter(str.strip, lines)
        elif response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            events = self._server_sent(response)
        else:
            whole = _body(response).strip()
            response.release()
            if whole.startswith("{"):
                yield from (whole, DONE)
            elif whole.startswith(("data:", "event:", ":")):  # a stream with the wrong label
                yield from (line[5:].strip() for line in whole.split("\n") if line.startswith("data:"))
            elif whole:
                raise ProviderError(f"{self.url} is not a model API. Check --base-url: it usually ends in /v1.")
            return
        for data in events:
            yield data
            if data == DONE or over():
                break
        response.release()

    def _server_sent(self, response: Response) -> Iterator[str]:
        kind, data = b"", bytearray()
        for line in self._lines(response):
            name, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
            if name == b"event":
                kind = value.strip()
            elif name == b"data":
                data += value.removeprefix(b" ") + b"\n"
                self._bound(len(data))
            elif not line:
                text = data.decode(errors="replace").strip()
                if kind == b"error":
                    raise self.error(200, {}, text)
                if text and kind != b"ping":
                    yield text
                kind, data = b"", bytearray()

    def _lines(self, response: Response) -> Iterator[bytes]:
        """Split as bytes, because text also splits at U+2028, which JSON may hold."""
        rest, after_return = bytearray(), False
        for piece in response.pieces:
            news = piece.removeprefix(b"\n") if after_return else piece  # a CRLF may come in two pieces
            after_return = piece.endswith(b"\r")
            for part in news.splitlines(keepends=True):
                rest += part
                self._bound(len(rest))
                if part.endswith((b"\r", b"\n")):
                    yield bytes(rest.rstrip(b"\r\n"))
                    rest.clear()
        if rest:
            yield bytes(rest)

    def _bound(self, size: int) -> None:
        if size > MAX_EVENT_BYTES:
            raise TransientError(f"{self.host} sent an event of more than {MAX_EVENT_BYTES >> 20} MB.")


def _remaining(deadline: float | None) -> float:
    """Seconds until the deadline. Raises TimeoutError when there are none."""
    left = threading.TIMEOUT_MAX if deadline is None else min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
    if left <= 0:
        raise TimeoutError(_LATE)
    return left


def _body(response: Response) -> str:
    data = bytearray()
    for piece in response.pieces:
        data += piece
        if len(data) > MAX_EVENT_BYTES:
            break
    return data.decode("utf-8-sig", "replace")
