"""Reading and searching the web, against servers on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from model_server import call
from projects import outputs_of, solve

import smolforge
from smolforge.seams import ToolError
from smolforge.tools.web.pages import MAX_BYTES
from smolforge.tools.web.search import Service

HTML = {"Content-Type": "text/html; charset=iso-8859-1"}


@pytest.fixture
def site():
    """Starts a server with these pages, each a status, headers and a body."""
    servers = []

    def start(pages):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
                status, headers, body = pages.get(urlsplit(self.path).path, (404, {}, b""))
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_page_becomes_markdown_and_a_long_one_comes_in_parts(cart, site):
    page = b"<nav>menu</nav><main><h1>Caf\xe9</h1><script>x()</script><a href='api'>API</a><pre>a_b < 1</pre></main>"
    docs = site(
        {
            "/old": (301, {"Location": "/v2/"}, b""),
            "/v2/": (200, HTML, page),
            "/long": (200, {"Content-Type": "text/plain"}, b"\xef\xbb\xbf" + b"a" * 12_000 + b"one\r\ntwo"),
        }
    )
    urls = (f"{docs.url}/old#top", f"{docs.url}/long")
    calls = [*(call("fetch", url=url) for url in urls), call("fetch", url=urls[1], start=12_000)]
    result, (read, first, rest) = outputs_of(cart, *calls, allow_host=[docs.host])
    assert read == f"# Café\n\n[API]({docs.url}/v2/api)\n\n```\na_b < 1\n```"
    assert (first.endswith("a\n[It goes on: start=12000 of 12007]"), rest) == (True, "one\ntwo")
    assert len(docs.seen) == 3
    assert [(each.tool, each.target, each.refused) for each in result.outside] == [("fetch", docs.host, False)]


def test_a_host_off_the_list_is_not_reached_even_by_a_redirect(cart, site):
    other = site({"/": (200, HTML, b"marker")})
    docs = site({"/": (302, {"Location": other.url}, b"")})
    urls = (other.url, docs.url, f"https://{other.host}/", f"http://{docs.host}@{other.host}/")
    result, outputs = outputs_of(cart, *(call("fetch", url=url) for url in urls), allow_host=[docs.host])
    assert all(f"{other.host} is not on the allow-list" in output for output in outputs)
    assert other.seen == []
    assert (other.host, True) in [(each.target, each.refused) for each in result.outside]


def test_what_cannot_be_read_is_an_error_for_the_model(cart, site):
    docs = site(
        {
            "/loop": (302, {"Location": "/loop"}, b""),
            "/huge": (200, {}, b"a" * (MAX_BYTES + 1)),
            "/image": (200, {"Content-Type": "image/png"}, b"\x89PNG"),
            "/deep": (200, HTML, b"<div>" * 3000 + b"bottom"),
        }
    )
    expected = {"loop": "redirects", "huge": "5 MB", "image": "not text", "gone": "404", "deep": "bottom"}
    urls = {f"{docs.url}/{path}": said for path, said in expected.items()}
    urls |= {f"file://{cart}/cart.py": "must start with", "http://[": "Cannot read"}
    _, outputs = outputs_of(cart, *(call("fetch", url=url) for url in urls), allow_host=[docs.host])
    assert [said for said, output in zip(urls.values(), outputs, strict=True) if said not in output] == []


def test_the_tools_cost_nothing_until_they_are_set_up(cart):
    _, requests = solve(cart, ["Done."], no_check=True)
    assert not [name for name in ("fetch", "web_search", "delegate") if name in json.dumps(requests[0])]


def test_a_search_goes_to_the_configured_server_as_text(cart, site):
    found = {"results": [{"title": "Vec<T>", "url": "https://docs.example/vec", "content": "A  growable\narray"}]}
    searx = site({"/search": (200, {}, json.dumps(found).encode())})
    result, (output,) = outputs_of(cart, call("web_search", query="a&format=html #é"), web_search=searx.url)
    assert output == "Vec<T>\nhttps://docs.example/vec\nA growable array"
    assert parse_qs(urlsplit(searx.seen[0][0]).query) == {"q": ["a&format=html #é"], "format": ["json"]}
    assert result.outside[0].target == searx.host


def test_the_hosted_services_get_their_keys_and_errors_name_the_cause(site):
    brave = {"web": {"results": [{"title": "T", "url": "u", "description": "<strong>a</strong> &amp; b"}]}}
    pages = {"/b": json.dumps(brave).encode(), "/t": b'{"results": []}', "/html": b"<html>"}
    server = site({"/no": (401, {}, b"")} | {path: (200, {}, body) for path, body in pages.items()})
    assert Service("brave", f"{server.url}/b", "k1").search("q", 30) == "T\nu\na & b"
    assert Service("tavily", f"{server.url}/t", "k2").search("q", 30) == "No results."
    (_, first, _), (_, second, body) = server.seen
    assert (first["X-Subscription-Token"], second["Authorization"]) == ("k1", "Bearer k2")
    assert json.loads(body)["query"] == "q"
    for path, said in (("no", "check the key"), ("html", "did not answer with search results")):
        with pytest.raises(ToolError, match=said):
            Service("brave", f"{server.url}/{path}", "k").search("q", 30)


@pytest.mark.parametrize(
    ("kind", "status", "body", "said"),
    [
        (
            "brave",
            422,
            {"error": {"code": "SUBSCRIPTION_TOKEN_INVALID", "detail": "sesame is invalid."}},
            "422: **** is invalid. The user must check the key.",
        ),
        ("brave", 422, {"error": {"code": "VALIDATION", "detail": "Too\nlong\x1b"}}, "422: Too long."),
        ("tavily", 432, {"detail": {"error": "x" * 900}}, f"432: {'x' * 200}. The user must raise the plan's limit."),
        ("tavily", 500, {"detail": [1]}, "500."),
        ("searxng", 400, {"error": "No query"}, "400: No query."),
        ("searxng", 403, "", "403. The user must enable its json format."),
    ],
)
def test_a_refused_search_gives_the_reason(site, kind, status, body, said):
    server = site({"/": (status, {}, json.dumps(body).encode())})
    with pytest.raises(ToolError) as raised:
        Service(kind, server.url, "sesame").search("q", 30)
    assert str(raised.value) == f"127.0.0.1 answered {said}"


@pytest.mark.parametrize(("name", "said"), [("brave", "BRAVE_API_KEY"), ("bing", "must be brave, tavily")])
def test_a_service_that_cannot_work_is_refused_before_the_run(cart, monkeypatch, name, said):
    monkeypatch.delenv("BRAVE_API_KEY", raising=False)
    with pytest.raises(smolforge.UsageError, match=said):
        solve(cart, [], web_search=name)
