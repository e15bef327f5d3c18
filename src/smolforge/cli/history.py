"""The commands that look at stored runs and decide on them."""

import shlex
import sys
import time

import click

import smolforge
from smolforge.cli import options
from smolforge.cli.decide import apply_only, apply_result, print_json
from smolforge.cli.report import diff_lines, show_review
from smolforge.cli.terminal import VERDICT_STYLES, err, one_line, out

_run = click.argument("name", metavar="RUN")
_run_or_last = click.argument("name", metavar="[RUN]", default="last")


def load_change(name: str, dir: str | None) -> "smolforge.Result":
    """Here `last` passes over questions, which change nothing."""
    from smolforge import runs

    return smolforge.load(runs.find(name, None if dir is None else runs.project(dir), questions=False))


@click.command("list")
@options.project
@click.option("--all", "everywhere", is_flag=True, help="Runs of every project.")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="How many. Default: 20.")
@options.as_json
def list_runs(dir: str | None, everywhere: bool, limit: int, as_json: bool) -> None:
    """List this project's runs, newest first."""
    found = smolforge.list_runs(dir=None if everywhere else dir or ".", limit=limit)
    if as_json:
        print_json({"runs": found})
        return
    terminal = out()
    if not found:
        terminal.line("No runs yet." if everywhere else "No runs here yet. --all lists those of other projects.")
    several = len({run.dir for run in found}) > 1 or everywhere
    for run in found:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started))
        verdict = terminal.paint(f"{run.verdict or '-':10}", VERDICT_STYLES.get(run.verdict or "", ""))
        what = f"{run.dir.rpartition('/')[2]}: {run.request}" if several else run.request
        kinds = {"chat": f"chat, {run.messages} message{'s' * (run.messages != 1)}", "question": "question"}
        if tags := ", ".join(filter(None, (kinds.get(run.mode, ""), "pruned" * run.pruned))):
            what = f"[{tags}] {what}"
        what = terminal.paint(one_line(what, max(terminal.width - 52, 20)))
        terminal.write(f"{run.run}  {when}  {verdict}  {run.state:11}  {what}\n")


@click.command()
@_run_or_last
@options.project
@options.as_json
def show(name: str, dir: str | None, as_json: bool) -> None:
    """Show a run's review. RUN is an id, a unique prefix or last."""
    result = smolforge.load(name, dir=dir)
    if as_json:
        print_json(result)
    else:
        out().line(f"Run {result.run} in {result.dir}\n{result.request}\n", "dim")
        show_review(out(), result, full=True)


@click.command()
@_run_or_last
@options.project
def diff(name: str, dir: str | None) -> None:
    """Print a run's change, as a patch for git apply."""
    patch, terminal = load_change(name, dir).patch(), out()
    if sys.stdout.isatty():
        terminal.write("".join(terminal.paint(*line) + "\n" for line in diff_lines(patch.decode("utf-8", "replace"))))
    else:
        click.echo(patch, nl=False)


@click.command()
@_run
@options.project
@click.option("--commit", is_flag=True, help="Also commit the change, and nothing else.")
@click.option("--branch", metavar="NAME", help="Instead, make a branch with a commit for each checkpoint.")
@click.option("--only", multiple=True, metavar="PATH", help="Just this file or folder, if that passes. Repeatable.")
@click.option("--force", is_flag=True, help="With --only: write the files whatever their verdict.")
@options.as_json
def apply(
    name: str, dir: str | None, commit: bool, branch: str | None, only: tuple[str, ...], force: bool, as_json: bool
) -> int:
    """Write a run's change into the project, whole or not at all."""
    if commit and branch is not None:
        raise click.UsageError("Choose one of --commit and --branch.")
    if only and branch is not None:
        raise click.UsageError("Choose one of --only and --branch.")
    if force and not only:
        raise click.UsageError("--force goes with --only. A whole change is applied whatever its verdict.")
    result, notes = load_change(name, dir), err() if as_json else out()
    if only:
        return apply_only(notes, result, only, commit=commit, force=force, as_json=as_json)
    if branch is None:
        done: dict[str, object] = {"changed": apply_result(notes, result, commit=commit)}
    else:
        commits = result.branch(branch)
        done = {"changed": (), "branch": branch, "commits": commits}
        if result.verdict != "passed":
            notes.line(f"Note that the verdict is {result.verdict}. {result.reason}", "yellow")
        notes.line(f"Made the branch {branch} with {len(commits)} commit{'s' * (len(commits) != 1)}.")
        notes.line(f"Your folder is unchanged. To work on it: git switch {shlex.quote(branch)}")
    if as_json:
        print_json({"run": result.run, **done})
    return 0


@click.command()
@_run
@options.project
@options.as_json
def undo(name: str, dir: str | None, as_json: bool) -> None:
    """Take an applied change out again, keeping your later edits."""
    result = load_change(name, dir)
    changed = result.undo()
    if as_json:
        print_json({"run": result.run, "changed": changed})
    else:
        out().line(f"Undid run {result.run} in {result.dir}: {', '.join(changed) or 'no file had to change'}.")


@click.command()
@_run
@options.project
def discard(name: str, dir: str | None) -> None:
    """Decide against a run's change."""
    result = load_change(name, dir)
    result.discard()
    out().line(f"Discarded run {result.run}.")
