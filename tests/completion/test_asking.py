"""Requests to each kind of server, cancelling them, and the command."""

import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from model_server import HttpError, ModelServer, Stream, chunk
from ollama import GenerateResponse, Options
from ollama._types import GenerateRequest
from projects import write
from vendor_servers import VENDORS, OllamaServer

import smolforge
from smolforge.seams import ProviderError

CART = "from shop.tax import with_tax\n\n\ndef total(net):\n    return ▮\n\n\nLAST = 1\n"
ANSWER = "<insert>with_tax(net)</insert>"


class Llama(ModelServer):
    route, ends_with_done = "/infill", False


@pytest.mark.parametrize("vendor", VENDORS)
def test_every_provider_can_complete_by_chat(opened, place, vendor):
    with vendor([ANSWER]) as server:
        result = opened(server, model=f"{vendor.kind}:scripted").complete(*place(CART))
    assert (result.text, result.method, result.sources) == ("with_tax(net)", "chat", ("shop/tax.py",))
    assert "def with_tax(amount, rate=0.2):" in json.dumps(server.requests)
    assert "return <CURSOR>" in json.dumps(server.requests)


def test_llama_cpp_fills_in_the_middle_and_is_hung_up_on(opened, place):
    with Llama([Stream([{"content": "with_tax(net)"}, {"content": "\n\n\ndef more():\n"}], "silence")]) as server:
        result = opened(server).complete(*place(CART))
    [request] = server.requests
    assert (result.text, result.method) == ("with_tax(net)", "infill")
    assert f"{request['input_prefix']}▮{request['input_suffix']}" == CART
    assert request["input_extra"][0] == {"filename": "shop/tax.py", "text": "def with_tax(amount, rate=0.2):\n"}


def test_a_server_without_infill_is_asked_for_it_once(opened, place):
    routes = []

    class Plain(ModelServer):
        def serve(self, path, body, headers):
            routes.append(path)
            return HttpError(501, "not supported") if path == "/infill" else super().serve(path, body, headers)

    with Plain([ANSWER] * 2) as server:
        completer = opened(server)
        assert [completer.complete(*place(CART)).text for _ in range(2)] == ["with_tax(net)"] * 2
    assert routes == ["/infill", *["/v1/chat/completions"] * 2]


def test_ollama_gets_a_suffix_even_at_the_end_of_the_file(opened, place):
    events = [{"response": "with_tax(net)", "done": False}, {"response": "", "done": True, "prompt_eval_count": 7}]
    assert all(GenerateResponse.model_validate(event, extra="forbid") for event in events)
    events[-1]["prompt_eval_cached_count"] = 5  # the server sends it, but the SDK does not list it
    with OllamaServer([Stream(events, "end")]) as server:
        server.route, server.shown["capabilities"] = "/api/generate", ["completion", "insert"]
        result = opened(server, model="ollama:coder").complete(*place(CART.partition("▮")[0] + "▮"))
    request = GenerateRequest.model_validate(server.requests[0], extra="forbid")
    assert Options.model_validate(server.requests[0]["options"], extra="forbid").num_predict
    assert request.suffix and request.prompt.startswith("# shop/tax.py\n") and request.prompt.endswith("return ")
    assert (result.text, result.method, result.usage.input_tokens) == ("with_tax(net)", "suffix", 7)
    assert result.usage.cached_tokens == 5


def test_cancelling_hangs_up_before_any_answer(opened, place):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        completer = opened(SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}/v1"))
        result = pool.submit(completer.complete, *place(CART), cancel=(cancel := threading.Event()))
        with listener.accept()[0] as connection:
            connection.settimeout(30)
            assert connection.recv(4) == b"POST"
            cancel.set()
            assert result.result(30).reason == "the request was cancelled"
            assert b"input_prefix" in b"".join(iter(lambda: connection.recv(65536), b""))  # up to the hang-up


def test_it_carries_on_after_a_cancel_and_after_a_failure(opened, place):
    cancel = threading.Event()

    def stalled(request):
        cancel.set()
        return Stream([chunk(content="<insert>wi")], "pings")

    with ModelServer([stalled, HttpError(429, "slow down"), ANSWER]) as server:
        completer = opened(server)
        assert completer.complete(*place(CART), cancel=cancel).text == ""
        with pytest.raises(ProviderError, match=r"slow down\.$"):
            completer.complete(*place(CART))
        assert completer.complete(*place(CART)).text == "with_tax(net)"


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_file_as_people_save_it(shop, encoding, ending):
    write(shop, {"a.py": "# é\nif 'é' in x:\n".replace("\n", ending).encode(encoding)})
    with ModelServer(["<insert>\n    a()\n    b()</insert>"]) as server:
        result = smolforge.complete("a.py", 2, 13, dir=shop, model="chat:m", base_url=server.url)
    assert isinstance(result, smolforge.Completion)
    assert result.text == f"{ending}    a(){ending}    b()"
    assert server.requests[0]["messages"][-1]["content"] == "# a.py\n# é\nif 'é' in x:<CURSOR>\n"


@pytest.fixture
def command(shop):
    write(shop, {"cart.py": CART.replace("▮", ""), ".env": "A=1", "blob.py": b"\0"})

    def run(*arguments, steps=(), stdin=""):
        with ModelServer(steps) as server:
            line = [sys.executable, "-m", "smolforge", "complete", "--model", "chat:m", "--base-url", server.url]
            return subprocess.run([*line, *arguments], cwd=shop, input=stdin, capture_output=True, text=True)

    return run


def test_the_command_prints_exactly_what_to_insert(command):
    done = command("cart.py:5:12", steps=[ANSWER])
    assert (done.returncode, done.stdout) == (0, "with_tax(net)")
    result = json.loads(command("new.py:1:5", "--stdin", "--json", stdin="x = ", steps=["<insert>1</insert>"]).stdout)
    assert (result["text"], result["model"], result["method"]) == ("1", "chat:m", "chat")
    assert "def with_tax(amount" in command("cart.py:5:12", "--show-prompt").stdout


def test_a_suggestion_survives_an_ascii_locale(command, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert command("cart.py:5:12", steps=["<insert>größe</insert>"]).stdout == "größe"


@pytest.mark.parametrize(
    ("where", "steps", "status", "message"),
    [
        ("cart.py", (), 2, "Write FILE:LINE:COL"),
        ("cart.py:99:1", (), 2, "Its lines go from 1 to 9"),
        ("cart.py:5:0", (), 2, "from 1 to 12"),
        ("gone.py:1:1", (), 2, "There is no file"),
        ("blob.py:1:1", (), 2, "is not text"),
        (".env:1:1", (), 3, ".env has the name of a secret"),
        ("cart.py:5:12", ["<insert></insert>"], 3, "nothing to add"),
        ("cart.py:5:12", [HttpError(401, "bad key")], 4, "bad key"),
    ],
)
def test_the_command_says_why_it_has_nothing(command, where, steps, status, message):
    done = command(where, steps=steps)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
