"""The commands that read and change a project's plans."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Literal

import click
from msgspec.structs import replace

from smolforge.cli import options
from smolforge.cli.decide import print_json
from smolforge.cli.progress import LiveView
from smolforge.cli.report import plan_lines
from smolforge.cli.terminal import err, one_line, out
from smolforge.events import Plan, PlanStep


@click.group()
def plan() -> None:
    """Write and change plans: named lists of steps, which the model shares.

    \b
    smolforge plan new export --goal "Export the cart as CSV"
    smolforge plan add export "Write to_csv" --check "pytest tests/test_csv.py"
    smolforge run --plan export
    """


def _command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    return lambda command: plan.command(name)(options.project(options.as_json(command)))


_name = click.argument("name")
_goal = click.option("--goal", metavar="TEXT", help="What the whole plan is for.")
_criteria = click.option("--criterion", "criteria", metavar="TEXT", multiple=True, help="What must hold. Repeatable.")
_check = click.option("--check", metavar="CMD", help="A command that must pass before the step is done.")
_after = click.option("--after", metavar="IDS", multiple=True, help="The steps that come first, such as 1,2.")


@_command("new")
@_name
@click.argument("titles", metavar="[STEP]...", nargs=-1)
@_goal
def new(name: str, titles: Sequence[str], goal: str | None, dir: str | None, as_json: bool) -> None:
    """Make a plan, empty or with steps of these titles."""
    from smolforge import plans

    _show(plans.create(dir or ".", Plan(name, goal or "", tuple(PlanStep("", title) for title in titles))), as_json)


@_command("list")
def list_plans(dir: str | None, as_json: bool) -> None:
    """List the project's plans."""
    from smolforge import plans

    found, terminal = plans.all_plans(dir or "."), out()
    if as_json:
        print_json({"plans": found})
    elif not found:
        terminal.line("This project has no plans. Make one with `smolforge plan new NAME` or `run --plan-first`.")
    width = max((len(each.name) for each in found), default=0)
    for each in () if as_json else found:
        done = f"{sum(step.status == 'done' for step in each.steps)} of {len(each.steps)} done"
        terminal.line(f"{each.name:{width}}  {done:13} {one_line(each.goal, 70)}".rstrip())


@_command("show")
@_name
def show(name: str, dir: str | None, as_json: bool) -> None:
    """Show a plan's steps."""
    from smolforge import plans

    _show(plans.get(dir or ".", name), as_json)


@_command("add")
@_name
@click.argument("title")
@_criteria
@_check
@_after
def add(name: str, title: str, dir: str | None, as_json: bool, **given: Any) -> None:
    """Add a step at the end."""
    step = _changed(PlanStep("", title), **given)
    _change(dir, name, lambda old: replace(old, steps=(*old.steps, step)), as_json)


@_command("set")
@_name
@click.argument("id", required=False)
@click.option("--title", metavar="TEXT", help="What is to be done.")
@_criteria
@_check
@_after
@click.option("--status", type=click.Choice(["todo", "doing", "done"]), help="done first runs the step's check.")
@_goal
@click.option("--sandbox", metavar="KIND", help="Where the check runs.")
def set_step(
    name: str, id: str | None, goal: str | None, sandbox: str | None, dir: str | None, as_json: bool, **given: Any
) -> None:
    """Change a step, or the plan's goal. Each option replaces what was there, and "" clears it."""
    from smolforge.planning.rules import step_of, with_step

    is_about_step = any(value not in (None, ()) for value in given.values())
    if is_about_step and id is None:
        raise click.UsageError(f"Say which step: smolforge plan set {name} ID …")
    if not is_about_step and goal is None:
        raise click.UsageError("Say what to change: --title, --criterion, --check, --after, --status or --goal.")

    def edit(old: Plan) -> Plan:
        changed = old if id is None else with_step(old, _changed(step_of(old, id), **given))
        return changed if goal is None else replace(changed, goal=goal)

    _change(dir, name, edit, as_json, claim=id if given["status"] == "done" else None, sandbox=sandbox)


@_command("reorder")
@_name
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def reorder(name: str, ids: Sequence[str], dir: str | None, as_json: bool) -> None:
    """Put these steps first, in this order. A step still waits for those that it comes after."""
    from smolforge.planning.rules import reordered

    _change(dir, name, lambda old: reordered(old, _ids(ids)), as_json)


@_command("next")
@_name
def next_step(name: str, dir: str | None, as_json: bool) -> None:
    """Show the step that is due."""
    from smolforge import plans
    from smolforge.planning.rules import ready

    found = plans.get(dir or ".", name)
    steps = ready(found)[:1]
    if as_json:
        print_json({"step": steps[0] if steps else None})
    elif not steps:
        out().line(f"The plan {name} {'is finished' if found.steps else 'has no steps'}.")
    else:
        for line in list(plan_lines(Plan(name, steps=tuple(steps))))[1:]:
            out().line(*line)


@_command("remove")
@_name
@click.argument("ids", metavar="[ID]...", nargs=-1)
def remove(name: str, ids: Sequence[str], dir: str | None, as_json: bool) -> None:
    """Remove these steps, or with no ID the whole plan."""
    from smolforge import plans
    from smolforge.planning.rules import without

    if ids:
        _change(dir, name, lambda old: without(old, _ids(ids)), as_json)
        return
    _show(plans.remove(dir or ".", name), as_json)
    err().line(f"Removed the plan {name}.")


@_command("prune")
@click.argument("name", required=False)
def prune(name: str | None, dir: str | None, as_json: bool) -> None:
    """Remove the finished plans, or one plan's done steps. What is not applied yet stays."""
    from smolforge import plans

    removed, kept = plans.prune(dir or ".") if name is None else plans.prune_steps(dir or ".", name)
    if as_json:
        print_json({"removed": removed, "kept": kept})
        return
    what = "finished plans" if name is None else "done steps"
    out().line(f"Removed the {what}: {', '.join(removed)}" if removed else f"There are no {what} to remove.")
    if kept:
        out().line(f"Kept until their work is applied: {', '.join(kept)}")


@_command("edit")
@_name
@click.option("-f", "--file", metavar="FILE", help="Take the text from a file instead; - is standard input.")
def edit(name: str, file: str | None, dir: str | None, as_json: bool) -> None:
    """Edit a plan as text, in $VISUAL or $EDITOR."""
    from smolforge.cli.plan.editor import edited

    _show(edited(dir or ".", name, file), as_json)


def _changed(
    step: PlanStep,
    criteria: tuple[str, ...],
    check: str | None,
    after: Sequence[str],
    title: str | None = None,
    status: Literal["todo", "doing", "done"] | None = None,
) -> PlanStep:
    return PlanStep(
        step.id,
        step.title if title is None else title,
        criteria or step.criteria,
        step.check if check is None else check,
        _ids(after) if after else step.after,
        status or step.status,
        "" if status else step.run,
    )


def _ids(arguments: Sequence[str]) -> tuple[str, ...]:
    from smolforge.planning.document import ids_in

    return ids_in(" ".join(arguments))


def _change(
    dir: str | None, name: str, edit: Callable[[Plan], Plan], as_json: bool, claim: str | None = None, **given: object
) -> None:
    from smolforge import plans

    with closing(LiveView(err())) as view:
        changed = plans.change(dir or ".", name, edit, view, given, claim=claim)
    _show(changed, as_json)


def _show(shown: Plan, as_json: bool) -> None:
    if as_json:
        print_json(shown)
    for line in () if as_json else plan_lines(shown):
        out().line(*line)
