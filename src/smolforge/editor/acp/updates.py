"""Short ways to make the protocol's updates and their content."""

import uuid
from collections.abc import Sequence

from acp import schema

from smolforge.editor.acp.markdown import visible

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent
Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.UsageUpdate
)


def new_id() -> str:
    """For a tool call. A model's own ids repeat."""
    return uuid.uuid4().hex


def text(markdown: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=markdown)


def note(markdown: str) -> schema.AgentMessageChunk:
    """smolforge's own words, which are the only ones outside a quotation."""
    return schema.AgentMessageChunk(content=text(f"{markdown}\n\n"))


def words(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text(markdown))


def diff(path: str, old: str | None, new: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(path=visible(path), old_text=old and visible(old), new_text=visible(new))


def ended(id: str, *, ok: bool, content: Sequence[Content] = ()) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(
        tool_call_id=id, status="completed" if ok else "failed", content=list(content) or None
    )
