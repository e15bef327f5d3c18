"""Fuzz targets for the text codec."""

import json
from dataclasses import dataclass

from fuzz.draws import CHARACTERS, stored

from smolforge.events import Reply, Slot
from smolforge.models.codec import Codec
from smolforge.models.fences import blocks
from smolforge.seams import Prompt, ToolSpec

TOOLS = tuple(ToolSpec(name, "", {"properties": {}}) for name in ("sh", "write", "read"))
CALL = '{"name": "read", "arguments": {"path": "a.py"}}'
LINES = [
    *(
        "",
        "```",
        "```",
        "````",
        "~~~",
        "  ```",
        "```python",
        "```sh",
        "```json",
        "```markdown",
        "```py a.py",
        "```diff",
    ),
    *("a.py", "**README.md**", "file: src/a.py", "def f():", "    return 1", '    """', "class A:", "print(f())"),
    *("- item", "1. item", CALL, '{"type": "function", "function": ' + CALL + "}"),
]
SLOTS = [
    Slot("text"),
    Slot("files"),
    Slot("file", "a.py", "def f():\n    ...\n"),
    Slot("file", "README.md"),
    Slot("function", "a.py", "    def f():\n        pass", 2, "def f():\n"),
    Slot("addition", "a.py", "x = 1\n"),
]


@dataclass
class Says:
    text: str
    cut: bool = False

    def complete(self, prompt, emit):
        return Reply(self.text, cut=self.cut)


def read(text, slot=None, *, native=False, cut=False):
    return Codec(Says(text, cut), native).complete(Prompt("", (), TOOLS, slot=slot), print)


def made(reply):
    return [(call.name, call.arguments) for call in reply.calls]


def codec(draw):
    """Any reply can be stored, and makes only calls that were offered. One that is cut or unclosed makes none."""
    makers = [lambda: draw.pick(LINES)] * 4 + [draw.text, lambda: draw.altered(CALL)]
    text = "\n".join(draw.some(lambda: draw.pick(makers)(), 16))
    slot, native = (draw.pick(SLOTS), False) if draw.one_in(2) else (None, draw.one_in(3))
    reply = read(text, slot, native=native)
    assert stored(reply) == reply and reply.text == text
    assert not read(text, slot, native=native, cut=True).calls
    if slot and slot.path:
        assert [json.loads(call.arguments)["path"] for call in reply.calls] in ([], [slot.path])
    elif not native and blocks(text) is None:
        assert not reply.calls
    if not slot:
        assert {call.name for call in reply.calls} <= {tool.name for tool in TOOLS}
    if not slot and "\r" not in text and "{" not in text:
        assert made(read(text.replace("\n", "\r\n"), native=native)) == made(reply)


def fences(draw):
    """Files come back whole from longer fences, and a reply that stops anywhere writes no part of one."""
    pieces = [piece for piece in CHARACTERS if piece not in ("\r", "\r\n", "`", "~")] + [f"\n{x}\n" for x in LINES]
    files = [{"path": draw.pick(["a.py", "b/c.md", "Makefile"]), "content": draw.text(pieces) + "\n"} for _ in "ab"]
    fence = draw.pick(["`````", "~~~~~"])
    text = "".join(f"{file['path']}\n{fence}{draw.pick(['', 'python'])}\n{file['content']}{fence}\n" for file in files)
    slot = draw.pick([None, Slot("files")])
    assert [json.loads(call.arguments) for call in read(text, slot).calls] == files
    written = [json.loads(call.arguments) for call in read(text[: draw.below(len(text))], slot).calls]
    assert written == files[: len(written)]
