"""Programs that keep running, as a model drives them."""

import random

from model_server import call
from projects import outputs_of, write

from smolforge.tools.programs.display import Display


def test_a_prompt_is_answered_and_the_exit_is_seen(cart):
    write(cart, {"greet.py": "import sys\nprint(sys.stdin.isatty())\nprint('Hello', input('Name? '))\nsys.exit(7)\n"})
    _, (started, sent, after) = outputs_of(
        cart,
        call("start", command="python3 greet.py", until="Name?", seconds=30),
        call("send", id=1, text="Zoë $(id) '<b><enter>", until="never", seconds=30),
        call("screen", id=1),
    )
    assert started == "[program 1 is running]\nTrue\nName?"
    assert "has exited with 7" in sent
    assert sent.endswith("Hello Zoë $(id) '<b>")
    assert "not running" in after


def test_a_server_answers_commands_until_it_is_stopped(cart):
    get = "python3 -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/cart.py').status)\""
    _, (_, _, answered, log, _, refused) = outputs_of(
        cart,
        call("start", command="python3 -m http.server -b 127.0.0.1 8123", until="Serving", seconds=30),
        call("sh", command="sleep 60"),
        call("sh", command=get),
        call("screen", id=1, until="GET"),
        call("stop", id=1),
        call("sh", command=get),
        command_timeout=4,
    )
    assert answered == "200"
    assert '"GET /cart.py HTTP/1.1" 200' in log
    assert "Connection refused" in refused


def test_ctrl_c_interrupts_and_a_flood_is_bounded(cart):
    _, (flood, stopped) = outputs_of(
        cart,
        call("start", command="yes", seconds=1),
        call("send", id=1, text="<ctrl-c>", until="never", seconds=30),
    )
    assert "[earlier output left out]" in flood
    assert len(flood) < 1000
    assert "has exited with 130" in stopped


def test_the_screen_is_what_a_terminal_would_show():
    display = Display()
    display.feed(b"junk\x1b[2J\x1b[H\x1b[31m10%\r100%\x1b[0m\x1b[6n", after_gap=False)
    assert (display.look(), display.replies) == ("100%", "\x1b[1;5R")
    display.feed(b"".join(b"\r\nline %d" % number for number in range(60)), after_gap=False)
    assert display.look().splitlines() == ["100%", *(f"line {number}" for number in range(60))]
    assert "line 0" not in display.look()


def test_no_output_breaks_the_screen_or_reaches_the_model_as_an_escape():
    chance, display = random.Random(5), Display()
    pieces = [
        b"\x1b",
        b"[",
        b"?",
        b"]",
        b";",
        b"9",
        b"99999",
        b"\xff",
        "界".encode(),
        *(b"%c" % c for c in b"mHJrn@L\r\n\a"),
    ]
    for _ in range(300):
        display.feed(b"".join(chance.choices(pieces, k=20)), after_gap=False)
        assert "\x1b" not in display.look()
