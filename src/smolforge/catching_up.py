"""Brings what the user did in the real folder into a conversation's copy."""

from smolforge import decisions, intent
from smolforge.events import Event, Rebased, Snapshot, Told, base_of, delivered_of, tree_of
from smolforge.prompts import prompt
from smolforge.session import Session
from smolforge.text import shorten


def catch_up(session: Session) -> list[Event]:
    """Update the copy, and return the events that say so. What was applied becomes part of the base."""
    decisions.settle(session.run)  # or half an apply would be taken for the user's own edits
    events, workspace = session.log.events, session.run.workspace
    known, work, now = delivered_of(events), tree_of(events), workspace.folder_now()
    if now == known == base_of(events):
        return []
    tree, conflicts = workspace.merge(known, work, now)
    workspace.restore(tree)
    visible = {*session.workshop.visible(work).paths, *session.workshop.visible(tree).paths}
    edited = tuple(file.path for file in workspace.changes(work, tree) if file.path in visible)
    news: list[Event] = [
        Rebased(now, intent.is_new(workspace.files(now), session.settings), edited, conflicts),
        Snapshot(tree),
        *decisions.relocked(events, workspace, now),
    ]
    if edited:
        clashes = shorten(", ".join(path for path in conflicts if path in visible), 1000)
        clashes = clashes and f"Where you had both changed the same lines, theirs replaced yours: {clashes}"
        news.append(Told(prompt("rebased", paths=shorten(", ".join(edited), 1000), conflicts=clashes)))
    return news
