"""Previews and their pictures. Every server that a guard is tried against is started here, on loopback."""

import http.client
import json
import os
import random
import select
import socket
import struct
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from projects import write
from reviewing.support import go_on, stored
from stacks.support import need

from smolforge import UsageError, runs
from smolforge.previews import Previews, camera, detection, headers
from smolforge.previews.headers import Head

# It ignores $PORT, and says what it was sent.
SERVER = """\
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\\r\\nUpgrade: websocket\\r\\n\\r\\n")
            for line in self.rfile:
                self.wfile.write(line.upper())
        elif self.path == "/exit":
            os._exit(7)
        else:
            self.reply(json.dumps(dict(self.headers)).encode())

    def do_POST(self):
        self.reply(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, body):
        self.send_response(200)
        self.send_header("Set-Cookie", "a=1; Domain=localhost; Path=/")
        self.send_header("X-Frame-Options", "DENY")
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/next")
        self.end_headers()
        self.wfile.write(body)

ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", 0), Handler).serve_forever()
"""


@pytest.fixture
def previews():
    with closing(Previews()) as previews:
        yield previews


def site(tmp_path, files=None, **settings):
    return stored(write(tmp_path / "site", files or {"index.html": "<h1>Hello</h1>"}), **settings)


def fetch(preview, path="/", body=None, **fields):
    address = urlsplit(preview.url)
    with closing(http.client.HTTPConnection("127.0.0.1", address.port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Host": address.netloc, **fields})
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(marker):
    def command(process):
        try:
            return (process / "cmdline").read_bytes()
        except OSError:
            return b""

    return any(marker.encode() in command(process) for process in Path("/proc").glob("[0-9]*"))


def test_a_static_site_is_served_at_its_own_address_only(tmp_path, previews, home):
    run = site(tmp_path, {"index.html": "<h1>Hello</h1>", "payroll.csv": "1"}, read=("*.html",))
    assert (previews.detect(run).kind, previews.get(run)) == ("static", None)
    with ThreadPoolExecutor(3) as pool:
        (preview,) = set(pool.map(previews.start, [run] * 3))
    status, body, fields = fetch(preview)
    assert (status, body, previews.get(run)) == (200, b"<h1>Hello</h1>", preview)
    assert "default-src 'self'" in fields["Content-Security-Policy"]
    assert fetch(preview, "/payroll.csv")[0] == 404
    assert fetch(preview, **{"Service-Worker": "script"})[0] == 403
    port = urlsplit(preview.url).port
    for host in ("localhost", "127.0.0.1", f"{'0' * 32}.localhost"):
        assert fetch(preview, Host=f"{host}:{port}")[0] == 403

    go_on(run, lambda copy: write(copy, {"index.html": "revised"}))
    with runs.opened(run, runs.ignore) as opened:
        opened.workspace.discard_copy()  # as at the end of a revision
    assert fetch(preview)[1] == b"<h1>Hello</h1>"
    newer = previews.start(run)
    assert (fetch(newer)[1], urlsplit(newer.url).hostname == urlsplit(preview.url).hostname) == (b"revised", False)
    previews.close()
    assert (previews.get(run), list(home.glob("aside-*"))) == (None, [])
    with pytest.raises(UsageError, match="shutting down"):
        previews.start(run)


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock", "none"])
def test_a_server_is_found_on_any_port_and_carries_bodies_and_sockets(tmp_path, previews, sandbox):
    run = site(tmp_path, {"server.py": SERVER}, sandbox=sandbox)
    preview = previews.start(run)
    address = urlsplit(preview.url)
    _, body, fields = fetch(preview, Referer="http://localhost:1/?token=secret", Cookie="a=1")
    assert (json.loads(body)["Cookie"], b"secret" in body) == ("a=1", False)
    assert (fields["Set-Cookie"], fields["X-Frame-Options"]) == ("a=1; Path=/", None)
    assert fields["Location"] == f"{preview.url}next"
    bodies = [random.Random(size).randbytes(size) for size in (6_000_000, *range(1, 500_000, 50_000))]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda body: fetch(preview, body=body)[1] == body, bodies)) == [True] * len(bodies)
    with socket.create_connection(("127.0.0.1", address.port), 30) as end, end.makefile("rb") as answers:
        end.sendall(f"GET / HTTP/1.1\r\nHost: {address.netloc}\r\nUpgrade: websocket\r\n\r\n".encode())
        assert b"Connection: Upgrade\r\n" in list(iter(answers.readline, b"\r\n"))
        end.sendall(b"ping\n")
        assert answers.readline() == b"PING\n"
    with pytest.raises((ConnectionError, AssertionError)):
        assert fetch(preview, "/exit")[0] != 502
    until(lambda: previews.get(run) is None)
    assert "POST / HTTP/1.1" in previews.output(run) and "exited with 7" in previews.output(run)


def test_what_does_not_come_up_says_why(tmp_path, previews):
    run = site(tmp_path, {"notes.md": "x"})
    assert previews.detect(run).kind is None
    for command, why in ((None, "No index.html"), ("echo no such module; exit 2", r"module\n\[It exited with 2")):
        with pytest.raises(UsageError, match=why):
            previews.start(run, command)
    with closing(Previews(patience=0.3)) as hasty, pytest.raises(UsageError, match="Nothing answered"):
        hasty.start(run, "sleep 600")
    previews.start(run, command := "python3 -m http.server $PORT -b 127.0.0.1")
    assert previews.detect(run).command == command


def test_previews_are_few_and_end_when_idle(tmp_path):
    first, second = site(tmp_path), site(tmp_path)
    with closing(Previews(most=1, idle=1)) as previews:
        previews.start(first)
        with pytest.raises(UsageError, match=f"Stop that of {first}"):
            previews.start(second)
        until(lambda: previews.get(first) is None)
        assert "without a visit" in previews.output(first)
        assert fetch(previews.start(second))[0] == 200


def test_a_preview_does_not_outlive_a_killed_server(tmp_path):
    run, marker = site(tmp_path), os.urandom(8).hex()
    script = (
        "import sys; from smolforge.previews import Previews; Previews().start(sys.argv[1], input()); print(); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-uc", script, run], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        server.stdin.write(f"python3 -m http.server $PORT -b 127.0.0.1 -d {marker}\n".encode())
        server.stdin.flush()
        assert server.stdout.readline() and is_running(marker)
        server.kill()
    until(lambda: not is_running(marker))


@pytest.mark.parametrize(
    ("request_text", "is_let_in"),
    [
        ("GET /a?b HTTP/1.1\r\nhOST: KEY.localhost:5", True),
        ("GET / HTTP/1.1", False),
        ("GET / HTTP/1.1\r\nHost: key.localhost:6", False),
        ("GET / HTTP/1.1\r\nHost: key.localhost.example:5", False),
        ("GET / HTTP/1.1\r\nHost: key.localhost:5\r\nHost: é", False),
        ("GET http://elsewhere.example/ HTTP/1.1\r\nHost: key.localhost:5", False),
        ("CONNECT elsewhere.example:443 HTTP/1.1\r\nHost: key.localhost:5", False),
    ],
)
def test_the_host_rule(request_text, is_let_in):
    assert headers.is_for(Head.parse(request_text.encode()), "key.localhost:5") == is_let_in


def test_a_head_that_could_hide_a_field_is_refused():
    for text in (b"HTTP/1.1 200 OK\rA: b", b"HTTP/1.1 200 OK\r\nA: b\rSet-Cookie: c", b"HTTP/1.1 200 OK\r\nA: b\r\n c"):
        assert Head.parse(text) is None


class Files(dict):
    paths = property(sorted)

    def read(self, path):
        return self[path].encode() if path in self else None


VITE = '\ufeff{"scripts": {"dev": "vite"}, "devDependencies": {"vite": "7"}}'
NODE = '{"scripts": {"start": "node ./main.js"}}'


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"web/package.json": VITE, "index.html": ""}, "cd web && npm run dev -- --port $PORT"),
        ({"package.json": NODE, "main.js": "server.listen(3000)"}, "npm run start"),
        ({"package.json": NODE, "main.js": "console.log(1)"}, None),
        ({"package.json": "[1", "public/index.html": ""}, "--directory public/"),
        ({"shop/__init__.py": "def create_app():\n    a = Flask('a')"}, "-m flask --app shop run --port $PORT"),
        ({"src/shop/main.py": "api = fastapi.FastAPI()\r\n"}, "-m uvicorn shop.main:api --port $PORT"),
        ({"a;b.py": "app = Flask('a')"}, "--app 'a;b:app' run --port $PORT"),
        ({"manage.py": "import django"}, "runserver 127.0.0.1:$PORT --noreload"),
        ({"tests/test_a.py": "app = Flask('a')", "lib/x/index.html": ""}, None),
    ],
)
def test_detection(files, command):
    found = detection.detect(Files(files))
    assert found.command.endswith(command) if command else found is None


def test_a_detected_server_runs_with_the_projects_dependencies(cart, previews):
    app = "from starlette.applications import Starlette\nfrom starlette.staticfiles import StaticFiles\n"
    app += "app = Starlette()\napp.mount('/', StaticFiles(directory='.'))\n"
    run = stored(cart, lambda copy: write(copy, {"shop.py": app}))
    assert fetch(previews.start(run), "/shop.py")[1].decode() == app


def corner(png):
    """The first pixel, which no PNG filter alters."""
    at, data = 8, b""
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        data += png[at + 8 : at + 8 + length] * (kind == b"IDAT")
        at += length + 12
    return tuple(zlib.decompress(data)[1:4])


def test_a_screenshot_shows_the_page_after_its_scripts_and_is_kept(tmp_path, previews, monkeypatch):
    need("chromium")
    page = "<body><script>alert(1); fetch('colour').then(r => r.text()).then(c => document.bgColor = c)</script>"
    run = site(tmp_path, {"index.html": page, "colour": "#00ff00"})
    picture = previews.screenshot(run)
    assert (struct.unpack_from(">II", picture, 16), corner(picture)) == ((1280, 800), (0, 255, 0))
    monkeypatch.setenv("SMOLFORGE_CHROMIUM", str(tmp_path / "absent"))
    assert previews.screenshot(run) == picture
    go_on(run, lambda copy: write(copy, {"colour": "#ff0000"}))
    with pytest.raises(UsageError, match="needs Chromium"):
        previews.screenshot(run)


REACHING = """<body><script>
for (const host of ["127.0.0.1", "localhost", "other.localhost", location.hostname]) {
  fetch(`http://${host}:<tcp>/`, {mode: "no-cors"}).catch(() => {});
  new WebSocket(`ws://${host}:<tcp>/`);
  document.body.append(Object.assign(document.createElement("iframe"), {src: `http://${host}:<tcp>/`}));
}
const peer = new RTCPeerConnection({iceServers: [
  {urls: "stun:127.0.0.1:<udp>"}, {urls: "turn:127.0.0.1:<tcp>?transport=tcp", username: "a", credential: "b"}]});
peer.createDataChannel("a");
peer.setLocalDescription();
const script = Object.assign(document.createElement("script"), {src: "FILE"});
document.bgColor = "#00ff00";
document.body.append(script);
</script>"""


@pytest.mark.parametrize("is_confined", [True, False])
def test_the_browser_reaches_nothing_but_the_preview(tmp_path, previews, monkeypatch, is_confined):
    """The page's policy is lifted, so that the browser's own confinement is what is tried."""
    need("chromium")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        local = write(tmp_path, {"local.js": "document.bgColor = '#ff0000'"}) / "local.js"
        page = REACHING.replace("<tcp>", str(tcp.getsockname()[1])).replace("<udp>", str(udp.getsockname()[1]))
        monkeypatch.setattr(headers, "_ADDED", ())
        if not is_confined:  # shows that these servers would notice; no name beyond loopback resolves even so
            rules = "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            camera_flags = camera.confinement(0)
            monkeypatch.setattr(camera, "confinement", lambda port: [rules, camera_flags[-1]])
        settle = camera._Browser.settle

        def linger(browser, load):
            settle(browser, load)
            select.select([udp], [], [], 2 if is_confined else 20)

        monkeypatch.setattr(camera, "SETTLING", 8 if is_confined else 0)
        monkeypatch.setattr(camera._Browser, "settle", linger)
        picture = previews.screenshot(site(tmp_path, {"index.html": page.replace("FILE", local.as_uri())}))
        assert select.select([tcp, udp], [], [], 0)[0] == ([] if is_confined else [tcp, udp])
    assert corner(picture) == (0, 255, 0)
