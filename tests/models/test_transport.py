"""The connection to a model: its reuse, certificates, proxies and interruption, and the framing of events."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from smolforge.models import transport
from smolforge.models.failures import TransientError
from smolforge.models.transport import DONE, Endpoint
from smolforge.seams import ProviderError, UsageError

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
HANG_UP, SILENCE = b"", None


def stream(*pieces):
    return HEAD + b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))


OK = stream(b"data: ok\n\ndata: [DONE]\n\n")


class Server:
    """Answers each request with the next bytes, and notes its first line and which connection it came on."""

    def __init__(self, answers, tls):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.listener.getsockname()[1]}"
        self.seen, self.asked = [], threading.Event()
        self._answers, self._tls = iter(answers), tls

    def accept(self):
        with suppress(OSError):
            for number in range(100):
                threading.Thread(target=self._serve, args=(self.listener.accept()[0], number), daemon=True).start()

    def _serve(self, plain, number):
        with suppress(OSError), self._tls.wrap_socket(plain, server_side=True) if self._tls else plain as link:
            while request := link.recv(65536):
                while not request.endswith(b"{}") and (more := link.recv(65536)):
                    request += more
                self.seen.append((number, request.partition(b" HTTP/")[0].decode()))
                self.asked.set()
                if (answer := next(self._answers)) == HANG_UP:
                    return
                link.sendall(answer or b"")


@contextmanager
def serving(*answers, tls=None):
    server = Server(answers, tls)
    threading.Thread(target=server.accept, daemon=True).start()
    with server.listener:
        yield server
        server.listener.shutdown(socket.SHUT_RDWR)


def endpoint(url, **options):
    return closing(Endpoint(url, "", "KEY", **options))


def ask(to, deadline=None):
    return list(to.events("/chat", b"{}", deadline))


@pytest.fixture(autouse=True)
def _as_if_hosted(monkeypatch):
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def certified(tmp_path):
    """A server's TLS context, and the file that makes a client trust it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)


def test_a_connection_serves_the_next_request():
    with serving(OK, OK) as server, endpoint(server.url + "/é") as to:
        assert ask(to) == ask(to) == ["ok", DONE]
    assert server.seen == [(0, "POST /%C3%A9/chat")] * 2


def test_a_kept_connection_that_the_server_drops_is_replaced():
    with serving(OK, HANG_UP, OK) as server, endpoint(server.url) as to:
        assert ask(to) == ask(to) == ["ok", DONE]
    assert [number for number, _ in server.seen] == [0, 0, 1]


def test_a_request_that_is_interrupted_on_a_kept_connection_is_not_sent_again(monkeypatch):
    with serving(OK, SILENCE) as server, endpoint(server.url) as to:
        ask(to)
        server.asked.clear()
        monkeypatch.setattr(socket, "create_connection", None)
        threading.Thread(target=lambda: server.asked.wait() and to.interrupt(), daemon=True).start()
        with pytest.raises(TransientError, match="broke"):
            ask(to)
    assert [number for number, _ in server.seen] == [0, 0]


@pytest.mark.parametrize("missing", range(1, 8))
def test_a_response_that_has_not_ended_is_not_waited_for_and_its_connection_not_used(missing):
    with serving(OK[:-missing], OK) as server, endpoint(server.url) as to:
        assert ask(to) == ask(to) == ["ok", DONE]
    assert [number for number, _ in server.seen] == [0, 1]


def test_a_reply_that_was_left_unread_does_not_reach_the_next_request():
    with serving(stream(b"data: one\n\n", b"data: two\n\n"), OK) as server, endpoint(server.url) as to:
        with closing(to.events("/chat", b"{}", None)) as events:
            assert next(events) == "one"
        assert ask(to) == ["ok", DONE]


@pytest.mark.parametrize("answer", [HANG_UP, b"SSH-2.0\r\n", HEAD + b"zz\r\n"])
def test_what_is_no_response_is_a_broken_connection(answer):
    with serving(answer) as server, endpoint(server.url) as to, pytest.raises(TransientError, match="broke"):
        ask(to)


def test_a_certificate_must_be_trusted_and_name_the_host(certified, monkeypatch):
    with serving(OK, OK, tls=certified[0]) as server:
        with endpoint(server.url) as to, pytest.raises(TransientError, match=r"Cannot reach.*CERTIFICATE_VERIFY"):
            ask(to)
        monkeypatch.setenv("SSL_CERT_FILE", certified[1])
        misnamed = server.url.replace("127.0.0.1", "localhost")
        with endpoint(misnamed) as to, pytest.raises(TransientError, match="mismatch"):
            ask(to)
        with endpoint(server.url) as to:
            assert ask(to) == ask(to) == ["ok", DONE]
    assert server.seen == [(2, "POST /chat")] * 2


@pytest.mark.parametrize(("name", "value"), [("SSL_CERT_FILE", "/no/such.pem"), ("HTTPS_PROXY", "ftp://127.0.0.1:1")])
def test_bad_settings_are_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=name):
        Endpoint("https://127.0.0.1:1", "", "KEY")


@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_a_proxy_is_used_unless_the_host_is_exempt(name, monkeypatch):
    with serving(OK) as server, serving(OK) as proxy:
        monkeypatch.setenv(name, proxy.url)
        with endpoint(server.url) as to:
            assert ask(to) == ["ok", DONE]
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with endpoint(server.url) as to:
            assert ask(to) == ["ok", DONE]
    assert (proxy.seen, server.seen) == ([(0, f"POST {server.url}/chat")], [(0, "POST /chat")])


@pytest.mark.parametrize("is_proxied", [False, True])
@pytest.mark.parametrize("answer", [SILENCE, HEAD])
def test_silence_ends_at_the_deadline_or_with_patience(answer, is_proxied, monkeypatch):
    with serving(answer, answer) as server:
        if is_proxied:
            monkeypatch.setenv("http_proxy", server.url)
        with endpoint(server.url) as to, pytest.raises(TimeoutError, match="time limit"):
            ask(to, time.monotonic() + 0.2)
        with endpoint(server.url, patience=0.2) as to, pytest.raises(TransientError, match="silent"):
            ask(to)


def test_another_thread_can_interrupt_a_request_that_has_no_answer_yet():
    with serving(OK, SILENCE, OK) as server, endpoint(server.url, patience=30) as to:
        ask(to)
        server.asked.clear()
        threading.Thread(target=lambda: server.asked.wait(30) and to.interrupt()).start()
        with pytest.raises(TransientError, match="broke"):
            ask(to)
        assert ask(to) == ["ok", DONE]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_events_are_framed_however_they_are_cut(newline, size):
    text = "\ufeffdata: é\u2028a\n\n: note\n\nevent: ping\ndata: {}\n\nid: 1\ndata:b\ndata:  c\n\ndata: unfinished\n"
    data = text.encode().replace(b"\n", newline)
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    with serving(stream(*pieces)) as server, endpoint(server.url) as to:
        assert ask(to) == ["é\u2028a", "b\n c"]


@pytest.mark.parametrize(
    ("piece", "said"),
    [(b"data: " + b"x" * 200, "more than"), (b"data: x\n" * 200, "more than"), (b"event: error\ndata: no\n\n", "no")],
)
def test_an_endless_event_or_an_error_ends_the_reply(piece, said, monkeypatch):
    monkeypatch.setattr(transport, "MAX_EVENT_BYTES", 100)
    with serving(stream(piece)) as server, endpoint(server.url) as to, pytest.raises(ProviderError, match=said):
        ask(to)
