"""What a prompt does: a turn of the model with the decision that follows it, or a slash command."""

import difflib
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec

from acp import schema

from smolforge.conversation import Conversation
from smolforge.editor.acp import outcome, standing
from smolforge.editor.acp.chat import Act, Chat
from smolforge.editor.acp.markdown import block, code, plain
from smolforge.editor.acp.updates import ended, words
from smolforge.result import Review
from smolforge.seams import ConflictError, ProviderError, SmolforgeError, UsageError
from smolforge.text import plural

P = ParamSpec("P")
Reason = schema.StopReason | None

MAX_PATCH = 200_000  # characters
NOTHING = "No change is pending."


@dataclass(frozen=True)
class Command:
    act: Callable[[Chat, str], Awaitable[Reason]]
    purpose: str
    takes: str = ""
    pattern: str = ""  # of what may follow its name


def offered() -> schema.AvailableCommandsUpdate:
    commands = [
        schema.AvailableCommand(
            name=name,
            description=each.purpose,
            input=schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=each.takes))
            if each.takes
            else None,
        )
        for name, each in COMMANDS.items()
    ]
    return schema.AvailableCommandsUpdate(available_commands=commands)


def command_in(text: str) -> Act | None:
    """None for a message. A path or a route may well begin one."""
    if not (found := re.fullmatch(r"(?s)/([a-z]+)(?:\s+(.*))?", text.rstrip())):
        return None
    name, rest = found.groups("")
    if not (command := COMMANDS.get(name)):
        if (difflib.get_close_matches(name, COMMANDS, 1, 0.8) or not rest) and not os.path.exists(f"/{name}"):
            raise UsageError(f"There is no command /{name}. The commands are /{', /'.join(COMMANDS)}.")
        return None
    if not re.fullmatch(command.pattern, rest):
        raise UsageError(f"Use it so: /{name} {command.takes}" if command.takes else f"/{name} takes no argument.")
    return lambda chat: command.act(chat, rest)


async def say(chat: Chat, text: str) -> Reason:
    return await _turn(chat, Conversation.say, text)


async def recap(chat: Chat) -> None:
    """A loaded conversation, and where it stands."""
    await chat.replay()
    review = await chat.remote.call(Conversation.review)
    await _show_pending(chat)
    if review.awaits_approval:
        await chat.tell("A plan awaits approval. `/resume` carries it out.")
    elif review.stopped in ("provider", "cancelled", "budget"):
        await chat.tell("The last turn was cut short. `/resume` goes on with it.")


async def _turn(
    chat: Chat, act: Callable[Concatenate[Conversation, P], Review], *args: P.args, **kw: P.kwargs
) -> Reason:
    start = await chat.remote.call(standing.length)
    chat.check_stop()
    review = await chat.remote.work(act, *args, **kw)
    await _show_usage(chat)
    if review.stopped == "cancelled":
        return "cancelled"
    if review.stopped == "provider":
        raise ProviderError(f"{review.stop_reason} The work is kept, and /resume goes on from here.")
    if review.stopped != "done":
        hint = " `/resume` goes on from here." * (review.stopped == "budget")
        await chat.tell(f"Stopped ({review.stopped.replace('_', ' ')}): {code(review.stop_reason, 2000)}{hint}")
    elif review.awaits_approval and review.plan:
        call = outcome.approval(review.plan)
        if await chat.is_allowed(call, outcome.choices("Go ahead", "Keep it for later")):
            await chat.send([ended(call.tool_call_id, ok=True)])
            return await _turn(chat, Conversation.resume)
        await chat.tell("The plan is kept. `/resume` carries it out, and `/plan TEXT` asks for another.")
        return None
    if review.files and (act is Conversation.verify or await chat.remote.call(standing.has_news, start)):
        await chat.tell(outcome.verdict(review))
        await _offer(chat, review, commit=False)
    return "max_turn_requests" if review.stopped == "budget" else None


async def _offer(chat: Chat, review: Review, *, commit: bool) -> None:
    """The one place where the user's folder is written to, beside /undo."""
    if not ((pending := await chat.remote.call(standing.pending)) or (commit and review.files)):
        await chat.tell(NOTHING)
        return
    call = outcome.application(review, pending, chat.folder, commit=commit)
    if not await chat.is_allowed(call, outcome.ways_to_apply(review)):
        await chat.tell("Not applied. The change is kept: say what to do differently, or `/apply` it later.")
        return
    try:
        changed = await chat.remote.call(Conversation.apply, commit=commit)
    except SmolforgeError as error:
        why = f"**Not applied.** {plain(str(error))}"
        if isinstance(error, ConflictError):
            why += " Or send a message, which takes your edits into the copy; where they clash, your lines win."
        await chat.send([ended(call.tool_call_id, ok=False, content=[words(why)])])
        await chat.tell(why)
        return
    await chat.send([ended(call.tool_call_id, ok=True)])
    if changed:
        await chat.tell(f"Applied{' and committed' * commit} {plural(len(set(changed)), 'file')}. `/undo` reverses it.")
    else:
        await chat.tell(f"Your folder already has this change{', now committed' * commit}.")


async def _show_usage(chat: Chat) -> None:
    if (status := await chat.remote.call(Conversation.status)).window:
        cost = None if status.usage.cost_usd is None else schema.Cost(amount=status.usage.cost_usd, currency="USD")
        await chat.send([schema.UsageUpdate(used=status.tokens, size=status.window, cost=cost)])


async def _show_pending(chat: Chat) -> None:
    if files := (await chat.remote.call(Conversation.status)).pending:
        await chat.tell(outcome.verdict(await chat.remote.call(Conversation.review)))
        await chat.tell(f"A change to {plural(files, 'file')} is pending. `/apply` offers it.")


async def _apply(chat: Chat, how: str) -> None:
    if chat.is_stored:
        await _offer(chat, await chat.remote.call(Conversation.review), commit=bool(how))
    else:
        await chat.tell(NOTHING)


async def _diff(chat: Chat, _: str) -> None:
    diff = await chat.remote.call(Conversation.diff) if chat.is_stored else ""
    await chat.tell(block(diff, "diff", MAX_PATCH) if diff else NOTHING)


async def _verify(chat: Chat, _: str) -> Reason:
    if (await chat.remote.call(Conversation.status)).pending:
        return await _turn(chat, Conversation.verify)
    await chat.tell(NOTHING)
    return None


async def _undo(chat: Chat, _: str) -> None:
    was_applied, paths = await chat.remote.work(Conversation.undo)
    names = code(", ".join(paths), 1000)
    if was_applied:
        await chat.tell(f"Took the change back out of your folder: {names}. It is pending again.")
    else:
        await chat.tell(f"Took back the last turn's change to {names}.")
        await _show_pending(chat)


async def _plan(chat: Chat, text: str) -> Reason:
    if named := re.fullmatch(r"run\s+(\S+)", text):
        return await _turn(chat, Conversation.say, f"Carry out the plan {named[1]}.", plan=named[1])
    return await _turn(chat, Conversation.say, text, plan_first=True)


async def _resume(chat: Chat, _: str) -> Reason:
    review = await chat.remote.call(Conversation.review)
    if review.stopped == "done" and not review.awaits_approval:
        raise UsageError("The last turn was finished, so there is nothing to resume. Say what to do next.")
    return await _turn(chat, Conversation.resume)


async def _model(chat: Chat, text: str) -> None:
    if text:
        await chat.remote.call(Conversation.use_model, *text.split())
    await chat.tell(f"The model is {'now ' * bool(text)}{code((await chat.remote.call(Conversation.status)).model)}.")


async def _compact(chat: Chat, _: str) -> None:
    if chat.is_stored and await chat.remote.work(Conversation.compact):
        await _show_usage(chat)
    else:
        await chat.tell("There is nothing to summarise.")


COMMANDS = {
    "apply": Command(_apply, "Review the pending change, and write it to your folder", "[commit]", "(commit)?"),
    "diff": Command(_diff, "Show the pending change as a patch"),
    "verify": Command(_verify, "Run the checks on it again"),
    "undo": Command(_undo, "Take back the last apply or change"),
    "plan": Command(_plan, "Draft a plan for approval, or carry one out", "TEXT | run NAME", "(?s).+"),
    "resume": Command(_resume, "Go on with a stopped turn"),
    "model": Command(_model, "Show or switch the model", "[KIND:NAME [URL]]", r"\S*(\s+\S+)?"),
    "compact": Command(_compact, "Summarise, to free up context"),
}
