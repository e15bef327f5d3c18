"""A conversation: many turns on one run."""

from contextlib import closing, contextmanager
from itertools import pairwise

import pytest
from model_server import Answer, HttpError, ModelServer, call
from projects import BUG, CART, FIX, FIXED, said, swap, write

import smolforge
from smolforge.conversation import Conversation
from smolforge.events import BaselineChecked, ModelOpened, ToolStarted, Verified, every


@contextmanager
def talk(root, steps, show=lambda event: None, run=None, **options):
    with ModelServer(steps) as server:
        options |= {"model": "chat:scripted", "base_url": server.url}
        with closing(Conversation(root, options, show, None, run)) as conversation:
            yield conversation, server.requests


def note(name, text="x\n"):
    return [call("write", path=name, content=text), f"Wrote {name}"]


def test_a_question_runs_no_check_and_a_change_is_judged_once(cart):
    with talk(cart, ["It sums.", FIX, "Fixed it.", "You are welcome."]) as (chat, requests):
        assert chat.say("what does it do?").summary == "It sums."
        assert not every(chat.events, BaselineChecked) + every(chat.events, Verified)
        fixed = chat.say("fix it")
        thanked = chat.say("thanks")
        assert (fixed.verdict, thanked.verdict, thanked.checks) == ("passed", "passed", fixed.checks)
        assert (len(every(chat.events, ModelOpened)), chat.status().pending, chat.status().tokens) == (1, 1, 110)
    for earlier, later in pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]
    assert smolforge.load("last", dir=cart).apply() == ("cart.py",)


def test_a_false_claim_is_caught_in_a_chat_too(cart):
    wrong = call("edit", path="cart.py", old=BUG, new="total += price + 0\n")
    with talk(cart, [wrong, "All tests pass.", "They really do."]) as (chat, requests):
        result = chat.say("fix it")
    assert (result.verdict, result.stopped, "350 == 800" in said(requests[-1])) == ("failed", "stuck", True)


def test_each_message_has_a_budget_of_its_own_and_the_sandbox_stays(cart):
    steps = [call("sh", command="echo kept > /tmp/mark"), "One.", call("sh", command="cat /tmp/mark"), "Two."]
    with talk(cart, steps, max_turns=2) as (chat, requests):
        assert [chat.say(text).stopped for text in ("one", "two")] == ["done", "done"]
    assert said(requests[-1]) == "kept"


def test_an_interrupt_and_an_outage_keep_the_conversation(cart):
    def interrupt(event):
        if isinstance(event, ToolStarted):
            raise KeyboardInterrupt

    with talk(cart, [call("sh", command="true"), HttpError(401), "Here."], interrupt) as (chat, requests):
        assert [chat.say(text).stopped for text in ("first", "second", "third")] == ["cancelled", "provider", "done"]
    sent = str(requests[-1]["messages"])
    assert all(text in sent for text in ("first", "was interrupted", "second", "third"))


def test_undo_takes_back_the_apply_and_then_turn_after_turn(cart):
    with talk(cart, [*note("a.md"), *note("b.md"), "Hello."], no_check=True) as (chat, requests):
        chat.say("a")
        chat.say("b")
        chat.apply()
        assert (chat.diff(), (cart / "b.md").exists()) == ("", True)
        assert chat.undo() == (True, ("a.md", "b.md"))
        assert (chat.status().pending, (cart / "b.md").exists()) == (2, False)
        assert [chat.undo(), chat.undo()] == [(False, ("b.md",)), (False, ("a.md",))]
        with pytest.raises(smolforge.UsageError, match="nothing to undo"):
            chat.undo()
        chat.say("hello")
    assert "took the work back" in str(requests[-1]["messages"])


def test_the_users_edits_reach_the_copy_and_are_no_part_of_the_change(cart):
    steps = [*note("a.md"), call("read", path="cart.py"), "Seen.", *note("b.md")]
    with talk(cart, steps, no_check=True) as (chat, requests):
        chat.say("a")
        swap(cart / "cart.py", BUG, FIXED)
        assert [file.path for file in chat.say("look").files] == ["a.md"]
        assert FIXED in said(requests[-1])
        chat.apply()
        write(cart, {"a.md": "mine\n"})
        result = chat.say("b")
        assert (result.request, chat.apply()) == ("b", ("b.md",))
    assert ((cart / "a.md").read_text(), FIXED in (cart / "cart.py").read_text()) == ("mine\n", True)


def test_compacting_keeps_the_notes_and_a_later_process_goes_on(cart):
    with talk(cart, [Answer("A long answer. " * 200, usage=(900, 900)), "We spoke of carts."]) as (chat, _):
        chat.say("tell me about carts")
        assert (chat.compact(), chat.compact(), chat.status().tokens < 1800) == (True, False, True)
    with talk(cart, ["Yes."], run=chat.run) as (again, requests):
        again.say("remember?")
    sent = str(requests[0]["messages"])
    assert ("We spoke of carts." in sent, "A long answer" in sent) == (True, False)


def test_another_model_takes_over_the_conversation(cart):
    with talk(cart, ["One."]) as (chat, _), ModelServer(["Two."]) as other:
        chat.say("first")
        with pytest.raises(smolforge.UsageError):
            chat.use_model("nonsense:x")
        chat.use_model("chat:other", other.url)
        assert (chat.say("second").model, chat.status().usage.requests) == ("chat:other", 2)
    assert "One." in str(other.requests[0]["messages"])


def test_a_chat_in_an_empty_folder_makes_nothing_unasked_and_finds_the_checks_later(tmp_path):
    files = {"go.mod": "module m\n\ngo 1.19\n", "m.go": "package m\n\nfunc F() int { return undefined }\n"}
    steps = ["Hello.", [call("write", path=path, content=text) for path, text in files.items()], "Done.", "Done."]
    with talk(tmp_path / "new", steps) as (chat, _):
        assert chat.say("hello").files == ()
        result = chat.say("write it")
    assert (result.verdict, result.checks_chosen_by, result.checks[0].command[:7]) == ("failed", "model", "go test")


def test_chatter_is_no_part_of_a_small_models_request(cart):
    steps = [f"```python\n{CART['cart.py'].replace(BUG, FIXED)}```", "Welcome."]
    with talk(cart, steps, strategy="guided") as (chat, _):
        chat.say("fix the failing test")
        result = chat.say("thanks")
    assert (result.verdict, result.request, result.summary) == ("passed", "fix the failing test", "Welcome.")
