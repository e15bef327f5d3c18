"""What happens once a run has a verdict: show it, and on a terminal ask what to do with it."""

import re
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import closing

import click
import msgspec

import smolforge
from smolforge.cli.faults import lost_output
from smolforge.cli.progress import LiveView
from smolforge.cli.report import show_evidence, show_review
from smolforge.cli.terminal import Terminal, err, one_line, out
from smolforge.events import Asked
from smolforge.seams import Ask, Emit

_ABOUT_TESTS = ("test_weakened", "test_removed", "test_skipped", "test_not_run", "original_test_fails")

Work = Callable[[Emit], "smolforge.Result"]


def carry_out(work: Work, *, as_json: bool = False, apply: bool = False, run: str = "") -> int:
    """Do the work and settle its result. Returns the exit status."""
    result = _watch(work, run)
    if as_json:
        print_json(result)
    else:
        show_review(out(), result)
    notes = err() if as_json or lost_output() else out()
    if result.stopped in ("provider", "cancelled"):
        notes.line(f"Go on with: smolforge resume {result.run}")
    elif result.awaits_approval and not as_json and _is_attended():
        return _approve(result, apply)
    elif result.awaits_approval:
        _say_waiting(notes, result)
    elif apply and result.verdict == "passed":
        apply_result(notes, result, commit=False)
    elif (result.files or result.pending) and not (as_json or apply) and _is_attended():
        return _ask(result)
    elif result.files or result.pending:
        _say_kept(notes, result)
    return result.exit_code


def asker(is_wanted: bool) -> Ask | None:
    """Reads the answer to a question that the live view has just shown."""
    if is_wanted and not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise smolforge.UsageError("--ask needs a terminal to ask on. Without it the model chooses, and says what.")

    def ask(asked: Asked) -> str:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        err().write("Your answer (Enter leaves it to the model): ")
        return sys.stdin.readline()

    return ask if is_wanted else None


def apply_result(terminal: Terminal, result: "smolforge.Result", *, commit: bool) -> tuple[str, ...]:
    changed = result.apply(commit=commit)
    if changed and result.verdict != "passed":
        terminal.line(f"Note that the verdict is {result.verdict}. {result.reason}", "yellow")
    _say_applied(terminal, result, changed, commit)
    return changed


def apply_only(
    terminal: Terminal, result: "smolforge.Result", paths: Sequence[str], *, commit: bool, force: bool, as_json: bool
) -> int:
    """Apply some of the files, if they pass by themselves. Returns the exit status."""
    from smolforge import selections

    with closing(LiveView(err())) as view:
        chosen = selections.apply(result.run, paths, force=force, commit=commit, on_event=view)
    fields = msgspec.structs.asdict(chosen)
    evidence = {name: fields[name] for name in ("verdict", "reason", "checks", "findings", "mutants")}
    part = msgspec.structs.replace(result, stopped="done", excused=(), **evidence)
    if as_json:
        print_json({"run": result.run, **fields})
    else:
        show_evidence(terminal, part)
    if not chosen.applied:
        terminal.line("Nothing was written, since these files do not pass. Choose others, or add --force.")
        return part.exit_code
    _say_applied(terminal, result, chosen.changed, commit)
    if chosen.left_out:
        rest = one_line(", ".join(chosen.left_out), 300)
        terminal.line(f"Still pending: {rest}. To take the rest: smolforge apply {result.run}")
    return 0


def print_json(value: object) -> None:
    out().write(re.sub("[^\x00-\x7e]+", _escaped, msgspec.json.encode(value).decode()) + "\n")


def _escaped(found: re.Match[str]) -> str:
    """Pure ASCII is the same JSON in every locale, and inert on a terminal."""
    units = found[0].encode("utf-16-be").hex()
    return "".join(f"\\u{units[index : index + 4]}" for index in range(0, len(units), 4))


def _watch(work: Work, run: str) -> "smolforge.Result":
    with closing(LiveView(err())) as view:
        view.run = run
        try:
            result = work(view)
        except KeyboardInterrupt:
            # Before the work had begun, what is stored is an earlier result, which must not pass for this one.
            if not view.run or (result := smolforge.load(view.run)).stopped != "cancelled":
                raise
        except (smolforge.SmolforgeError, OSError) as error:
            if view.run and not isinstance(error, smolforge.UsageError):
                error.add_note(f"The run is kept. Once that is put right, go on with: smolforge resume {view.run}")
            raise
    err().line()
    return result


def _is_attended() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _approve(result: "smolforge.Result", apply: bool) -> int:
    answer, feedback = _choose(out(), "[g]o ahead, [r]equest changes, [k]eep for later")
    if answer == "g":
        return carry_out(lambda view: result.resume(on_event=view), apply=apply, run=result.run)
    if answer == "r":
        return carry_out(lambda view: result.revise(feedback, on_event=view), apply=apply, run=result.run)
    _say_waiting(out(), result)
    return result.exit_code


def _say_waiting(terminal: Terminal, result: "smolforge.Result") -> None:
    assert result.plan
    terminal.line(f"To change the plan: smolforge plan edit {result.plan.name}")
    terminal.line(f"To approve it and carry it out: smolforge resume {result.run}")


def _ask(result: "smolforge.Result") -> int:
    terminal = out()
    tests = sorted({finding.path for finding in result.findings if finding.kind in _ABOUT_TESTS})
    globs = ["/" + re.sub(r"([*?\[\]\\ ])", r"\\\1", path) for path in tests]
    offer = f"[a]pply, [c]ommit, [r]equest changes, {'allow the [t]est changes, ' * bool(tests)}[d]iscard, [k]eep"
    while (choice := _choose(terminal, offer))[0] in ("a", "c"):
        try:
            apply_result(terminal, result, commit=choice[0] == "c")
            return result.exit_code
        except smolforge.SmolforgeError as error:
            terminal.line(str(error), "red")
    answer, feedback = choice
    if answer == "r":
        return carry_out(lambda view: result.revise(feedback, on_event=view), run=result.run)
    if answer == "t":
        return carry_out(lambda view: result.allow_test_changes(globs, on_event=view), run=result.run)
    if answer == "d":
        result.discard()
        terminal.line("Discarded.")
    else:
        _say_kept(terminal, result)
    return result.exit_code


def _choose(terminal: Terminal, offer: str) -> tuple[str, str]:
    """A letter, and the user's words if it asks for changes."""
    # Keys pressed while waiting are no answer to a question that had not been asked.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    terminal.line()
    try:
        letter = ""
        while letter not in re.findall(r"\[(\w)\]", offer):
            answer = click.prompt(offer, "k", show_default=False).strip().lower()
            letter = answer[:1] if len(answer) == 1 or answer in ("apply", "commit", "discard", "keep", "go") else ""
        return letter, click.prompt("What should change") if letter == "r" else ""
    except click.Abort:
        terminal.line()
        return "k", ""


def _say_applied(terminal: Terminal, result: "smolforge.Result", changed: Sequence[str], commit: bool) -> None:
    if not changed:
        terminal.line(f"Nothing to write: {result.dir} already has this change{', now committed' * commit}.")
        return
    files = f"{len(changed)} file{'s' * (len(changed) != 1)}"
    terminal.line(
        f"Applied{' and committed' * commit} {files} in {result.dir}. To reverse: smolforge undo {result.run}"
    )


def _say_kept(terminal: Terminal, result: "smolforge.Result") -> None:
    terminal.line(f"Your folder is unchanged. To take this change: smolforge apply {result.run}")
