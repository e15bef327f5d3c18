"""Carry a POST where a proxy is set. httpx2 knows every kind of proxy, and the rules of NO_PROXY."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx2

from smolforge.models.connections import CONNECT_SECONDS, Cutter, Response, UnreachableError
from smolforge.seams import UsageError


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
            try:
                yield Response(response.status_code, response.headers, _pieces(response))
            finally:
                cutter.hold(None)

    def close(self) -> None:
        self._client.close()


def _pieces(response: httpx2.Response) -> Iterator[bytes]:
    with _as_os_errors():
        yield from response.iter_bytes()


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
