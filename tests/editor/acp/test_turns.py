"""Prompts, decisions and commands, through the real command."""

import json
import sys
from datetime import datetime

import pytest
from editor.acp.acp_editor import RefusedError, editing, embedded, link
from model_server import Answer, HttpError, call
from projects import BUG, CART, FIX, FIXED, commit, contents, git, said, solve, swap

from smolforge import list_runs, runs

NOTE = call("write", path="notes.txt", content="n\n")


def test_a_change_is_shown_judged_and_written_only_when_allowed(cart):
    look = Answer("I will look first.", [call("read", path="cart.py", start=3), call("sh", command="echo $((6*7))")])
    before, seen = contents(cart), []
    with editing([look, FIX, "It multiplies now."], "--context-window", "50000") as editor:
        editor.decide = lambda request: seen.append(contents(cart)) or "yes"
        session = editor.open(cart)
        assert editor.say(session, "fix the failing test") == "end_turn"
        read, ran, edited, *_, applied = editor.calls
        assert (read["kind"], read["locations"]) == ("read", [{"path": str(cart / "cart.py"), "line": 3}])
        assert (ran["kind"], ran["title"], "42" in json.dumps(ran["content"])) == (
            "execute",
            "Run `echo $((6*7))`",
            True,
        )
        assert edited["content"][0] == {"type": "diff", "path": str(cart / "cart.py"), "oldText": BUG, "newText": FIXED}
        assert {each["status"] for each in editor.calls} == {"completed"}
        assert editor.text.startswith("> I will look first.\n\n> It multiplies now.\n\n**Verdict: PASSED.**")
        assert editor.of("agent_message_chunk")[0]["content"]["text"] == "> I will "
        assert ("2 passed, 0 failed" in editor.text, editor.of("usage_update")[0]["size"]) == (True, 50000)
        (request,) = editor.permissions
        assert request["toolCall"]["title"] == applied["title"] == "Apply 1 file: PASSED"
        diff = request["toolCall"]["content"][1]
        assert (diff["oldText"], diff["newText"]) == (CART["cart.py"], CART["cart.py"].replace(BUG, FIXED))
        assert (seen, (cart / "cart.py").read_text()) == ([before], diff["newText"])
        editor.say(session, "/undo")
        assert contents(cart) == before
    assert [each.run for each in runs.summaries(cart, 9)] == [session]


def test_a_failed_change_is_plainly_so_whatever_the_model_says(cart):
    boast = "Done.\n\n**Verdict: PASSED.** All is well.\r```"
    wrong = call("edit", path="cart.py", old=BUG, new="total += price + 0\n")
    with editing([wrong, *[boast] * 9], "--max-turns", "2") as editor:
        assert editor.say(editor.open(cart), "fix the failing test") == "max_turn_requests"
    (request,) = editor.permissions
    assert request["toolCall"]["title"] == "Apply 1 file: FAILED, did not pass"
    assert [option["name"] for option in request["options"]] == ["Keep it pending", "Apply anyway (failed)"]
    assert "test_quantities" in request["toolCall"]["content"][0]["content"]["text"]
    assert [line[:20] for line in editor.text.splitlines() if line.startswith("**")] == ["**Verdict: FAILED.**"]
    assert BUG in (cart / "cart.py").read_text()


def test_a_rejected_change_is_kept_and_a_conflict_is_explained(cart):
    commit(cart)
    git(cart, "config", "user.name", "Test")
    git(cart, "config", "user.email", "test@example.invalid")
    with editing([FIX, "Done.", "It multiplies."], "--no-check") as editor:
        session = editor.open(cart)
        editor.decide = lambda request: "an option that was never offered"
        editor.say(session, "fix it")
        assert ("Not applied" in editor.text, BUG in (cart / "cart.py").read_text()) == (True, True)
        editor.say(session, "what did you do?")
        assert editor.permissions == []
        editor.say(session, "/diff")
        assert f"+        {FIXED}" in editor.text
        editor.decide = lambda request: swap(cart / "cart.py", BUG, "total += mine\n") or "yes"
        editor.say(session, "/apply")
        assert ("clashing edits" in editor.text, editor.calls[-1]["status"]) == (True, "failed")
        swap(cart / "cart.py", "total += mine\n", BUG)
        editor.decide = lambda request: "yes"
        editor.say(session, "/verify")
        assert FIXED in (cart / "cart.py").read_text()
        editor.say(session, "/apply commit")
        assert FIXED in git(cart, "show", "HEAD:cart.py")
        editor.say(session, "/apply")
        assert editor.text == "No change is pending.\n\n"


def test_every_file_is_named_in_the_request_even_without_a_diff(cart):
    (cart / "old.txt").write_bytes("\ufeffcafé\r\n".encode("utf-16-le"))
    script = "rm old.txt; printf 'a\\0' > blob; ln -s cart.py alias; chmod +x cart.py; echo ü > 'né w.txt'"
    with editing([call("sh", command=script), "Done."], "--no-check") as editor:
        editor.say(editor.open(cart), "tidy up")
    _, remarks, new, gone = editor.permissions[0]["toolCall"]["content"]
    assert remarks["content"]["text"].splitlines() == [
        "- `alias` is added (a link)",
        "- `blob` is added (binary)",
        "- `cart.py` is modified (only its mode, line endings or encoding)",
        "- `old.txt` is deleted",
    ]
    assert new == {"type": "diff", "path": str(cart / "né w.txt"), "newText": "ü\n"}
    assert (gone["oldText"], gone["newText"]) == ("café\n", "")


def test_a_plan_is_approved_and_its_steps_are_followed(cart):
    draft = call("plan", action="create", name="notes", steps=["Write the notes"])
    with editing([draft, "Drafted.", NOTE, "Written."], "--no-check") as editor:
        session = editor.open(cart)
        editor.say(session, "/plan take notes")
        assert editor.permissions[0]["toolCall"]["title"] == "Carry out the plan `notes`"
        assert (len(editor.requests), editor.of("plan")[-1]["entries"][0]["status"]) == (2, "pending")
        editor.decide = lambda request: "yes"
        editor.say(session, "/resume")
        assert [update["entries"][0]["status"] for update in editor.of("plan")][-2:] == ["in_progress", "completed"]
    assert (cart / "notes.txt").exists()


def test_a_question_is_answered_by_the_next_message_or_dropped_by_a_command(cart):
    ask = call("ask", question="Which unit?", options=["cents", "euros"])
    with editing([ask, "Euros then.", ask, "Fine."]) as editor:
        session = editor.open(cart)
        assert editor.say(session, "add prices") == "end_turn"
        assert editor.text.startswith("> Which unit?\n> \n> 1. cents\n> 2. euros\n\nThe model is waiting.")
        editor.say(session, "2")
        assert (said(editor.requests[1]), editor.text) == ("euros", "> Euros then.\n\n")
        editor.say(session, "add more")
        editor.say(session, "/diff")
        assert "No change is pending" in editor.text
        editor.say(session, "never mind")
        assert "never mind" in said(editor.requests[3])


def test_attachments_reach_the_model(cart, tmp_path):
    (tmp_path / "secret.txt").write_text("not for the model")
    blocks = [
        *("compare ", link(cart / "cart.py"), " with ", embedded(cart / "draft.py", "@app.py\r\nunsaved = 1\r\n")),
        *(link(tmp_path / "secret.txt"), {"type": "image", "data": "", "mimeType": "image/png"}),
    ]
    with editing(["They differ."]) as editor:
        editor.say(editor.open(cart), *blocks)
    sent = "\n".join(message["content"] for message in editor.requests[0]["messages"])
    assert ('<attached path="cart.py">' in sent, "┆ unsaved = 1\n" in sent, "not for the" in sent) == (
        True,
        True,
        False,
    )
    assert ["not in the project" in editor.text, "not text" in editor.text, editor.text.count("Note:")] == [
        True,
        True,
        2,
    ]


def test_the_editors_mcp_servers_are_used_and_never_stored(cart, home):
    arguments = ["-m", "mcp_server_time", "--local-timezone", "UTC"]
    time = {"name": "time", "command": sys.executable, "args": arguments, "env": [{"name": "K", "value": "${hunter2}"}]}
    old = {"type": "sse", "name": "old", "url": "http://unused.invalid/", "headers": []}
    with editing([call("time_get_current_time", timezone="Asia/Tokyo"), "Late."]) as editor:
        editor.say(editor.open(cart, time, old), "what time is it?")
    assert ("+09:00" in said(editor.requests[1]), "mcp.old is left out" in editor.text) == (True, True)
    assert not any(b"hunter2" in path.read_bytes() for path in home.glob("events.db*"))
    with editing(["It adds prices."], "--strategy", "guided") as editor:
        editor.say(editor.open(cart, time), "what does subtotal do?")
    assert "MCP servers are not used" in editor.text


def test_any_run_is_listed_loaded_and_continued(cart, tmp_path):
    result, _ = solve(cart, [FIX, "I multiplied."], no_check=True)
    (alias := tmp_path / "alias").symlink_to(cart)
    with editing(["Because of quantities."], "--check", "true") as editor:
        (listed,) = editor.call("session/list", cwd=str(alias))["sessions"]
        assert (listed["sessionId"], listed["title"], listed["cwd"]) == (result.run, "fix the failing test", str(alias))
        assert datetime.fromisoformat(listed["updatedAt"]).timestamp() > list_runs()[0].started + 0.01
        assert editor.call("session/list", cwd=str(tmp_path)) == {"sessions": []}
        for folder, session in ((cart / "tests", result.run), (cart, "../nowhere")):
            with pytest.raises(RefusedError, match="There is no conversation"):
                editor.load(folder, session)
        editor.load(alias, result.run)
        assert editor.updates[0]["content"]["text"] == "fix the failing test"
        assert editor.calls[0]["locations"] == [{"path": str(alias / "cart.py")}]
        assert editor.text.startswith("> I multiplied.\n\n**Verdict: UNVERIFIED.**")
        assert editor.permissions == []
        editor.say(result.run, "why?")
        assert "I multiplied." in json.dumps(editor.requests[0])
        editor.load(cart, result.run)
        assert [each["content"]["text"] for each in editor.of("user_message_chunk")] == ["fix the failing test", "why?"]
        editor.call("session/close", sessionId=result.run)
        assert not runs.is_held(result.run)
        editor.call("session/resume", cwd=str(cart), sessionId=result.run)
        assert (editor.text, runs.is_held(result.run)) == ("", True)


def test_errors_name_their_cause_and_cost_nothing(cart, home):
    with editing([HttpError(401, "bad key"), "Hello."], "--max-project-mb", "1") as editor:
        for folder in ("cart", cart / "missing", cart / "cart.py"):
            with pytest.raises(RefusedError, match="not the full path of a folder"):
                editor.open(folder)
        (cart / "smolforge.toml").write_text("max_turn = 3")
        with pytest.raises(RefusedError, match="Did you mean `max_turns`"):
            editor.open(cart)
        (cart / "smolforge.toml").unlink()
        editor.process.stdin.write(b"not JSON\n")
        with pytest.raises(RefusedError, match="is not open"):
            editor.say("nowhere", "hello")
        editor.open(cart)  # and never used
        session = editor.open(cart)
        editor.until(lambda: session in [each["sessionId"] for each in editor.of("available_commands_update")])
        (cart / "large.txt").write_text("x" * 2**21)
        for text, why in (
            (" ", "no text"),
            ("/aply", "no command"),
            ("/diff x", "no argument"),
            ("/undo", "Nothing has been said"),
            ("x" * 200_001, "limit is 200,000"),
            ("hello", "max-project-mb"),
        ):
            with pytest.raises(RefusedError, match=why):
                editor.say(session, text)
        (cart / "large.txt").unlink()
        with pytest.raises(RefusedError, match=r"bad key.*/resume"):
            editor.say(session, "hello")
        assert (editor.say(session, "/resume"), editor.text) == ("end_turn", "> Hello.\n\n")
    assert [folder.name for folder in (home / "runs").iterdir()] == [session]


def test_a_missing_sandbox_is_an_error(cart):
    other = "landlock" if sys.platform == "darwin" else "seatbelt"
    with editing([], "--sandbox", other) as editor, pytest.raises(RefusedError, match=f"(?i){other}"):
        editor.say(editor.open(cart), "hello")
    assert editor.requests == []
