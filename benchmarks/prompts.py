"""Compares ways of asking the built-in model: a repair with and without a diagnosis, a plan with and without a grammar.

The faults are planted in the reference solutions of even-numbered HumanEval problems, which are the ones for tuning.
With the argument `plans`, it skips the repairs.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from smolforge import config, syntax
from smolforge.evals import humaneval
from smolforge.events import Slot
from smolforge.models import open_model, slots
from smolforge.models.codec import Codec
from smolforge.prompts import prompt
from smolforge.sandboxes import open_backend
from smolforge.seams import Model, Prompt, Sandbox, SandboxSpec, UserMessage
from smolforge.strategies.guided.plan import parse_plan, plan_grammar
from smolforge.strategies.guided.suspects import function_slot
from smolforge.verifier.mutants import mutations

FAULTS, SAMPLES, LONGEST = 8, 4, 600
DIAGNOSE = "Say in one sentence what is wrong in the code."
PROGRAMS = (
    "a Python library that converts Roman numerals",
    "a Python library that checks and formats phone numbers",
    "a Python library for the mean and median of grades",
    "a Python library that keeps a shopping list",
    'Write a Python package with `to_rgb(text)` and `to_hex(rgb)`. The first takes "#fa0" or "#ffaa00" in either case '
    "and returns three integers. The second gives the long lower-case form. Anything else raises ValueError.",
    "I want a Python package that exports `merge(ranges)` and `gaps(ranges, start, end)`. Ranges are pairs of integers "
    "and may overlap or touch. Both return sorted lists of pairs, and neither changes its argument.",
    "Make a Python module for ISBNs. `is_valid(text)` takes ten or thirteen digits with optional dashes, where a last "
    "X counts as ten. `upgrade(text)` turns the short form into the long one, and raises `BadIsbn` if it is not valid.",
    'A small Python package with `encode(text)` and `decode(text)` for run-length coding, so that "aaab" becomes '
    '"3ab". A count of one is left out. Digits in the input raise ValueError, and the empty string stays empty.',
)


def ignore(event: object) -> None:
    pass


def passes(sandbox: Sandbox, code: str, tests: str) -> bool:
    sandbox.write("solution.py", code.encode())
    sandbox.write("check.py", tests.encode())
    return sandbox.run("python3 -B check.py", 3).exit == 0


def faults(sandbox: Sandbox) -> Iterator[tuple[Slot, str, str, str]]:
    """A faulty function's slot and file, an assert that it fails, and the hidden tests."""
    for task in humaneval.load().tasks[::2]:
        right = syntax.parse("solution.py", task.solution["solution.py"].decode())
        if not right or len(right.functions) > 1 or len(right.text) > LONGEST or "test_solution.py" not in task.project:
            continue
        lines = task.project["test_solution.py"].decode().splitlines()
        asserts = [line.strip() for line in lines if line.startswith("    assert")]
        found = mutations([(right, set(range(len(right.lines) + 1)))], seed=task.name)
        # The mutant that spoils a whole result is like no fault that people make.
        for code in (mutation.text() for mutation in found if "lambda v" not in mutation.text()):
            if failing := next((line for line in asserts if not passes(sandbox, code, f"{lines[0]}\n{line}")), None):
                source = syntax.parse("solution.py", code)
                assert source
                hidden = f"{task.hidden['test_hidden.py'].decode()}\ntest_hidden()\n"
                yield function_slot(source, source.functions[0]), code, failing, hidden
                break


def repairs(model: Codec, sandbox: Sandbox) -> None:
    totals = {"direct": Counter[str](), "diagnosed": Counter[str]()}
    for slot, code, failing, hidden in islice(faults(sandbox), FAULTS):
        shown = prompt(
            "guided_failure", request="Fix the failing test.", path=slot.path, code=slot.old, failure=failing
        )
        model.complete(Prompt("", (UserMessage(shown),), max_output=1), ignore)  # both then find it in the cache
        for way, total in totals.items():
            began, brief = time.monotonic(), shown
            if way == "diagnosed":
                question = UserMessage(f"{shown}\n\n{DIAGNOSE}")
                cause = Slot("text", prefill="The cause is that", max_lines=1)
                brief += (
                    "\n\n"
                    + model.complete(Prompt("", (question,), (), 80, None, temperature=0.2, slot=cause), ignore).text
                )
            brief += f"\n\n{prompt('guided_repair', what='the corrected function')}"
            request = Prompt("", (UserMessage(brief),), max_output=112, temperature=0.8, slot=slot)
            replies = model.sample(request, SAMPLES, ignore)
            total["seconds"] += round(time.monotonic() - began)
            written = [json.loads(reply.calls[0].arguments)["new"] for reply in replies if reply.calls]
            right = sum(passes(sandbox, code.replace(slot.old, new), hidden) for new in written)
            total.update(samples=SAMPLES, right=right, unchanged=written.count(slot.old), faults_fixed=right > 0)
            print(way, dict(total), flush=True)


def plans(model: Model) -> None:
    totals = {"free": Counter[str](), "grammar": Counter[str]()}
    for program in PROGRAMS:
        brief = UserMessage(prompt("guided_plan_python", request=program))
        slot = Slot("text", prefill="- app/", max_lines=3)
        request = slots.question(Prompt("", (brief,), max_output=120, temperature=0), slot)
        for way, total in totals.items():
            text = model.complete(replace(request, grammar=plan_grammar("app") * (way == "grammar")), ignore).text
            total.update(plans=1, usable=int(any(item.python_header for item in parse_plan(text))))
            print(way, dict(total), flush=True)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_backend("auto")(SandboxSpec(Path(folder), Path(folder)))) as sandbox,
        closing(open_model(None, base_url=None, window=None, home=config.home(), emit=ignore)) as model,
    ):
        if "plans" not in sys.argv:
            repairs(Codec(model, native=False), sandbox)
        plans(model)


if __name__ == "__main__":
    main()
