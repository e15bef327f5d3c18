"""What the model sees, as a function of the log. Within a conversation each prompt extends the one before."""

from collections.abc import Iterable, Sequence

from smolforge.events import Compacted, Event, Replied, Stage, StageStarted, Told, ToolFinished, round_of
from smolforge.events.folds import fold
from smolforge.seams import Message, Prompt, Tool, ToolMessage, UserMessage

Conversation = tuple[str, tuple[Message, ...]]
_UNBEGUN: Conversation = "", ()


def opening(events: Sequence[Event]) -> int:
    """The index of the latest stage that started afresh."""
    for index in range(len(events) - 1, -1, -1):
        if isinstance(event := events[index], StageStarted) and event.stage.system is not None:
            return index
    return 0


def working_conversation(events: Sequence[Event]) -> Sequence[Event]:
    """The open conversation from its briefing on, if it is one that the user's next words go into."""
    index = opening(events)
    if not (isinstance(opener := events[index], StageStarted) and opener.stage.name in ("work", "draft")):
        return ()
    return events[index - len(round_of(events[:index])) :]


@fold(_UNBEGUN)
def conversation(before: Conversation, events: Sequence[Event]) -> Conversation:
    """The system prompt of that stage, and the messages since it or since the latest compaction."""
    system, messages = before[0], list(before[1])
    for event in events:
        match event:
            case StageStarted(stage) if stage.system is not None:
                system, messages = stage.system, [UserMessage(stage.brief)]
            case StageStarted(stage):
                messages.append(UserMessage(stage.brief))
            case Compacted(text):
                messages = [UserMessage(text)]
            case Replied(reply):
                messages.append(reply)
            case ToolFinished(call, output):
                messages.append(ToolMessage(call.id, output))
            case Told(text):
                messages.append(UserMessage(text))
    return system, tuple(messages)


def prompt_for(events: Sequence[Event], stage: Stage, tools: Iterable[Tool], deadline: float) -> Prompt:
    system, messages = conversation(events)
    specs = () if stage.slot else tuple(tool.spec for tool in tools)
    return Prompt(system, messages, specs, stage.max_output, deadline, temperature=stage.temperature, slot=stage.slot)
