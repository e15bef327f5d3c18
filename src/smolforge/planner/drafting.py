"""Has the model draft a plan, and proposes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smolforge.events import (
    Continued,
    Event,
    Notice,
    Plan,
    PlanAsked,
    PlanChanged,
    PlanProposed,
    PlanStep,
    Slot,
    Stage,
    StageStarted,
    Told,
    ToolFinished,
    base_of,
    last,
    since,
    tree_of,
)
from smolforge.planning.document import as_text
from smolforge.planning.drafts import SAVED, asked_for, chained, draft_key, drafting, goal_for, listed_steps, name_for
from smolforge.prompts import prompt
from smolforge.referee import Referee
from smolforge.store.plans import Plans
from smolforge.strategies import Finish, Step, View
from smolforge.strategies.free import work
from smolforge.strategies.guided.suspects import outline

TRIES = 3
SMALL_STEPS = 5  # the most that a small model is asked for

# Guided work writes code in every step, and is checked without being told to.
_NO_CHANGE = re.compile(r"(run|test|read|open|review|verify|understand|identify|locate|analy[sz]e|save|commit)\b", re.I)


@dataclass(frozen=True)
class Drafter:
    referee: Referee
    plans: Plans

    def next(self) -> Step | None:
        self.restore()
        view = self.referee.told
        proposed = last(drafting(view.events), PlanProposed)
        earlier = self._stored(proposed.plan.name) if proposed else None
        if view.stage and (plan := self._outcome(view, earlier)):
            self.referee.log.emit(PlanChanged(plan))
            self.referee.log.emit(PlanProposed(plan))
            return None
        tries = len(view.stages("draft", since(view.events, PlanAsked, Continued)))
        if tries >= TRIES:
            return Finish("stuck", f"The model gave no plan in {TRIES} replies. Write one with `smolforge plan new`.")
        return _free(view, earlier) if view.settings.strategy == "free" else _guided(view, earlier, tries)

    def restore(self) -> None:
        """Nothing changes before the user approves."""
        events, workspace = self.referee.log.events, self.referee.workshop.workspace
        recent = since(events, PlanAsked)
        first = next((n for n, event in enumerate(recent) if isinstance(event, StageStarted)), len(recent))
        before = events[: len(events) - len(recent) + first]
        tree = tree_of(before)
        if base_of(before) != base_of(events):  # the user's own edits have come in since
            tree, _ = workspace.merge(base_of(before), tree, base_of(events))
        if tree != tree_of(events):
            self.referee.restore(tree)
            self.referee.log.emit(Told(prompt("plan_restored")))

    def _outcome(self, view: View, earlier: Plan | None) -> Plan | None:
        """What the latest stage made: with the tool, or else in words."""
        if (saved := self._stored(_saved(view.round))) and saved.steps:
            return saved
        steps = listed_steps(view.answer("draft"))
        if view.settings.strategy != "free":
            steps = [step for step in steps if not _NO_CHANGE.match(step.title)] or steps
        # A model that knows the tool may only be explaining itself, and a list would lose its checks.
        if steps and not (earlier and _saved(drafting(view.events)) and len(view.stages("draft")) == 1):
            words = asked_for(view.events)
            plan = Plan(name_for(words), earlier.goal if earlier else goal_for(words), _inheriting(steps, earlier))
            return self.plans.draft(draft_key(view.events), plan)
        if earlier and earlier.steps and not steps and (view.settings.strategy == "free" or _is_last_try(view)):
            self.referee.log.emit(Notice("The model left the plan as it was."))
            return earlier
        return None

    def _stored(self, name: str) -> Plan | None:
        kept = self.plans.find(name) if name else None
        return kept.plan if kept else None


def _free(view: View, earlier: Plan | None) -> Stage:
    has_tool = "plan" in (*view.equipment.tools, *view.equipment.more)
    how = prompt("plan_by_tool" if has_tool else "plan_by_list")
    if view.stage:
        task = prompt("plan_again", how=how)
    elif earlier:
        task = prompt("plan_redraft", name=earlier.name, plan=as_text(earlier).strip(), how=how)
    else:
        task = prompt("plan_draft", how=how)
    stage = work(view, "draft", "Revising the plan" if earlier else "Drafting a plan", task)
    return replace(stage, tools=(*stage.tools, "plan")) if has_tool and "plan" not in stage.tools else stage


def _guided(view: View, earlier: Plan | None, tries: int) -> Stage:
    titles = "\n".join(f"{n}. {step.title}" for n, step in enumerate(earlier.steps, 1)) if earlier else ""
    request = earlier.goal if earlier and earlier.goal else view.request
    brief = prompt(
        "plan_guided",
        outline=outline(view.files, view.role, request),
        request=request,
        earlier=f"The steps were:\n{titles}\n\nChange them like this: {view.feedback}" if earlier else "",
    )
    slot = Slot("text", prefill="1.", max_lines=SMALL_STEPS + (len(earlier.steps) if earlier else 0))
    title = "Revising the plan" if earlier else "Drafting a plan"
    return Stage("draft", title, brief, "", slot=slot, temperature=0.7 if tries else 0, max_output=400)


def _is_last_try(view: View) -> bool:
    return len(view.stages("draft")) >= TRIES


def _saved(events: Sequence[Event]) -> str:
    """The name of the plan that the tool last wrote."""
    seen = saved = ""
    for event in events:
        if isinstance(event, PlanChanged):
            seen = event.plan.name
        elif isinstance(event, ToolFinished) and event.call.name == "plan" and event.output.startswith(SAVED):
            saved = seen
    return saved


def _inheriting(steps: Sequence[PlanStep], earlier: Plan | None) -> tuple[PlanStep, ...]:
    """A step that is only named again keeps its criteria and its check."""
    old = {step.title.lower().rstrip(".:"): step for step in earlier.steps} if earlier else {}
    pairs = ((step, old.get(step.title.lower(), step)) for step in steps)
    return chained([replace(s, criteria=s.criteria or was.criteria, check=s.check or was.check) for s, was in pairs])
