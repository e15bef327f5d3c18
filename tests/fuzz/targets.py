"""Every fuzz target by name. Each takes a Draw, and raises if a parser breaks its promise."""

from fuzz import edits, patches, plans, replies, reports, streams

TARGETS = {
    target.__name__: target
    for target in (
        *(replies.codec, replies.fences, edits.saved, edits.any_edit, reports.torn, reports.any_report),
        *(streams.cut_short, streams.any_events, streams.pieces, streams.framing, streams.any_http, streams.errors),
        *(patches.patches, plans.documents, plans.lists),
    )
}
