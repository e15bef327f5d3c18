"""Carry a POST where a proxy is set. httpx2 knows every kind of proxy, and the rules of NO_PROXY."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import httpx2

from smolforge.models.connections import CONNECT_SECONDS, Cutter, Response, UnreachableError
from smolforge.seams import UsageError

_LINGER_SECONDS = 0.25


class Proxied:
    def __init__(self, headers: Mapping[str, str]) -> None:
        try:
            self._client = httpx2.Client(headers=headers)
        except httpx2.InvalidURL as error:
            raise ValueError("not the address of a proxy") from error

    @contextmanager
    def post(self, url: str, body: bytes, wait: float, cutter: Cutter) -> Iterator[Response]:
        timeout = httpx2.Timeout(wait, connect=min(wait, CONNECT_SECONDS))
        with _as_os_errors(), self._client.stream("POST", url, content=body, timeout=timeout) as response:
            cutter.hold(response.extensions["network_stream"].get_extra_info("socket"))
            pieces = _pieces(response)
            try:
                yield Response(response.status_code, response.headers, pieces, lambda: _drain(pieces, cutter))
            finally:
                cutter.hold(None)

    def close(self) -> None:
        self._client.close()


def _pieces(response: httpx2.Response) -> Iterator[bytes]:
    with _as_os_errors():
        yield from response.iter_bytes()


def _drain(pieces: Iterator[bytes], cutter: Cutter) -> None:
    """Only a response that was read to its end leaves a connection for the next request, saving a TLS handshake."""
    timer = threading.Timer(_LINGER_SECONDS, cutter.cut)
    timer.daemon = True
    timer.start()
    try:
        with suppress(OSError):
            for _ in pieces:
                pass
    finally:
        timer.cancel()


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise UnreachableError(error, timed_out=isinstance(error, httpx2.ConnectTimeout)) from None
    except httpx2.TimeoutException:
        raise TimeoutError from None
    except httpx2.RequestError as error:
        raise OSError(str(error)) from None
    except httpx2.InvalidURL as error:
        raise UsageError(f"--base-url is not a valid URL: {error}") from None
