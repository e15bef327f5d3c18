"""The code action, from the request to the workspace edit."""

import json
import signal
import threading
from contextlib import contextmanager

import pytest
from lsp_client import Editor, descendants, edited, is_gone, model_options
from model_server import ModelServer, Stream, call, chunk
from projects import BUG, CART, FIX, FIXED, contents, write

import smolforge

SOURCE, TESTS = CART["cart.py"], "tests/test_cart.py"
GOOD = SOURCE.replace(BUG, FIXED)
QUESTION = "window/showMessageRequest"


def span(line):
    return {"start": {"line": line, "character": 0}, "end": {"line": line, "character": 1}}


def actions(editor, path, line, *messages, **context):
    context["diagnostics"] = [{"range": span(line), "message": text, "source": "lint"} for text in messages]
    params = {"textDocument": editor.name(path), "range": span(line), "context": context}
    return editor.call("textDocument/codeAction", params)


def execute(editor, action):
    editor.call("workspace/executeCommand", {key: action["command"].get(key) for key in ("command", "arguments")})


def start(editor, path="cart.py"):
    (action,) = actions(editor, path, 3, "quantity is not used")
    execute(editor, action)


def answer(editor, title):
    question = editor.expect(QUESTION, "window/showMessage")
    assert question["method"] == QUESTION, question
    editor.reply(question, title and {"title": title})
    return question["params"]["message"]


def accept(editor, **result):
    answer(editor, "Apply")
    request = editor.expect("workspace/applyEdit", "window/showMessage")
    assert "id" in request, request
    editor.reply(request, result or {"applied": True})
    return request["params"]["edit"]


def state():
    (run,) = smolforge.list_runs()
    return run.state


@contextmanager
def editing(root, steps, *arguments, **options):
    with (
        ModelServer(steps) as server,
        Editor(root, *model_options(server), "--max-mutants", "1", *arguments, **options) as editor,
    ):
        editor.requests = server.requests
        yield editor


@contextmanager
def stuck(root):
    """A fix whose model has been asked, and never answers."""
    asked = threading.Event()
    with editing(root, [lambda _: asked.set() or Stream([chunk(role="assistant")], "pings")]) as editor:
        editor.open("cart.py")
        start(editor)
        editor.token = editor.expect("$/progress")["params"]["token"]
        assert asked.wait(120)
        yield editor


def test_the_action_is_offered_on_a_diagnostic_or_in_a_test(cart):
    with editing(cart, []) as editor:
        editor.open("cart.py")
        editor.open(TESTS)
        assert actions(editor, "cart.py", 3) == actions(editor, TESTS, 0) == []
        assert actions(editor, "cart.py", 3, "unused", only=["refactor"]) == []
        assert [action["title"] for action in actions(editor, "cart.py", 3, "a", "b")] == ["Fix with smolforge"]
        assert "test_quantities" in actions(editor, TESTS, 8)[0]["command"]["arguments"][1]
        assert {name for name in editor.capabilities if name.endswith("Provider")} == {
            *("inlineCompletionProvider", "codeActionProvider", "executeCommandProvider")
        }


def test_a_passed_change_arrives_as_a_versioned_edit_and_can_be_undone(cart):
    write(cart, {"old.txt": "old\n", "notes.txt": b"\xef\xbb\xbfa\r\nb\r\n"})
    before = contents(cart)
    more = [
        call("write", path="docs/né w.md", content="new\n"),
        call("edit", path="notes.txt", old="a", new="c"),
        call("sh", command="rm old.txt"),
    ]
    with editing(cart, [[FIX, *more], "Done."]) as editor:
        editor.open("cart.py")
        editor.change("cart.py", SOURCE)
        start(editor)
        source, create, new, notes, delete = accept(editor)["documentChanges"]
        assert "Applied run" in editor.told()
    assert "cart.py:4: quantity is not used (lint)" in json.dumps(editor.requests[0])
    assert source["textDocument"] == editor.name("cart.py") | {"version": 2}
    assert edited(SOURCE, source["edits"]) == GOOD
    assert create == {"kind": "create", **editor.name("docs/né w.md")}
    assert edited("", new["edits"]) == "new\n"
    assert notes["textDocument"]["version"] is None
    assert edited("a\r\nb\r\n", notes["edits"]) == "c\r\nb\r\n"
    assert delete == {"kind": "delete", **editor.name("old.txt")}
    kinds = [each["params"]["value"]["kind"] for each in editor.heard if each.get("method") == "$/progress"]
    assert [kinds[0], *set(kinds[1:-1]), kinds[-1]] == ["begin", "report", "end"]
    assert contents(cart) == before
    assert state() == "applied"

    write(cart, {"cart.py": GOOD})
    assert smolforge.load().undo() == ("cart.py",)
    assert contents(cart) == before


def test_the_run_sees_unsaved_text_and_later_edits_are_kept(cart):
    write(cart, {"cart.py": GOOD, ".env": "A=1\n"})
    unsaved = SOURCE.replace("The sum", "The unsaved sum")
    later = "# typed meanwhile\n" + unsaved
    steps = [call("sh", command="cat cart.py .env"), lambda _: editor.change("cart.py", later) or FIX, "Done."]
    with editing(cart, steps) as editor:
        editor.open("cart.py", unsaved)
        editor.open(".env", "A=hunter2\n")
        start(editor)
        (change,) = accept(editor)["documentChanges"]
        assert "later edits to cart.py, which were not tested" in editor.told()
    assert "The unsaved sum" in json.dumps(editor.requests[1])
    assert "hunter2" not in json.dumps(editor.requests)
    assert edited(later, change["edits"]) == later.replace(BUG, FIXED)
    assert "unsaved" not in "".join(line for line in smolforge.load().diff.splitlines() if line[0] in "+-")
    assert (cart / "cart.py").read_text() == GOOD


@pytest.mark.parametrize("history", ["opened", "saved", "reloaded"])
def test_a_buffer_that_is_older_than_its_file_does_not_replace_it(cart, history):
    stale, pulled = SOURCE.replace("The sum", "The stale sum"), SOURCE.replace("The sum", "The pulled\n    sum")
    with editing(cart, [call("sh", command="cat cart.py"), FIX, "Done."]) as editor:
        if history != "saved":
            write(cart, {"cart.py": stale})
        editor.open("cart.py", stale if history == "opened" else SOURCE)
        if history != "opened":
            editor.change("cart.py", stale)
        actions(editor, "cart.py", 0)  # an answer means that the server has read all of that
        if history == "saved":
            write(cart, {"cart.py": stale})
            editor.notify("textDocument/didSave", {"textDocument": editor.name("cart.py")})
            actions(editor, "cart.py", 0)
        write(cart, {"cart.py": pulled})
        start(editor)
        (change,) = accept(editor)["documentChanges"]
        assert "not tested" not in editor.told()
    assert "The stale sum" not in json.dumps(editor.requests)
    assert edited(stale, change["edits"]) == pulled.replace(BUG, FIXED)


@pytest.mark.parametrize("line", ["total += 1\n", FIXED + "    # more\n"], ids=["failed", "passed"])
def test_a_run_that_went_on_after_the_offer_is_not_applied(cart, line):
    steps = [FIX, "Done.", call("edit", path="cart.py", old=FIXED, new=line), *["Done."] * 9]
    with editing(cart, steps) as editor:
        editor.open("cart.py")
        start(editor)
        question = editor.expect(QUESTION)
        assert (smolforge.load().revise("change it").verdict == "passed") == (FIXED in line)
        editor.reply(question, {"title": "Apply"})
        assert "has gone on" in editor.expect("workspace/applyEdit", "window/showMessage")["params"].get("message", "")
    assert state() == "ready"


def test_an_edit_of_the_same_line_is_not_overwritten(cart):
    with editing(cart, [FIX, "Done."]) as editor:
        editor.open("cart.py")
        start(editor)
        question = editor.expect(QUESTION)
        editor.change("cart.py", SOURCE.replace(BUG, "total += mine\n"))
        editor.reply(question, {"title": "Apply"})
        assert "clash with it in cart.py" in editor.told()
    assert "workspace/applyEdit" not in [each.get("method") for each in editor.heard]
    assert state() == "ready"


def test_a_change_that_fails_is_explained_and_not_offered(cart):
    wrong = call("edit", path="cart.py", old=BUG, new="total += 1\n")
    with editing(cart, [wrong, "Done."], "--max-turns", "2") as editor:
        editor.open("cart.py")
        start(editor)
        message = editor.told()
    assert f"Run {smolforge.load().run} is failed" in message
    assert QUESTION not in [each.get("method") for each in editor.heard]


def test_an_edit_that_the_editor_refuses_is_not_recorded(cart):
    with editing(cart, [FIX, "Done."], abilities={"workspace": {"applyEdit": True}}) as editor:
        editor.open("cart.py")
        start(editor)
        edit = accept(editor, applied=False, failureReason="read-only")
        assert "refused the edit: read-only" in editor.told()
    assert edited(SOURCE, edit["changes"][editor.name("cart.py")["uri"]]) == GOOD
    assert state() == "ready"


@pytest.mark.parametrize(("choice", "outcome"), [("Discard", "discarded"), (None, "ready")])
def test_the_change_can_be_turned_down(cart, choice, outcome):
    with editing(cart, [FIX, "Done."]) as editor:
        editor.open("cart.py")
        start(editor)
        assert "cart.py (modified)" in answer(editor, choice)
        assert smolforge.load().run in editor.told()
    assert state() == outcome


def test_a_change_of_mode_is_left_to_apply(cart):
    with editing(cart, [[FIX, call("sh", command="chmod +x cart.py")], "Done."]) as editor:
        editor.open("cart.py")
        start(editor)
        answer(editor, "Apply")
        assert f"smolforge apply {smolforge.load().run}" in editor.told()
    assert state() == "ready"


@pytest.mark.parametrize("way", ["bar", "action"])
def test_a_fix_can_be_stopped(cart, way):
    with stuck(cart) as editor:
        (stop,) = actions(editor, "cart.py", 0)
        if way == "bar":
            editor.notify("window/workDoneProgress/cancel", {"token": editor.token})
        else:
            execute(editor, stop)
        assert f"smolforge resume {smolforge.list_runs()[0].run}" in editor.told()
        assert descendants(editor.process.pid) == []
        assert actions(editor, "cart.py", 0) == []
    assert smolforge.load().stopped == "cancelled"


@pytest.mark.parametrize("way", ["exit", "hang-up", signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_server(cart, way):
    with stuck(cart) as editor:
        started = descendants(editor.process.pid)
        if way == "exit":
            editor.call("shutdown")
            editor.notify("exit")
        elif way == "hang-up":
            editor.process.stdin.close()
        else:
            editor.process.send_signal(way)
        assert (editor.process.wait(60) == 0) == (way == "exit")
    assert len(started) > 1
    assert all(map(is_gone, started))
    assert smolforge.load().stopped == "cancelled"


def test_what_stands_in_the_way_is_named(cart, tmp_path):
    write(cart, {".env": "A=1\n", "../outside.py": "x = 1\n"})
    with editing(cart, []) as editor:
        for path, cause in {".env": "cannot see .env", "new.py": "saved", "../outside.py": "folders"}.items():
            editor.open(path, "x\n")
            start(editor, path)
            assert cause in editor.told()
        write(cart, {"smolforge.toml": "modle = 1\n"})
        editor.open("cart.py")
        start(editor)
        assert "`modle` is not a setting" in editor.told()
        assert editor.requests == []
