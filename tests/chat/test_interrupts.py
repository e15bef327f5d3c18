"""A conversation goes on after Ctrl-C at an awkward moment."""

from contextlib import closing

from model_server import ModelServer, call

from smolforge.conversation import Conversation
from smolforge.runs import ignore
from smolforge.workshop import Workshop


def test_an_interrupt_while_the_sandbox_gets_its_dependencies_costs_no_later_call(cart, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    command = call("sh", command="python -c 'import pytest; print(6 * 7)'")
    with ModelServer([command, command, "Done."]) as server:
        options = {"model": "chat:m", "base_url": server.url, "no_check": True}
        with closing(Conversation(cart, options, ignore, None)) as conversation:
            launches = iter([Workshop._open_shell, interrupt, Workshop._open_shell])
            monkeypatch.setattr(Workshop, "_open_shell", lambda *given: next(launches)(*given))
            assert conversation.say("one").stopped == "cancelled"
            assert conversation.say("two").stopped == "done"
    assert server.requests[-1]["messages"][-1]["content"] == "42"
