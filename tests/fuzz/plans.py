"""Fuzz targets for plans as text."""

from fuzz.draws import CHARACTERS, stored

from smolforge.events import Plan, PlanStep
from smolforge.planning.document import HELP, as_text, from_text, merged
from smolforge.planning.drafts import chained, listed_steps
from smolforge.planning.rules import PlanError, numbered, valid
from smolforge.text import decode

MARKS = ["[ ] ", "[x] ", "[]", "1. ", "2) ", "- ", "• ", "check: ", "after: 1", "goal: ", "**", "```", "\n    ", "`a`"]
PIECES = [*CHARACTERS, *MARKS, *(f"\n{mark}" for mark in MARKS)]
_IN_A_LINE = [piece for piece in PIECES if not {"\0", "\r", "\n"} & set(piece)]


def _settled(plan):
    return valid(numbered(plan, 0)[0])


def documents(draw):
    """A plan survives its editor. An edit is refused or gives a valid plan, and a change by one side is kept."""

    def line():
        return draw.text(_IN_A_LINE, 4)

    def step():
        status = draw.pick(["todo", "doing", "done"])
        return PlanStep("", line() + "a", tuple(draw.some(line, 2)), line(), status=status)

    base = valid(Plan("p", line(), chained(draw.some(step, 4))))
    text = HELP + as_text(base)
    assert from_text("p", decode(text.replace("\n", "\r\n").encode("utf-8-sig"))) == base
    try:
        mine, theirs = (_settled(from_text("p", draw.mangled(as_text(base), PIECES))) for _ in range(2))
    except PlanError as error:
        assert str(error).encode()
        return
    assert from_text("p", as_text(mine)) == mine == stored(mine)
    assert merged(base, mine, base) == (mine, []) and merged(base, base, theirs) == (theirs, [])
    both = merged(base, mine, theirs)[0]
    known = {step.id for step in base.steps}
    assert {step.title for step in mine.steps + theirs.steps if step.id not in known} <= {s.title for s in both.steps}
    assert {id for step in both.steps for id in step.after} <= {step.id for step in both.steps}


def lists(draw):
    """Whatever a model lists makes a valid plan."""
    text = draw.text([*PIECES, "\n## Step 3: ", "\n  - **Check:** `", "Assumption", "a" * 4000], 40)
    plan = valid(Plan("p", "", chained(listed_steps(text))))
    assert from_text("p", as_text(plan)) == plan
