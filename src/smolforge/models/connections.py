"""Carry a POST to a server. The standard library does it, as loading httpx2 would be a large part of starting up."""

import http.client
import os
import select
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import NamedTuple, Protocol
from urllib.parse import quote, urlsplit

CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 30.0  # after that, a router on the way may have forgotten the connection without a word
_MAX_LEFT_OVER = 16  # pieces of a response, after the last one that mattered


class UnreachableError(OSError):
    def __init__(self, reason: object, *, timed_out: bool) -> None:
        super().__init__(str(reason))
        self.timed_out = timed_out


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by lower-case names
    pieces: Iterator[bytes]
    release: Callable[[], None]  # the rest is not needed, and will be short, so the connection is worth keeping


class Cutter:
    """Lets another thread end a request that is blocked. A timeout cannot, as it starts again with every ping."""

    def __init__(self) -> None:
        self.has_cut = False
        self._socket: socket.socket | None = None

    def hold(self, held: socket.socket | None) -> None:
        self._socket = held
        if self.has_cut:
            self.cut()

    def cut(self) -> None:
        self.has_cut = True
        if held := self._socket:
            with suppress(OSError):
                # The plain method, because a TLS socket's own drops state that the reading thread is using.
                socket.socket.shutdown(held, socket.SHUT_RDWR)


class Carrier(Protocol):
    def post(self, url: str, body: bytes, wait: float, cutter: Cutter) -> AbstractContextManager[Response]:
        """Raises UnreachableError, TimeoutError after `wait` seconds of silence, or another OSError."""

    def close(self) -> None: ...


def has_proxy(scheme: str) -> bool:
    """Whether a proxy is set for that scheme, whichever hosts are exempt from it."""
    if sys.platform == "darwin":  # it may be in the system's settings
        from urllib.request import getproxies

        return bool({scheme, "all"} & getproxies().keys())
    return any(value and name.lower() in (f"{scheme}_proxy", "all_proxy") for name, value in os.environ.items())


class Direct:
    """Threads may share one. A connection whose response has ended serves the next request."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self._tls = _trust() if parts.scheme == "https" else None
        self._address = parts.hostname or "", parts.port or (443 if self._tls else 80)
        self._headers = {"Accept": "*/*", **headers}
        self._idle: list[tuple[float, http.client.HTTPConnection, http.client.HTTPResponse]] = []

    @contextmanager
    def post(self, url: str, body: bytes, wait: float, cutter: Cutter) -> Iterator[Response]:
        parts = urlsplit(url)
        target = quote(parts.path + f"?{parts.query}" * bool(parts.query), safe="%/?:@!$&'()*+,;=")
        connection, response, is_released = self._kept(), None, False

        def release() -> None:
            nonlocal is_released
            is_released = True

        try:
            if connection:
                with suppress(ConnectionError, ssl.SSLEOFError):  # the server closed it just as the request left
                    response = self._ask(connection, target, body, wait, cutter)
            if not response:
                if connection:
                    connection.close()
                if cutter.has_cut:
                    raise ConnectionError("the request was ended")
                connection = self._connect(min(wait, CONNECT_SECONDS))
                response = self._ask(connection, target, body, wait, cutter)
            headers = {name.lower(): value for name, value in response.getheaders()}
            yield Response(response.status, headers, _pieces(response), release)
        finally:
            cutter.hold(None)
            if connection and connection.sock and response and is_released and not cutter.has_cut:
                self._idle.append((time.monotonic(), connection, response))
            else:
                if response:
                    response.close()
                if connection:
                    connection.close()

    def close(self) -> None:
        while connection := self._kept():
            connection.close()

    def _kept(self) -> http.client.HTTPConnection | None:
        while True:
            try:
                since, connection, response = self._idle.pop()
            except IndexError:
                return None
            if time.monotonic() - since < _IDLE_SECONDS and _is_free(connection.sock, response):
                return connection
            connection.close()

    def _connect(self, seconds: float) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(*self._address, timeout=seconds, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(*self._address, timeout=seconds)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise UnreachableError(error, timed_out=isinstance(error, TimeoutError)) from None
        return connection

    def _ask(
        self, connection: http.client.HTTPConnection, target: str, body: bytes, wait: float, cutter: Cutter
    ) -> http.client.HTTPResponse:
        cutter.hold(connection.sock)
        connection.sock.settimeout(wait)
        with _as_os_errors():
            with suppress(ConnectionError, ssl.SSLEOFError):  # a server may refuse without reading all, and say why
                connection.request("POST", target, body, self._headers)
            if sys.platform == "linux":  # on a kept connection, a server may hold its body until its head is confirmed
                connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            return connection.getresponse()


def _pieces(response: http.client.HTTPResponse) -> Iterator[bytes]:
    with _as_os_errors():
        yield from iter(lambda: response.read1(1 << 16), b"")
    if response.length:
        raise ConnectionError("the response ended early")


def _is_free(link: socket.socket, response: http.client.HTTPResponse) -> bool:
    """Whether the last response has ended by now, with no goodbye after it."""
    link.settimeout(0.001)  # not zero, or http.client would take "nothing yet" for the end
    try:
        has_ended = len(list(islice(_pieces(response), _MAX_LEFT_OVER))) < _MAX_LEFT_OVER
    except OSError:
        return False
    if not (has_ended and (response.isclosed() or response.length == 0)):
        return False
    response.close()
    news = select.poll()
    news.register(link, select.POLLIN)
    return not news.poll(0)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except http.client.IncompleteRead:
        raise ConnectionError("the response ended early") from None
    except http.client.RemoteDisconnected:
        raise ConnectionError("the server hung up without a response") from None
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(f"the response is not HTTP ({type(error).__name__})") from None


def _trust() -> ssl.SSLContext:
    if file := os.environ.get("SSL_CERT_FILE"):
        return ssl.create_default_context(cafile=file)
    if folder := os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context(capath=folder)
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
