"""The chat as someone at a terminal uses it."""

import json
import signal
import stat
import termios

import pytest
from model_server import CutStream, HttpError, Stream, call, chunk
from projects import BUG, FIX, FIXED, commit, git, said, solve, swap, write

import smolforge

CTRL_C, UP = "\x03", "\x1b[A"


def hanging(text):
    return Stream([chunk(role="assistant"), chunk(content=text)], "silence")


def test_a_change_is_judged_shown_applied_and_undone(chat, cart):
    commit(cart)
    console = chat([FIX, "It **ignored** the quantity.", "It is a sum."])
    console.say("fix the failing test", "PASSED")
    for shown in ("edit cart.py", "It ignored the quantity.", "cart.py  +1 -1", "2 passed"):
        assert console.text.count(shown) >= 1
    assert "chat:scripted · context 110 · cost unknown · 1 file pending" in console.text
    console.say("what is a subtotal?", "It is a sum.")
    assert console.text.count("PASSED") == 1
    console.say("/diff", "+        total += price * quantity")
    assert BUG in (cart / "cart.py").read_text()
    console.say("/apply", "Applied 1 file")
    assert FIXED in (cart / "cart.py").read_text()
    assert "pending" not in console.text.split("\n")[-2]
    console.say("/undo", "pending again")
    assert git(cart, "status", "--porcelain") == ""
    console.say("/undo", "Took back the last turn's change to cart.py")
    console.say("/diff", "No change is pending.")
    assert console.end() == 0
    assert f"smolforge --resume {smolforge.load('last', dir=cart).run}" in console.text
    assert termios.tcgetattr(console.fd)[3] & termios.ECHO


def test_a_change_that_has_not_passed_is_applied_only_when_confirmed(chat, cart):
    console = chat([FIX, "Done."], "--no-check", "fix it")
    console.ready("UNVERIFIED")
    for answer, then, code in (("", "Not applied.", BUG), ("y", "Applied 1 file", FIXED)):
        console.press("/apply\r")
        console.until(lambda: console.line == "Apply it anyway? [y/N]")
        console.press(answer + "\r")
        console.ready(then)
        assert code in (cart / "cart.py").read_text()


def test_paste_new_lines_completion_and_history(chat, cart, home):
    write(commit(cart), {"my notes.md": "", ".gitignore": "my-secret\n", "my-secret": ""})
    console = chat(["One.", "Two.", "Three."], "--no-check")
    console.ready()
    console.press("see @my")
    console.see("my notes.md")
    assert "my-secret" not in console.text
    assert not (home / "runs").exists()
    console.press("\t")
    console.see('> see @"my notes.md"')
    console.press(" @ttcart")
    console.see("tests/test_cart.py")
    console.press("\t")
    console.see("@tests/test_cart.py")
    console.press("\r")
    console.ready("One.")
    assert said(console.requests[0]).startswith('see @"my notes.md" @tests/test_cart.py')

    console.say("\x1b[200~first\r\n/exit\rthird\x1b[201~\nfourth\x1b\rfifth", "Two.")
    assert said(console.requests[1]).startswith("first\n/exit\nthird\nfourth\nfifth")
    console.press("/ch")
    console.see("List the checkpoints")
    console.press(CTRL_C)
    console.say("/usr/bin/x is missing", "Three.")
    assert said(console.requests[2]).startswith("/usr/bin/x is missing")
    assert console.end() == 0
    assert [stat.S_IMODE(file.stat().st_mode) for file in (home / "chat-history").iterdir()] == [0o600]

    again = chat([])
    again.ready()
    again.press(UP)
    again.see("> /usr/bin/x is missing")


def test_ctrl_c_stops_a_stream_or_a_command_and_keeps_the_conversation(chat, home):
    slow = call("sh", command="echo half > half.txt; sleep 600")
    steps = ["Noted.", hanging("Let me think"), slow, call("sh", command="echo al''ive"), "Still here."]
    console = chat(steps, "--no-check")
    console.say("the word is plum", "Noted.")
    console.press("ponder\r")
    console.see("Let me think")
    console.press(CTRL_C * 3)
    console.ready("Stopped.")
    console.press("wait\r")
    console.until(lambda: any(home.glob("runs/*/copy/half.txt")))
    console.press(CTRL_C)
    console.until(lambda: console.text.count("Stopped.") == 2)
    console.say("go on", "Still here.")
    assert "alive" in said(console.requests[-1])
    sent = json.dumps(console.requests[-1])
    assert all(text in sent for text in ("the word is plum", "Noted.", "ponder", "interrupted"))
    assert console.text.count("Let me think") == 1
    assert "Ctrl-C stops" not in console.text


def test_an_edit_between_turns_reaches_the_copy(chat, cart):
    console = chat(["Hello.", call("read", path="cart.py"), "Seen."], "--no-check")
    console.say("hi", "Hello.")
    swap(cart / "cart.py", "The sum", "The grand sum")
    console.say("look again", "Seen.")
    assert "The grand sum" in said(console.requests[-1])
    assert "Your edits reached the copy: cart.py" in console.text
    assert "UNVERIFIED" not in console.text


def test_questions_are_answered_by_number_or_left_open(chat):
    steps = [call("ask", question="Which unit?", options=["cents", "euros"]), call("ask", question="Round?"), "Fine."]
    console = chat([*steps, call("ask", question="Sure?")], "--no-check", "add prices")
    for question, answer in (("2. euros", "2"), ("? Round?", "")):
        console.see(question)
        console.until(lambda: console.line == "Your answer:")
        console.press(answer + "\r")
    console.ready("Fine.")
    assert said(console.requests[1]) == "euros"
    assert "There is no answer" in said(console.requests[2])
    console.press("more\r")
    console.see("? Sure?")
    console.until(lambda: console.line == "Your answer:")
    console.press(CTRL_C)
    console.ready("Stopped.")


def test_a_plan_is_drafted_changed_and_carried_out_and_can_be_rewound(chat):
    first, second = (call("plan", action="create", name="notes", steps=[title]) for title in ("Write b", "Write a"))
    work = [call("write", path="a.txt", content="a\n"), call("remember", id="style", text="Be brief."), "Written."]
    console = chat([first, "Drafted.", second, "Redrafted.", *work], "--no-check")
    console.say("/plan", "There is no plan yet.")
    console.press("/plan take notes\r")
    for shown, asked, answer in (("Write b", "later:", "c"), ("", "change?", "a, not b"), ("Write a", "later:", "g")):
        console.see(shown)
        console.until(lambda: console.line.endswith(asked))  # noqa: B023
        console.press(answer + "\r")
    console.ready("a.txt  +1 -0 (new)")
    assert "a, not b" in json.dumps(console.requests[2])
    assert "Remembered style: Be brief." in console.text
    console.say("/plan", "Plan notes: 1 of 1 done")
    console.say("/checkpoints", "1. Write a")
    console.say("/verify", "UNVERIFIED")
    console.say("/rewind 0", "Rewound 1 file to the start.")
    console.say("/diff", "No change is pending.")


def test_any_run_is_continued_with_a_recap(chat, cart):
    result, _ = solve(cart, [FIX, "I multiplied."], no_check=True)
    console = chat(["Because of quantities."], "-c")
    console.ready(f"Continuing {result.run}")
    assert "> fix the failing test\nI multiplied." in console.text
    console.say("why?", "Because of quantities.")
    assert "I multiplied." in json.dumps(console.requests[0])
    assert console.end("/exit\r") == 0
    assert f"is pending (unverified).\nTo take it: smolforge apply {result.run}" in console.text


def test_errors_are_shown_and_the_chat_goes_on(chat):
    steps = [HttpError(400, "no such model"), CutStream("```\nA false start\n"), "The **real** one.", "In short."]
    console = chat(steps, "--no-check")
    console.say("/undo", "Nothing has been said yet")
    console.say("/dif", "Did you mean /diff?")
    console.say("/rewind x", "Use it so: /rewind N")
    console.say("/model nonsense", "Error:")
    console.say("hello", "no such model")
    console.say("/resume", "The real one.")
    assert "The reply starts again." in console.text
    console.say("/compact", "replaced by a summary")
    console.say(f"/model chat:other {console.url}", "The model is now chat:other.")
    console.say("/help", "/rewind N")


def test_a_long_reply_scrolls_and_hostile_text_stays_text(chat):
    hostile = "\x1b]0;pwned\x07 \x1b[2J [red]x[/red] [a](http://a.invalid/%1b) &#27;[5m Vec<T>"
    code = "".join(f"value_{n} = {n}\n" for n in range(60))
    steps = [call("sh", command="printf '\\033]0;pwned\\007'"), f"{hostile}\n\n```python\n{code}{hostile}\n```\nEnd."]
    console = chat(steps, "--no-check", "go", columns=40, rows=12)
    console.ready("End.")
    assert "".join(f"  {line}\n" for line in code.splitlines()) in console.text
    assert console.text.count("value_0 ") == 1
    assert all(text in console.text for text in ("[red]x[/red]", "\\x1b[2J", "Vec<T>"))
    assert not any(code in console.raw for code in (b"\x1b]", b"\x1b[2J", b"\x1b[5m", b"\x07", b"\x1b[?1049h"))


@pytest.mark.parametrize("in_turn", [False, True])
def test_sigterm_ends_the_chat(chat, cart, in_turn):
    console = chat([hanging("Thinking") if in_turn else "Hello."], "--no-check", "hi")
    console.see("Thinking") if in_turn else console.ready("Hello.")
    console.process.send_signal(signal.SIGTERM)
    assert console.end("") == 130
    assert smolforge.load("last", dir=cart).stopped == ("cancelled" if in_turn else "done")
    assert termios.tcgetattr(console.fd)[3] & termios.ECHO


def test_a_terminal_that_is_closed_during_a_turn_leaves_a_run_to_resume(chat, cart):
    prelude = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"  # the tests may run under nohup
    console = chat([hanging("Thinking")], "--no-check", "hi", prelude=prelude)
    console.see("Thinking")
    console.hang_up()
    assert console.process.wait(60) == 130
    assert smolforge.load("last", dir=cart).stop_reason == "Interrupted."


def test_a_terminal_that_is_closed_with_no_signal_ends_the_chat(chat):
    console = chat([], prelude="import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    console.ready()
    console.hang_up()
    assert console.process.wait(60) == 0
