"""Inline completion over the protocol."""

import json
import os
import threading
from contextlib import contextmanager

import model_server
import pytest
from lsp_client import Editor, model_options
from model_server import HttpError, ModelServer, Stream, chunk
from projects import write

TYPING, INVOKED = 2, 1
METHOD = "textDocument/inlineCompletion"


@contextmanager
def editing(root, steps, **options):
    with ModelServer(steps) as server, Editor(root, *model_options(server), **options) as editor:
        editor.requests = server.requests
        yield editor


def ask(editor, line=0, column=4, path="new.py", trigger=INVOKED):
    position = {"line": line, "character": column}
    return editor.request(
        METHOD, {"textDocument": editor.name(path), "position": position, "context": {"triggerKind": trigger}}
    )


def texts(editor, request):
    return [item["insertText"] for item in editor.response(request)["result"]["items"]]


def shown(editor):
    return [each["params"]["message"] for each in editor.heard if each.get("method") == "window/showMessage"]


class Endless:
    """A reply that goes on until the client hangs up."""

    def __init__(self):
        self.began, self.dropped = threading.Event(), threading.Event()

    def __call__(self, request):
        return Stream(self._events())

    def _events(self):
        self.began.set()
        while not self.dropped.wait(0.02):
            yield chunk(role="assistant")


@pytest.fixture
def endless(monkeypatch):
    reply, send = Endless(), model_server._Handler._send

    def watched(handler, text):
        try:
            send(handler, text)
        except ConnectionError:
            reply.dropped.set()
            raise

    monkeypatch.setattr(model_server._Handler, "_send", watched)
    return reply


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 18), ("utf-16", 15), ("utf-32", 14)])
def test_the_cursor_is_found_in_unsaved_text(cart, encoding, column):
    with editing(cart, ["<insert>items[0]</insert>"], encoding=encoding) as editor:
        editor.open("new.py", "")
        editor.change("new.py", '# \f \u2028\r\nx = max("é😀", )\r\n')
        (item,) = editor.response(ask(editor, 1, column))["result"]["items"]
    here = {"line": 1, "character": column}
    assert editor.capabilities["positionEncoding"] == encoding
    assert item == {"insertText": "items[0]", "range": {"start": here, "end": here}}
    assert 'max("é😀", <CURSOR>)' in editor.requests[0]["messages"][-1]["content"]


def test_other_unsaved_buffers_are_context_and_secrets_are_not(cart):
    write(cart, {".env": "A=1\n"})
    with editing(cart, ["<insert>only_unsaved(1)</insert>"]) as editor:
        editor.open("cart.py", "def only_unsaved(its_argument):\n    pass\n")
        editor.open(".env", "A=hunter2\n")
        editor.open("new.py", "from cart import only_unsaved\nx = ")
        assert texts(editor, ask(editor, 0, 9, ".env")) == []
        assert texts(editor, ask(editor, 1)) == ["only_unsaved(1)"]
    assert "its_argument" in json.dumps(editor.requests)
    assert "hunter2" not in json.dumps(editor.requests)


def test_a_file_outside_the_folders_gets_nothing(cart):
    write(cart, {"../elsewhere/prod.yaml": "key: "})
    with editing(cart, ["<insert>1</insert>"] * 2) as editor:
        editor.open("../elsewhere/prod.yaml")
        assert [texts(editor, ask(editor, path="../elsewhere/prod.yaml")) for _ in range(2)] == [[]] * 2
    (message,) = shown(editor)
    assert (editor.requests, "outside the editor's project folders" in message) == ([], True)


def test_the_home_folder_is_no_project(cart, monkeypatch):
    monkeypatch.setenv("HOME", str(cart))
    write(cart, files := {".ssh/config": "Host ", ".aws/config": "key = ", ".kube/config": "key: "})
    with editing(cart, []) as editor:
        for path in files:
            editor.open(path)
            assert texts(editor, ask(editor, path=path)) == []
    (message,) = shown(editor)
    assert (editor.requests, "is your home folder" in message) == ([], True)


@pytest.mark.parametrize("is_link", [False, True])
def test_a_withheld_file_is_explained_once(cart, is_link):
    write(cart, {"envs/dev" if is_link else ".env": "KEY="})
    if is_link:
        (cart / ".env").symlink_to("envs/dev")
    with editing(cart, ["<insert>1</insert>"] * 2) as editor:
        editor.open(".env")
        assert [texts(editor, ask(editor, path=".env")) for _ in range(2)] == [[]] * 2
    assert (editor.requests, shown(editor)) == ([], ["No completions: .env has the name of a secret."])


@pytest.mark.parametrize("are_edited", [False, True])
def test_the_latest_change_is_not_crowded_out_by_open_files(cart, are_edited):
    paths, latest = [f"far/{number}.py" for number in range(9)], "ledger = reconcile(latest_change)\n"
    for path in paths:
        os.utime(write(cart, {path: "pass\n"}) / path, (0, 0))
    with editing(cart, ["<insert>1</insert>"]) as editor:
        for path in paths:
            editor.open(path)
        if are_edited:
            for path in (paths[-1], *paths):
                editor.change(path, latest if path == paths[-1] else "x = 1\n")
        else:
            write(cart, {"far/latest.py": latest})
        editor.open("new.py", "ledger = reconcile(first)\nx = ")
        assert texts(editor, ask(editor, 1)) == ["1"]
    assert "latest_change" in json.dumps(editor.requests)


def test_a_burst_of_keys_makes_one_call(cart):
    with editing(cart, ["<insert>1</insert>"]) as editor:
        editor.open("new.py", "")
        with editor.at_once():
            requests = [
                editor.change("new.py", "total = "[:end]) or ask(editor, 0, end, trigger=TYPING) for end in range(1, 9)
            ]
        assert [texts(editor, each) for each in requests] == [[]] * 7 + [["1"]]
    assert len(editor.requests) == 1


@pytest.mark.parametrize("way", ["cancel", "request", "key", "exit"])
def test_an_unwanted_call_is_hung_up_on(cart, endless, way):
    with editing(cart, [endless, "<insert>2</insert>"]) as editor:
        editor.open("new.py", "x = ")
        first = ask(editor)
        assert endless.began.wait(60)
        if way == "cancel":
            editor.notify("$/cancelRequest", {"id": first})
            assert editor.response(first)["error"]["code"] == -32800
        elif way == "key":
            editor.change("new.py", "y = ")
            assert texts(editor, first) == []
        elif way == "request":
            assert texts(editor, ask(editor)) == ["2"]
            assert texts(editor, first) == []
        else:
            editor.call("shutdown")
            editor.notify("exit")
            assert editor.process.wait(60) == 0
        assert endless.dropped.wait(60)
        if way in ("cancel", "key"):
            assert texts(editor, ask(editor)) == ["2"]
    assert shown(editor) == []


def test_a_failing_model_is_reported_once_until_it_has_worked(cart):
    failures = [HttpError(401, f"bad key, request {number}") for number in range(3)]
    with editing(cart, [*failures[:2], "<insert>1</insert>", failures[2]]) as editor:
        editor.open("new.py", "x = ")
        assert [texts(editor, ask(editor)) for _ in range(4)] == [[], [], ["1"], []]
    assert len(shown(editor)) == 2


def test_bad_settings_are_reported_once_and_can_be_mended(cart):
    write(cart, {"smolforge.toml": "modle = 1\n"})
    with editing(cart, ["<insert>1</insert>"]) as editor:
        editor.open("new.py", "x = ")
        assert [texts(editor, ask(editor)) for _ in range(3)] == [[]] * 3
        (cart / "smolforge.toml").unlink()
        assert texts(editor, ask(editor)) == ["1"]
    (message,) = shown(editor)
    assert "`modle` is not a setting" in message


def test_a_document_that_is_not_an_open_file_gets_nothing(cart):
    with editing(cart, []) as editor:
        assert texts(editor, ask(editor, path="cart.py")) == []
        editor.name = lambda path: {"uri": "untitled:1"}
        editor.open("new.py", "x = ")
        assert texts(editor, ask(editor)) == []
    assert editor.requests == shown(editor) == []


def test_a_notice_takes_one_line_and_is_logged_whole(cart):
    write(cart, {"smolforge.toml": 'hide = ["x"]\n'})
    with editing(cart, ["<insert>1</insert>"] * 2) as editor:
        editor.open("new.py", "x = ")
        assert [texts(editor, ask(editor)) for _ in range(2)] == [["1"]] * 2
        logged = editor.expect("window/logMessage")["params"]["message"]
    (message,) = shown(editor)
    assert len(message) <= 64 < len(logged)
    assert logged.startswith(message.removesuffix(" …"))
