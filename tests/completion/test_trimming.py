"""Where a suggestion ends, and how it is made to fit."""

import random

import pytest

from smolforge.completion.asking import inserted
from smolforge.completion.cursor import Cursor
from smolforge.completion.trimming import is_enough, trim

SWITCH = "switch x {\n\tcase 1:\n\t\ta()\n\t}"
CASES = {
    "one statement": ("a.py", "x = 1\ny = ▮\nz = 3", "2\nw = 4\n", "2"),
    "open brackets go on": ("a.py", "x = ▮\n", "f(\n    1,\n)\ny = 2\n", "f(\n    1,\n)"),
    "brackets in strings and comments": ("a.py", "x = ▮\n", "'(' # (\ny = 2\n", "'(' # ("),
    "a block": ("a.py", "▮\nend()", "if x:\n    a()\n    b()\nc()\n", "if x:\n    a()\n    b()"),
    "a block with its else": ("a.py", "▮\n", "if x:\n    a()\nelse:\n    b()\nc()\n", "if x:\n    a()\nelse:\n    b()"),
    "a head whose block exists": ("a.py", "if ▮\n    a()", "x:\n    b()\n", "x:"),
    "an empty body": ("a.py", "def f():\n    ▮\n\ng()", "a = 1\n    return a\n\ndef h():\n", "a = 1\n    return a"),
    "a body after its head": ("a.py", "def f():▮\n", "\n    a = 1\n    return a\nf()\n", "\n    a = 1\n    return a"),
    "a docstring": ("a.py", "def f():\n    ▮\n    a()", '"""One.\n\n    Two."""\n    b()\n', '"""One.\n\n    Two."""'),
    "a decorator": ("a.py", "▮\n", "@cache\ndef f():\n    pass\nf()\n", "@cache\ndef f():\n    pass"),
    "a decorator over what exists": ("a.py", "▮\ndef f():\n    pass", "@cache\ndef f():\n    pass\n", "@cache"),
    "a full stop in a comment": ("a.py", "# ▮\nx = 1", "The end.\ny = 2\n", "The end."),
    "braces": ("a.js", "f() {\n  ▮\n}", "if (x) {\n    a();\n  }\n}\ng();\n", "if (x) {\n    a();\n  }"),
    "the closer that follows": ("a.go", "func f() {\n\t▮\n}", "a()\n\tb()\n}\n", "a()\n\tb()"),
    "a lifetime": ("a.rs", "let x = ▮\n", "f::<'a>(g::<'b>(),\n);\nh();\n", "f::<'a>(g::<'b>(),\n);"),
    "the next line again": ("a.py", "a()\n▮\nb()", "b()\nc()\n", ""),
    "a line for ever": ("a.py", "def f():\n    ▮\n", "a()\n" + "    a()\n" * 9, "a()"),
    "a closer": ("a.py", "f(▮)", "a, g(b))\nc()", "a, g(b)"),
    "its own closer": ("a.py", "x = max('a', ▮)", "subtotal([])", "subtotal([])"),
    "its own closer and more": ("a.py", "x = max(1, ▮)", "f([(2, 2)]), 'x'", "f([(2, 2)]), 'x'"),
    "a closer that is missing": ("a.py", "f(g(▮)", "a))", "a)"),
    "past the closer": ("a.py", "f(▮)", "a) + 1", "a"),
    "part of what follows": ("a.js", "if (▮) {", "g(b))", "g(b)"),
    "a quote": ("a.py", 'f("ab▮")', 'cd")', "cd"),
    "words that follow": ("a.py", "x = ▮total", "1 + total", "1 + "),
    "not inside a word": ("a.py", "x = ▮s", "items", "items"),
    "the line again": ("a.py", "    return ▮", "    return total", "total"),
    "the margin again": ("a.py", "def f():\n    a()\n    ▮\n    c()", "    b()\n", "b()"),
    "from the left edge": ("a.py", "def f():\n    ▮\n    c()", "if x:\n    b()\n", "if x:\n        b()"),
    "a body from the left edge": ("a.py", "def f():\n    ▮\n", "    a = 1\n    return a", "a = 1\n    return a"),
    "spaces for tabs": ("a.go", "{\n\t▮\n}", "if x {\n        a()\n    }", "if x {\n\t\ta()\n\t}"),
    "tabs for spaces": ("a.py", "def f():\n    ▮\n", "if x:\n\t\ta()", "if x:\n        a()"),
    "a switch": ("a.go", "{\n\t▮\n}", SWITCH, SWITCH),
    "a select": ("a.go", "{\n\tsel▮\n}", "ect {\n\tdefault:\n\t\ta()\n\t}\n", "ect {\n\tdefault:\n\t\ta()\n\t}"),
    "a switch from the left edge": ("a.go", "{\n\t▮\n}", SWITCH.replace("\n\t", "\n"), SWITCH),
    "a switch whose cases exist": ("a.go", "{\n\t▮\n\tcase 2:\n\t}\n}", SWITCH, "switch x {"),
    "tabs below a comment": ("a.js", "/**\n * One.\n */\n▮", "f() {\n\ta();\n}", "f() {\n\ta();\n}"),
    "tabs above a comment": ("a.js", "\tb();\n}\n/**\n */\n▮", "f() {\n    a();\n}", "f() {\n\ta();\n}"),
    "a control character": ("a.py", "x = ▮", "'\x1b[2J'", ""),
    "a redacted secret": ("a.py", "x = ▮", "'[redacted]'", ""),
}


def at(path, text):
    return Cursor.at(path, *text.split("▮"))


@pytest.mark.parametrize(("path", "text", "written", "wanted"), CASES.values(), ids=CASES)
def test_a_suggestion_fits(path, text, written, wanted):
    assert trim(written, at(path, text)) == wanted


def test_a_cut_reply_loses_its_unfinished_line():
    assert trim("a = 1\n    b = (2 +", at("a.py", "def f():\n    ▮"), is_cut=True) == "a = 1"
    assert trim("f(a, b, lon", at("a.py", "x = ▮"), is_cut=True) == "f(a, b,"


def test_hanging_up_early_changes_no_suggestion():
    chance, stops = random.Random(1), 0
    pieces = ["a", "f(", ")", "if x:", "{", "}", "\n", "\n", "\n    ", "\n        ", '"', "# c", ", ", "é"]
    for _ in range(2000):
        before, after, written = ("".join(chance.choices(pieces, k=size)) for size in (6, 4, 20))
        cursor = Cursor.at(chance.choice(["a.py", "a.js"]), before, after)
        ends = (end + 1 for end, letter in enumerate(written) if letter == "\n")
        if end := next((end for end in ends if is_enough(written[:end], cursor)), 0):
            stops += 1
            assert trim(written[:end], cursor) == trim(written, cursor), (before, after, written)
    assert stops > 1000


@pytest.mark.parametrize(
    "reply",
    ["<insert>a\n b</insert> Done.", "Here:\n```py\na\n b\n```\nDone.", "a\n b", "<think>x</think>\n<insert>a\n b"],
)
def test_code_is_found_in_a_chat_reply(reply):
    assert inserted(reply) == "a\n b"
