"""The commands that start with a slash."""

import difflib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from smolforge import checkpoints
from smolforge.cli.chat.turns import Chat
from smolforge.cli.report import diff_lines, plan_lines
from smolforge.cli.terminal import one_line
from smolforge.plans import all_plans
from smolforge.seams import UsageError
from smolforge.text import plural

_KEYS = (
    ("@FILE", "Give the model a file; Tab completes"),
    ("Alt-Enter, Ctrl-J", "Start a new line"),
    ("Up, Ctrl-R", "Recall or search earlier messages"),
    ("Ctrl-C", "Stop the turn, or clear the line"),
    ("Ctrl-D", "Exit"),
)


@dataclass(frozen=True)
class Command:
    act: Callable[[Chat, str], None]
    purpose: str
    takes: str = ""
    pattern: str = ""  # of what may follow its name


def obey(chat: Chat, text: str) -> None:
    """Run a command, or send a message. A path or a route may well begin a message."""
    found = re.fullmatch(r"(?s)(/[a-z]+)(?:\s+(.*))?", text.rstrip())
    name, rest = found.groups("") if found else ("", "")
    if command := COMMANDS.get("/exit" if name == "/quit" else name):
        if not re.fullmatch(command.pattern, rest):
            raise UsageError(f"Use it so: {name} {command.takes}" if command.takes else f"{name} takes no argument.")
        command.act(chat, rest)
        return
    near = difflib.get_close_matches(name, COMMANDS, 1, 0.8)
    if name and (near or not rest) and not os.path.exists(name):
        hint = f"Did you mean {near[0]}?" if near else "/help lists them."
        raise UsageError(f"There is no command {name}. {hint} To send it as a message, put a space before it.")
    chat.say(text)


def _diff(chat: Chat, _: str) -> None:
    diff = chat.conversation.diff() if chat.conversation.run else ""
    lines = diff_lines(diff) if diff else [("No change is pending.",)]
    chat.screen.write("".join(chat.screen.paint(*line) + "\n" for line in lines))


def _verify(chat: Chat, _: str) -> None:
    with chat.working("Verifying"):
        review = chat.conversation.verify()
    if review.stopped == "cancelled":
        chat.show([("Stopped before there was a verdict.", "yellow")])
    elif review.files:
        chat.show_verdict(review)
    else:
        chat.show([("No change is pending, so there is nothing to verify.",)])


def _apply(chat: Chat, how: str) -> None:
    conversation, commit = chat.conversation, bool(how)
    if not (conversation.status().pending or (commit and conversation.run and conversation.review().files)):
        chat.show([("No change is pending.",)])
        return
    if (review := conversation.review()).verdict != "passed":
        chat.show([(f"The verdict is {review.verdict}. {review.reason}", "yellow")])
        if chat.reader.answer("Apply it anyway? [y/N] ").lower() not in ("y", "yes"):
            chat.show([("Not applied.",)])
            return
    with chat.working("Applying"):
        changed = conversation.apply(commit=commit)
    if changed:
        what = f"Applied{' and committed' * commit} {plural(len(set(changed)), 'file')}."
        chat.show([(f"{what} /undo reverses it.", "green")])
    else:
        chat.show([(f"Your folder already has this change{', now committed' * commit}.",)])


def _undo(chat: Chat, _: str) -> None:
    with chat.working("Undoing"):
        was_applied, paths = chat.conversation.undo()
    names = one_line(", ".join(paths), 300)
    if was_applied:
        chat.show([(f"Took the change back out of your folder: {names}. It is pending again.",)])
    else:
        chat.show([(f"Took back the last turn's change to {names}.",)])
        _show_pending(chat)


def _plan(chat: Chat, text: str) -> None:
    if named := re.fullmatch(r"run(?:\s+(\S+))?", text):
        if not named[1]:
            raise UsageError("Name the plan: /plan run NAME. `smolforge plan list` shows them.")
        chat.say(f"Carry out the plan {named[1]}.", plan=named[1])
    elif text:
        chat.say(text, plan_first=True)
    else:
        _show_plans(chat)


def _show_plans(chat: Chat) -> None:
    plans = all_plans(chat.conversation.root)
    own = chat.conversation.review().plan if chat.conversation.run else None
    if current := next((plan for plan in plans if own and plan.name == own.name), None):
        chat.show(plan_lines(current))
        return
    for plan in plans:
        done = sum(step.status == "done" for step in plan.steps)
        chat.show([(f"{plan.name}  {done} of {len(plan.steps)} done  {one_line(plan.goal, 100)}".rstrip(),)])
    chat.show([("/plan run NAME carries one out." if plans else "There is no plan yet. /plan TEXT drafts one.", "dim")])


def _model(chat: Chat, text: str) -> None:
    if text:
        chat.conversation.use_model(*text.split())
    chat.show([(f"The model is {'now ' * bool(text)}{chat.conversation.status().model}.",)])


def _compact(chat: Chat, _: str) -> None:
    with chat.working("Summarising the conversation"):
        is_done = bool(chat.conversation.run) and chat.conversation.compact()
    if not is_done:
        chat.show([("There is nothing to summarise.",)])


def _resume(chat: Chat, _: str) -> None:
    review = chat.conversation.review()
    if review.stopped == "done" and not review.awaits_approval:
        raise UsageError("The last turn was finished, so there is nothing to resume. Say what to do next.")
    chat.turn(chat.conversation.resume)


def _checkpoints(chat: Chat, _: str) -> None:
    found = checkpoints.listing(chat.conversation.session.run) if chat.conversation.run else []
    for each in found:
        state = "" if each.state == "pending" else f" ({each.state})"
        chat.show([(f"{each.number}. {one_line(each.message.splitlines()[0], 200)}{state}", "dim" * bool(state))])
    chat.show([("/rewind N goes to one, and /rewind 0 to the start." if found else "There is no checkpoint.", "dim")])


def _rewind(chat: Chat, number: str) -> None:
    session, goal = chat.conversation.session, f"checkpoint {number}" if int(number) else "the start"
    with chat.working("Rewinding"):
        try:
            paths = checkpoints.rewind(session, int(number))
        except KeyboardInterrupt:
            session.solver.cancel()
            raise
    chat.show([(f"Rewound {plural(len(paths), 'file')} to {goal}." if paths else f"The files are as at {goal}.",)])
    _show_pending(chat)


def _show_pending(chat: Chat) -> None:
    if chat.conversation.status().pending:
        chat.show_verdict(chat.conversation.review())


def _help(chat: Chat, _: str) -> None:
    commands = [(f"{name} {command.takes}".rstrip(), command.purpose) for name, command in COMMANDS.items()]
    column = max(len(usage) for usage, _ in commands) + 2
    is_wide = chat.screen.width > column + max(len(purpose) for _, purpose in commands)
    for usage, purpose in (*commands, ("", ""), *_KEYS):
        if is_wide or not usage:
            chat.screen.write(f"{chat.screen.paint(usage.ljust(column), 'cyan')}{purpose}\n" if usage else "\n")
        else:
            chat.show([(usage, "cyan"), (f"  {purpose}",)])


def _exit(chat: Chat, _: str) -> None:
    chat.is_over = True


COMMANDS = {
    "/diff": Command(_diff, "Show the pending change"),
    "/verify": Command(_verify, "Run the checks on it again"),
    "/apply": Command(_apply, "Write it to your folder", "[commit]", "(commit)?"),
    "/undo": Command(_undo, "Take back the last apply or change"),
    "/plan": Command(_plan, "Show, draft or carry out a plan", "[TEXT | run NAME]", "(?s).*"),
    "/model": Command(_model, "Show or switch the model", "[KIND:NAME [URL]]", r"\S*(\s+\S+)?"),
    "/compact": Command(_compact, "Summarise, to free up context"),
    "/resume": Command(_resume, "Go on with a stopped turn"),
    "/checkpoints": Command(_checkpoints, "List the checkpoints"),
    "/rewind": Command(_rewind, "Go back to a checkpoint", "N", "[0-9]{1,9}"),
    "/help": Command(_help, "List the commands and keys"),
    "/exit": Command(_exit, "Leave; the conversation is kept"),
}
