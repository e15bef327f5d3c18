"""An HTTP proxy that connects only to an allow-list of hosts, and never looks inside TLS."""

import os
import re
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from select import POLLIN, poll

from smolforge.sandboxes.allowlist import AllowList, entry_for, join, split
from smolforge.sandboxes.upstream import Upstream, is_loopback, upstream_for

_CONNECT_SECONDS = 15
_IDLE_SECONDS = 600
_LONGEST_HEAD = 1 << 16
_MOST_CONNECTIONS = 200  # two descriptors each, well under the usual limit of 1,024
_MOST_RECORDED = 200
_REQUEST_LINE = re.compile(r"CONNECT (?P<tunnel>\S+) HTTP/1\.[01]|(?P<method>[A-Z]+) http://(?P<url>\S+) HTTP/1\.[01]")
_HEADER = re.compile(r"(?P<name>[\w!#$%&'*+.^`|~-]+):[ \t]*(?P<value>[^\r\n\0]*)")
_NOT_FORWARDED = {"host", "connection", "keep-alive", "upgrade", "proxy-connection", "proxy-authorization"}


class _RefusedError(Exception):
    """The status line and the explanation to answer with."""


@dataclass(frozen=True)
class _Request:
    method: str
    host: str
    port: int
    path: str = ""
    headers: tuple[str, ...] = ()
    length: int = 0


class Proxy:
    def __init__(self, listener: socket.socket, hosts: Iterable[str]) -> None:
        try:
            self._allowed = AllowList(hosts)
        except BaseException:
            listener.close()
            raise
        self._listener = listener
        self._host_env = dict(os.environ)
        self._reached: set[str] = set()
        self._refused: set[str] = set()
        self._sockets: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._slots = threading.Semaphore(_MOST_CONNECTIONS)
        self._stop, self._stopped = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="smolforge-proxy", daemon=True)
        self._acceptor.start()

    def variables(self, port: int = 0) -> dict[str, str]:
        """What points package managers here."""
        url = f"http://127.0.0.1:{port or self._listener.getsockname()[1]}"
        mirror_on_loopback = any(is_loopback(rule.host) for rule in self._allowed.rules)
        names = {"http_proxy": url, "https_proxy": url}
        names["no_proxy"] = "" if mirror_on_loopback else "localhost,127.0.0.1,::1"
        return names | {name.upper(): value for name, value in names.items()}

    def visits(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The hosts reached and the hosts refused."""
        with self._lock:
            return tuple(sorted(self._reached)), tuple(sorted(self._refused))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in self._sockets:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._stop.close()
        self._slots.release()
        self._acceptor.join()

    def _accept(self) -> None:
        waiting = poll()
        waiting.register(self._listener, POLLIN)
        waiting.register(self._stopped, POLLIN)
        self._listener.setblocking(False)
        with self._listener, self._stopped:
            while self._slots.acquire() and waiting.poll() and not self._closed:
                try:
                    client = self._listener.accept()[0]
                except OSError:
                    self._slots.release()
                else:
                    threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with ExitStack() as held, suppress(OSError):
            held.callback(self._slots.release)
            held.enter_context(self._tracked(client))
            try:
                request = _parse(_read_head(client))
                server, upstream = self._connect(request, held)
            except _RefusedError as refusal:
                _answer(client, *refusal.args)
                return
            self._record(self._reached, request)
            if request.method == "CONNECT":
                _tunnel(client, server)
            else:
                _forward(request, client, server, upstream)

    def _connect(self, request: _Request, held: ExitStack) -> tuple[socket.socket, Upstream | None]:
        host, port = request.host, request.port
        if self._allowed.naming(host, port) is None:  # before any lookup, since a DNS query is a message too
            raise self._refusal(request, "is not on the allow-list")
        try:
            upstream = upstream_for(self._host_env, "https" if request.method == "CONNECT" else "http", host, port)
            found = _resolve(host, port, required=upstream is None)
            permitted = [address for address in found if self._allowed.permits(host, port, ip_address(address))]
            # An upstream proxy picks the address itself, so then every one has to pass.
            if len(permitted) < (len(found) if upstream else 1):
                raise self._refusal(request, "has a private or link-local address that is not on the allow-list")
            server = _dial([upstream.host], upstream.port) if upstream else _dial(permitted, port)
            held.enter_context(self._tracked(server))
            if upstream and request.method == "CONNECT":
                _ask_for_tunnel(server, upstream, join(host, port))
        except OSError as error:
            raise _RefusedError("502 Bad Gateway", f"cannot reach {join(host, port)}: {error}") from error
        return server, upstream

    def _refusal(self, request: _Request, reason: str) -> _RefusedError:
        self._record(self._refused, request)
        name = entry_for(request.host, request.port)
        return _RefusedError("403 Forbidden", f"{name} {reason}. The user can add it with --allow-host")

    def _record(self, hosts: set[str], request: _Request) -> None:
        with self._lock:
            if len(hosts) < _MOST_RECORDED:
                hosts.add(entry_for(request.host, request.port))

    @contextmanager
    def _tracked(self, connection: socket.socket) -> Iterator[socket.socket]:
        with connection:
            with self._lock:
                if self._closed:
                    raise ConnectionAbortedError("the sandbox is closed")
                self._sockets.add(connection)
            try:
                connection.settimeout(_IDLE_SECONDS)
                if connection.family != socket.AF_UNIX:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield connection
            finally:
                with self._lock:
                    self._sockets.discard(connection)


def _read_head(connection: socket.socket) -> list[str]:
    """The lines up to the blank one, leaving what follows unread."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        ahead = connection.recv(4096, socket.MSG_PEEK)
        if not ahead or len(head) > _LONGEST_HEAD:
            raise ConnectionError("no complete HTTP header arrived")
        end = (head + ahead).find(b"\r\n\r\n")
        head += connection.recv(len(ahead) if end < 0 else end + 4 - len(head))
    return head[:-4].decode("latin-1").split("\r\n")


def _send_head(connection: socket.socket, *lines: str) -> None:
    connection.sendall("\r\n".join((*lines, "", "")).encode("latin-1"))


def _parse(lines: list[str]) -> _Request:
    malformed = _RefusedError("400 Bad Request", "expected CONNECT HOST:PORT, or a request for an http:// address")
    start = _REQUEST_LINE.fullmatch(lines[0])
    headers = [found for line in lines[1:] if (found := _HEADER.fullmatch(line))]
    if not start or len(headers) < len(lines) - 1:
        raise malformed
    authority, _, path = (start["tunnel"] or start["url"]).partition("/")
    try:
        host, port = split(authority.rpartition("@")[2])
    except ValueError:
        raise malformed from None
    if start["tunnel"]:
        return _Request("CONNECT", host, port or 443)
    # The body's end must be certain: what follows it could be a request for another host.
    lengths = [header["value"].strip() for header in headers if header["name"].lower() == "content-length"] or ["0"]
    chunked = any(header["name"].lower() == "transfer-encoding" for header in headers)
    if chunked or not re.fullmatch(r"[0-9]{1,15}", ",".join(lengths)):
        raise _RefusedError("411 Length Required", "a plain HTTP request needs one Content-Length for its body")
    kept = tuple(header[0] for header in headers if header["name"].lower() not in _NOT_FORWARDED)
    return _Request(start["method"], host, port or 80, f"/{path}", kept, int(lengths[0]))


def _answer(client: socket.socket, status: str, reason: str) -> None:
    body = f"smolforge: {reason}.\n".encode()
    _send_head(client, f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", "Connection: close")
    client.sendall(body)


def _resolve(host: str, port: int, *, required: bool) -> list[str]:
    try:
        return list(dict.fromkeys(str(info[4][0]) for info in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)))
    except socket.gaierror:
        if required:
            raise
        return []  # behind a proxy, often only the proxy can resolve names


def _dial(addresses: list[str], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), _CONNECT_SECONDS / 3)
    return socket.create_connection((addresses[-1], port), _CONNECT_SECONDS)


def _ask_for_tunnel(server: socket.socket, upstream: Upstream, target: str) -> None:
    _send_head(server, f"CONNECT {target} HTTP/1.1", f"Host: {target}", *upstream.authorization)
    status = re.match(r"HTTP/\S+ (\d{3})", _read_head(server)[0])
    if not status or not status[1].startswith("2"):
        raise ConnectionError(f"the host's own proxy answered {status[1] if status else 'something other than HTTP'}")


def _tunnel(client: socket.socket, server: socket.socket) -> None:
    _send_head(client, "HTTP/1.1 200 Connection established")
    sending = threading.Thread(target=_pump, args=(client, server), daemon=True)
    sending.start()
    _pump(server, client)
    sending.join()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _forward(request: _Request, client: socket.socket, server: socket.socket, upstream: Upstream | None) -> None:
    """One request for each connection, so that each is checked."""
    authority = join(request.host, request.port).removesuffix(":80")
    target = f"http://{authority}{request.path}" if upstream else request.path
    headers = (f"Host: {authority}", *request.headers, *(upstream.authorization if upstream else ()))
    _send_head(server, f"{request.method} {target} HTTP/1.1", *headers, "Connection: close")
    left = request.length
    while left and (data := client.recv(min(left, 1 << 16))):
        server.sendall(data)
        left -= len(data)
    status, *lines = _read_head(server)
    while re.match(r"HTTP/\S+ 1", status):  # an interim answer
        status, *lines = _read_head(server)
    kept = (line for line in lines if line.partition(":")[0].lower() not in _NOT_FORWARDED)
    _send_head(client, status, *kept, "Connection: close")
    _pump(server, client)
