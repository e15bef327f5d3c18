"""Who may call the server, and what a caller may ask for."""

import json
import socket
import subprocess
import sys

import httpx2
import pytest
from model_server import ModelServer
from projects import FIX, solve

from smolforge import config
from smolforge.events import Settings
from smolforge.seams import UsageError
from smolforge.web.access import Access
from smolforge.web.app import TABLE
from smolforge.web.policy import Policy
from smolforge.web.reading import MAX_BODY
from smolforge.web.refusals import Refusal
from smolforge.web.schemas import Options

LONG_TOKEN = "t" * 16


@pytest.fixture
def stranger(api):
    with httpx2.Client(base_url=api.url, trust_env=False) as client:
        yield client


def test_every_route_needs_the_token(stranger):
    for route in TABLE:
        if route.path != "/api/session":
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
                assert stranger.request(route.method, route.path, headers=headers).status_code == 401, route.path


def test_the_link_gives_a_cookie_that_is_not_the_token_and_works_from_the_page_alone(api, stranger):
    assert "set-cookie" not in stranger.get("/?token=wrong").headers
    assert stranger.post("/api/session", json={"token": "wrong"}).status_code == 401
    assert stranger.get("/api/session").json() == {"signed_in": False}
    signed = stranger.get(api.login)
    cookie = signed.headers["set-cookie"].lower()
    assert (signed.status_code, signed.headers["location"]) == (303, "/")
    assert "httponly" in cookie and "samesite=strict" in cookie and "domain" not in cookie and api.token not in cookie
    assert stranger.get("/api/runs", headers={"Origin": api.url, "Sec-Fetch-Site": "same-origin"}).status_code == 200
    assert stranger.get("/api/runs", headers={"Sec-Fetch-Site": "same-site"}).status_code == 401
    stranger.delete("/api/session")
    assert stranger.get("/api/runs").status_code == 401
    stranger.post("/api/session", json={"token": api.token})
    assert stranger.get("/api/runs").status_code == 200


def test_a_foreign_host_or_origin_is_refused_even_with_the_token(api):
    preview = f"abc.localhost:{api.port}"
    for path in ("/", "/api/runs", "/api/session"):
        for headers in (
            *({"Host": host} for host in ("example.test", preview)),
            *(
                {"Origin": origin}
                for origin in ("null", "http://example.test", "http://127.0.0.1", f"http://{preview}")
            ),
        ):
            assert api.http.get(path, headers=headers).status_code == 403
        assert api.http.get(path, headers={"Host": f"localhost:{api.port}"}).status_code == 200


def test_the_names_that_a_server_answers_to():
    local, exposed = Access("t", "127.0.0.1", 80), Access(LONG_TOKEN, "0.0.0.0", 80, ["https://Forge.example:443/"])
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:80", "[::1]:80"):
        assert local.knows_host(host) and exposed.knows_host(host)
    for host in ("forge.example", "192.0.2.7:80"):
        assert exposed.knows_host(host) and not local.knows_host(host)
    for host in ("", "localhost.example", "a.localhost", "127.0.0.1.example", "localhost@example", "localhost:80/x"):
        assert not (local.knows_host(host) or exposed.knows_host(host))
    assert exposed.knows_origin("https://forge.example", "127.0.0.1:80")
    assert not exposed.knows_origin("http://forge.example", "forge.example")
    for token, address, origins in (("short", "0.0.0.0", ()), ("a b", "::1", ()), (LONG_TOKEN, "::1", ["forge"])):
        with pytest.raises(UsageError):
            Access(token, address, 80, origins)


def test_every_response_has_a_strict_policy(api, stranger):
    for response in (stranger.get("/"), stranger.get("/api/runs"), api.http.get("/api/nothing")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"
    assert stranger.get("/static/%2e%2e/access.py").status_code == 404


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"{", 400, "not JSON"),
        (b'{"request": "\xff"}', 400, "not JSON"),
        (b'{"request": 1}', 422, "$.request"),
        (b'{"reqest": "x"}', 422, "reqest"),
        (b"", 400, "request is empty"),
        (b'{"request": "x", "options": {"max_turns": 0}}', 422, "max_turns"),
        (b'{"request": "x", "options": {"model": "nonsense"}}', 400, "not a model"),
        (b'{"request": "x", "options": {"base_url": "x"}}', 422, "base_url"),
        (b'{"request": "x", "options": {"tool": ["x.py"]}}', 422, "tool"),
        (b'{"request": "x", "options": {"sandbox": "none"}}', 403, "--sandbox none"),
        (b'{"request": "x", "options": {"max_cost": 3}}', 403, "at most 2"),
        (b'{"request": "x", "dir": ".."}', 403, "not a folder of"),
        (b'{"request": "x", "new_folder": "../x"}', 422, "one name"),
        pytest.param(b'{"request": "%s"}' % (b"x" * 200_001), 400, "200,000", id="long"),
        pytest.param(b"[" * 100_000, 413, "nested", id="deep"),
        pytest.param(b" " * (MAX_BODY + 1), 413, "over 4,194,304", id="large"),
        pytest.param([b" " * 2**20] * 4 + [b" "], 413, "over 4,194,304", id="large in chunks"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(api, content, status, words):
    response = api.http.post("/api/runs", content=iter(content) if isinstance(content, list) else content)
    assert (response.status_code, words in response.json()["message"]) == (status, True), response.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_is_read_as_editors_save_it(api, encoding):
    text = 'Café \\" ' + "[{" * 100
    body = json.dumps({"text": text}, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding)
    assert api.http.put("/api/memory/note", params={"dir": str(api.folder())}, content=body).json()["text"] == text


def test_only_the_projects_can_be_named(tmp_path, monkeypatch):
    root, outside = tmp_path / "code", tmp_path / "code2"
    for folder in (root / "app", root / ".ssh", root / "state/runs", outside):
        folder.mkdir(parents=True)
    (root / "out").symlink_to(outside)
    (tmp_path / "link").symlink_to(root)
    monkeypatch.setenv("SMOLFORGE_HOME", str(root / "state"))
    policy = Policy([str(tmp_path / "link")], {})
    assert [policy.folder(name) for name in ("", "app", str(tmp_path / "link/app"))] == [root, *[root / "app"] * 2]
    assert policy.subfolders(root) == [str(root / "app")]
    for name in ("..", "out", "app/../../code2", str(outside), ".ssh", "state/runs", "missing", "a\0", "x" * 300):
        with pytest.raises(Refusal):
            policy.folder(name)
    for name in ("app", "out", "..", "a/b", ".git", "x" * 300):
        with pytest.raises(Refusal):
            policy.new_folder(root, name)


def test_a_caller_can_tighten_the_options_but_not_loosen_them(cart, home):
    (home / "config.toml").write_text("max_turns = 30\n")
    mine = {"model": "chat:a", "base_url": "http://gateway.test/v1", "sandbox": "bwrap", "no_shell": True}
    policy = Policy([str(cart)], mine | {"write": ("src/",), "max_cost": "10", "check": ("make",)})
    assert policy.ceilings == {"max_turns": 30, "max_cost": 10}
    assert policy.for_start(Options(max_turns=5, max_seconds=9999)).items() >= (mine | {"max_turns": 5}).items()
    assert "check" not in policy.for_start(Options(no_check=True))
    # Another vendor's key must not go to the server's endpoint.
    assert "base_url" in policy.for_start(Options(model="chat:b"))
    assert "base_url" not in policy.for_start(Options(model="anthropic:b"))
    for looser in (
        *({"max_turns": 31}, {"max_cost": 11}, {"no_shell": False}, {"write": ("*",)}),
        *({"sandbox": "none"}, {"sandbox": "e2b"}, {"model": "local:/models/other.gguf"}),
    ):
        with pytest.raises(Refusal):
            policy.for_start(Options(**looser))
    assert Policy([str(cart)], {"sandbox": "none"}).for_start(Options(sandbox="none")) == {"sandbox": "none"}


def test_a_caller_cannot_get_around_the_servers_globs(cart):
    with pytest.raises(Refusal, match="`write`"):
        Policy([str(cart)], {"read": ("cart.py",)}).for_start(Options(write=("*",)))
    for name in ("read", "write"):
        policy = Policy([str(cart)], {name: ("*", "!tests/")})
        assert (policy.folder(""), policy.subfolders(cart)) == (cart, [])
        with pytest.raises(Refusal, match="top of a project"):
            policy.folder("tests")
        with pytest.raises(Refusal, match="top of a project"):
            policy.new_folder(cart, "more")


def test_a_run_that_goes_on_with_the_servers_kind_of_model_has_its_endpoint(cart):
    proxy, other = "http://gateway.test/v1", "http://other.test/v1"
    policy = Policy([str(cart)], {"model": "openai:x", "base_url": proxy})
    for model, base_url, asked, expected in (
        ("chat:x", proxy, "openai:x", proxy),
        ("anthropic:x", None, "openai:y", proxy),
        ("openai:x", None, None, proxy),
        ("openai:x", other, None, other),
        ("openai:x", proxy, "anthropic:x", None),
    ):
        before = Settings(model=model, base_url=base_url)
        assert config.override(before, policy.for_going_on(Options(model=asked), before), "").base_url == expected


def test_the_server_says_what_it_offers(api):
    offered = api.get("/api/server")
    assert (offered["projects"], offered["ceilings"]) == ([str(api.project)], {"max_cost": 2, "max_mutants": 1})
    assert offered["defaults"]["model"] == offered["models"][0] == "chat:scripted"
    assert {"auto", "none"} & {each["name"] for each in offered["sandboxes"]} == {"auto"}
    assert str(api.folder()) in api.get("/api/folders")["folders"]


def test_a_run_without_a_sandbox_gives_a_caller_no_way_to_the_host(api):
    run = solve(api.folder(), [FIX, "Done."], no_check=True, sandbox="none")[0].run
    for route, body in {
        "try": {"command": "true"},
        "preview": {"command": "true"},
        "messages": {"text": "more"},
        "revise": {"text": "more"},
        "resume": {},
        "apply": {"files": ["cart.py"]},
    }.items():
        assert api.http.post(f"/api/runs/{run}/{route}", json=body).status_code == 403, route


def test_a_generated_token_is_private_and_outlives_a_restart_and_streams_do_not_hold_up_a_stop(serve, home):
    served = serve(env={"SMOLFORGE_TOKEN": ""})
    assert served.link == served.login and len(served.token) > 40
    assert (home / "token").stat().st_mode & 0o077 == 0
    served.restart()
    with served.stream("/api/events") as frames:
        assert next(frames)[0] == "ready"
        assert served.stop() == 0
        assert list(frames) == []
    assert served.errors() == ""


def python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, timeout=60
    )


def test_serve_says_why_it_cannot_start(cart):
    main = "from smolforge.cli import main; main()"
    without = python(f"import sys; sys.modules['dbos'] = None; {main}", "serve", "-C", cart)
    assert (without.returncode, "needs the 'web' extra" in without.stderr) == (2, True), without.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = python(main, "serve", "-C", cart, "--port", taken.getsockname()[1])
    assert (busy.returncode, "is in use" in busy.stderr) == (2, True), busy.stderr


def test_a_one_shot_run_loads_nothing_of_the_server(cart):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from smolforge.cli import main; main()"
    with ModelServer([FIX, "Done."]) as model:
        done = python(code, "run", "fix it", "-C", cart, "--no-check", "--model", "chat:m", "--base-url", model.url)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "smolforge.solve" in loaded
    assert not loaded & {"smolforge.web", "smolforge.worker", "dbos", "sqlalchemy", "starlette", "uvicorn"}
