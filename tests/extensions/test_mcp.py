import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import uvicorn
from extending import ends, server, use
from mcp_server_time.server import create_server
from model_server import ModelServer, call

from smolforge import UsageError
from smolforge.doctor import diagnose
from smolforge.events import Reached
from smolforge.extensions import servers
from smolforge.tools.own import valid_name

ODD = (sys.executable, Path(__file__).with_name("odd_server.py"))
TIME = (sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC")
NOON = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}


def test_the_reference_server_over_stdio(cart, home):
    (home / "config.toml").write_text(server("time", *TIME))
    (cart / "mcp_server_time.py").write_text("raise SystemExit('the project was imported')")
    used = use(cart, call("time_convert_time", **NOON), call("time_get_current_time", timezone="Mars/Olympus"))
    assert {"time_convert_time", "time_get_current_time"} <= {t["function"]["name"] for t in used.requests[0]["tools"]}
    assert "T21:00:00+09:00" in used.outputs[0]
    assert used.outputs[1].startswith("Error:") and "Mars/Olympus" in used.outputs[1]
    assert used.of(Reached)[0] == Reached("time_convert_time", "mcp.time")


@pytest.fixture
def url():
    app = create_server("UTC").streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web.should_exit = True
        thread.join(30)


def test_the_reference_server_over_http(cart, home, url, monkeypatch):
    monkeypatch.setenv("CLOCK_KEY", "open-sesame")
    headers = '{ Authorization = "Bearer ${CLOCK_KEY}" }'
    good = server("time", url=f'"{url}"', headers=headers, tools='["convert_time"]')
    (home / "config.toml").write_text(good + server("keyless", url=f'"{url}"'))
    used = use(cart, call("time_convert_time", **NOON))
    assert "T21:00:00+09:00" in used.outputs[0]
    assert [name for name in used.equipped.tools if name.startswith("time_")] == ["time_convert_time"]
    assert "mcp.keyless is left out. HTTP 401" in used.notices
    assert not any(b"open-sesame" in file.read_bytes() for file in home.glob("events.db*"))


def test_a_server_with_bad_habits_costs_a_call_at_most(cart, home, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-model-only")
    odd = server("odd", *ODD, env='{ MODE = "${NO_SUCH_THING:-plain} $${KEPT}" }')
    (home / "config.toml").write_text(odd + server("spare", *ODD, tools='["file"]'))
    names = ("env", "die", "flood", "picture", "get_it_now", "get_it_now_2", "hang", "env")
    used = use(cart, *(call(f"odd_{name}") for name in names), command_timeout=4)
    first, died, flood, picture, one, two, hung, again = used.outputs
    first = json.loads(first)
    assert "OPENAI_API_KEY" not in first["env"]
    assert (first["env"]["MODE"], first["cwd"]) == ("plain ${KEPT}", str(home))
    assert first["group"] != os.getpgrp()  # or Ctrl-C at the terminal would reach it
    assert "out of cheese" in died and "[exit 1]" in died
    assert (len(flood) < 17_000, "image left out" in picture) == (True, True)
    assert (one, two) == ("get.it/now", "get-it-now")
    assert "no answer in 4 seconds" in hung
    assert ends(json.loads(again)["pid"])
    assert "odd_file" in used.equipped.tools and "spare_file" in used.equipped.more
    assert capfd.readouterr() == ("", "")


def test_a_tool_without_properties_can_be_called_in_text(cart, home):
    (home / "config.toml").write_text(server("odd", *ODD, tools='["file"]'))
    used = use(cart, '```json\n{"name": "odd_file", "arguments": {}}\n```', tool_calls="text")
    assert used.outputs == ["file"]


def test_servers_that_do_not_start_are_explained(cart, home, monkeypatch):
    monkeypatch.setenv("THE_KEY", "very-secret")
    (home / "config.toml").write_text(
        server("absent", "no-such-program")
        + server("mute", "sleep", "120", timeout=0.5)
        + server("cross", "sh", "-c", 'echo "bad key $KEY" >&2; exit 3', env='{ KEY = "${THE_KEY}" }')
        + server("unset", "true", "${NO_SUCH_THING}")
        + server("typo", *ODD, tools='["flie"]')
    )
    used = use(cart, call("sh", command="echo on"))
    assert (used.outputs, used.result.stopped) == (["on"], "done")
    for words in ("Cannot start no-such-program", "did not start in time", "bad key ${THE_KEY}", "NO_SUCH_THING"):
        assert words in used.notices
    assert "It has no tool flie" in used.notices


def test_a_server_does_not_outlive_a_killed_smolforge(cart, home):
    (home / "config.toml").write_text(server("odd", *ODD, "--linger"))
    told = []

    def kill(request):
        told.append(json.loads(request["messages"][-1]["content"]))
        process.kill()
        return "Too late."

    with ModelServer([call("odd_env"), kill]) as model:
        options = ["--no-check", "--model", "chat:x", "--base-url", model.url]
        process = subprocess.Popen([sys.executable, "-m", "smolforge", "run", "-C", cart, "look", *options])
        assert process.wait(120) == -9
    assert ends(told[0]["pid"])


def test_without_the_sdk_the_install_command_is_named(cart, home, monkeypatch):
    monkeypatch.delitem(sys.modules, "smolforge.tools.own.mcp", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    (home / "config.toml").write_text(server("time", *TIME))
    found = diagnose(str(cart), {})[-1]
    assert (found.subject, found.ok, "Install it with:" in found.detail) == ("mcp", False, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mcp = 3", "is a table"),
        ("[mcp.a]", "either `command` or `url`"),
        ('[mcp.a]\ncomand = "x"', "no field `comand`"),
        ('[mcp.a]\ncommand = "x"\nargs = "y"', "Expected `array`"),
        ('[mcp.a]\ncommand = "x"\nheaders = { a = "b" }', "`headers` with `url`"),
        ('[mcp.a]\nurl = "localhost"', "must start with http"),
    ],
)
def test_a_mistake_in_a_table_is_found_before_the_run(cart, home, text, message):
    (home / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=f"config.toml.*{message}"):
        use(cart)
    assert not list(home.glob("runs/*"))


def test_names_suit_every_provider():
    assert [valid_name(name, {"sh"}) for name in ("sh", "3d.é", "a" * 99)] == ["sh_2", "tool_3d__", "a" * 64]
    assert valid_name("a" * 99, {"a" * 64}) == "a" * 62 + "_2"


def test_a_number_in_quotes_is_read_as_in_the_other_settings(home):
    (found,) = servers({"a": {"command": "x", "timeout": "20"}}, home / "config.toml").values()
    assert found.address.timeout == 20
