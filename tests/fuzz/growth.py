"""Looks for text that a parser reads in more than linear time, by repeating each part of a sample."""

import re
import time
from contextlib import suppress

from fuzz import replies, reports, streams

from smolforge import edit
from smolforge.diffs.parsing import parse
from smolforge.models.failures import classify
from smolforge.planning.document import from_text
from smolforge.planning.drafts import listed_steps
from smolforge.seams import SmolforgeError
from smolforge.text import tokens, unquoted, without_root

SIZE = 8000
_NOTICEABLE = 0.004  # seconds of CPU for SIZE characters
_TESTS = [("Test0", "failed"), ("Test0/a", "passed")]
_CODE = "def f():\n\tif a:  \n\t\treturn 1 # ... rest of it\n"
_REPLY = f"**a/b.md**\n```md x\n~~~ a\n```\ndef f():\n```\n```\n~~~json\n{replies.CALL}\n~~~\n"
_PLAN = "goal: a\n[x] 1. **b** c\n  - [ ] d\n  check: `e`\n  after: 1, 2\n2. f\n"
_PATCH = 'diff --git "a/a" "b/a"\nindex 1..2 100644\n@@ -1,2 +1 @@ a\n-a\n+b\n'
SAMPLES = [
    *((name, read, reports.written(name, _TESTS)) for name, read in reports.READERS.items()),
    *((name, reports.READERS[name], text) for name, text in reports.BUILDS),
    ("message", reports.ROOT.message, reports.MESSAGE),
    ("codec", replies.read, _REPLY),
    *((f"slot {slot.shape}", lambda text, slot=slot: replies.read(text, slot), _REPLY) for slot in replies.SLOTS[1:]),
    ("edit file", lambda text: edit.replace(text.encode(), "if a:\n    return 1", "b", line=2), _CODE),
    ("edit old", lambda text: edit.replace(text.encode(), " " + text[: len(text) // 2], text), _CODE),
    ("rewrite", lambda text: edit.rewrite(text.encode(), "é" + text[::-1]), _CODE),
    ("text", lambda text: (tokens(text), unquoted(text), without_root(text, "/p")), "┆ /p/a 1\n"),
    *(("error", lambda text: classify(200, {}, text, host="", key_variable=""), body) for body in streams.ERRORS),
    ("plan", lambda text: from_text("p", text), _PLAN),
    ("list", listed_steps, _PLAN),
    ("patch", lambda text: parse(text.encode()), _PATCH),
    *(
        (kind, lambda text, kind=kind: streams.ask(kind, text.split("\n")), "\n".join(events))
        for kind in streams.SERVERS
        for events in [streams.rendered(kind, streams.Answer("a", [streams.call("sh")]))]
    ),
]


def _seconds(read, text):
    started = time.process_time()
    with suppress(SmolforgeError, ValueError):  # the other targets judge what is raised
        read(text)
    return time.process_time() - started


def slow_input(chance):
    """One try: a description of an input that takes over ten times as long at four times the size, or None."""
    name, read, sample = chance.choice(SAMPLES)
    parts = re.findall(chance.choice([r"\w+|\W", r"\w+|\W", r".*\n|.+"]), sample)
    start = chance.randrange(len(parts))
    end = start + chance.choice([1, 1, 2, 3, 4, 6, 9])
    resume = chance.choice([end, end, end + chance.randrange(9), len(parts)])
    head, unit, tail = "".join(parts[:start]), "".join(parts[start:end]), "".join(parts[resume:])
    unit = re.sub(r"\w+", r"\g<0>§", unit, count=1 + chance.randrange(5)) if chance.random() < 0.3 else unit
    tail = chance.choice(["", "", "`", "x", "\n"]) + tail

    def seconds(size):
        return _seconds(read, head + "".join(unit.replace("§", str(n)) for n in range(size // len(unit))) + tail)

    if (small := seconds(SIZE)) > _NOTICEABLE and all(seconds(4 * SIZE) > 10 * small for _ in range(2)):
        return f"{name}: {head[-40:]!r} + {unit!r} * n + {tail[:40]!r}"
    return None
