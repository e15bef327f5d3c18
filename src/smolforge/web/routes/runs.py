"""Starting runs, finding them, watching them and steering them."""

from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
from starlette.responses import Response, StreamingResponse

import smolforge
from smolforge import comments, history, intent
from smolforge.web.routing import Table
from smolforge.web.schemas import (
    Detail,
    Following,
    Hit,
    Hits,
    Listing,
    Log,
    LogPart,
    NewRun,
    Options,
    Resumption,
    Revision,
    Run,
    Runs,
    Search,
    Text,
)
from smolforge.web.site import Site, stopped
from smolforge.worker import BUSY, Status

route = Table("runs", "/api")

_ALL = 10**9


@route("POST", "/runs", status=201, gives=Status)
def create_run(site: Site, body: NewRun, key: str | None) -> msgspec.Raw:
    """Queue a run."""

    def create() -> Status:
        folder = site.policy.folder(body.dir)
        folder = site.policy.new_folder(folder, body.new_folder) if body.new_folder else folder
        return start(site, body, folder, key and f"key:{key}")

    return site.ledger.once(key, ("create", body), create)


def start(site: Site, new: NewRun, folder: Path, key: str | None) -> Status:
    request = new.request.strip() or (f"Carry out the plan {new.plan}." if new.plan else "")
    return site.dispatcher.start(
        intent.with_criteria(intent.clean_request(request), new.criteria),
        folder,
        site.policy.for_start(new.options),
        key=key,
        apply=site.apply if new.apply is None else new.apply,
        plan=new.plan or None,
        plan_first=site.plan_first and not new.plan if new.plan_first is None else new.plan_first,
    )


@route("GET", "/runs")
def list_runs(site: Site, query: Listing) -> Runs:
    """The runs in this server's projects, newest first. Those from the command line are among them."""
    end = query.offset + query.limit
    for limit in (_ALL,) if query.state else (end + 1, _ALL):  # the second is needed only if some are not to be shown
        latest = site.dispatcher.statuses(_folders(site, query.dir), limit)
        found = [status for status in latest if site.policy.covers(status.dir) and query.state in (None, status.state)]
        if len(found) == len(latest):
            break
    return Runs(tuple(found[query.offset : end]), len(found) > end)


@route("GET", "/search")
def search_runs(site: Site, query: Search) -> Hits:
    """The runs in which these words were said or done, newest first."""
    hits = {
        hit.run: hit
        for folder in _folders(site, query.dir)
        for hit in history.search(query.q, folder, query.limit)
        if site.policy.covers(hit.dir)
    }
    latest = sorted(hits.values(), key=lambda hit: -hit.started)[: query.limit]
    return Hits(tuple(Hit(site.status(hit.run), hit.matches) for hit in latest))


@route("GET", "/runs/{run}")
def get_run(run: Status, query: Detail) -> Run:
    """A run's state and, once its work has stopped, its result."""
    fields = msgspec.structs.asdict(run)
    if run.started and run.state not in BUSY:
        fields |= msgspec.structs.asdict(smolforge.load(run.run)) | ({} if query.diff else {"diff": ""})
    return Run(**fields)


@route("GET", "/runs/{run}/log")
def get_log(site: Site, run: Status, query: LogPart) -> Log:
    """A run's stored events, as JSON."""
    events = site.dispatcher.events(run.run, query.after, query.limit + 1)
    return Log(tuple(events[: query.limit]), len(events) > query.limit, site.hub.text(run.run))


@route("GET", "/runs/{run}/events", gives="text/event-stream")
def stream_run(site: Site, run: Status, query: Following, resumed: int | None) -> Response:
    """A run's events from its start, until its work stops.

    A frame with an id and no name holds a `Logged`, one named `live` a `Live`, and one named `state` a `Status`.
    """
    return _stream(site.hub.stream(run.run, query.after if resumed is None else resumed, follow=query.follow))


@route("GET", "/events", gives="text/event-stream")
def stream_all(site: Site, resumed: int | None) -> Response:
    """The events of every run from now on, in the same frames."""
    return _stream(site.hub.stream(None, resumed, follow=True))


@route("POST", "/runs/{run}/answer")
def answer(site: Site, run: Status, body: Text) -> Status:
    """Answer the model's question. Empty text leaves the choice to the model."""
    return site.dispatcher.answer(run.run, body.text)


@route("POST", "/runs/{run}/messages")
def send_message(site: Site, run: Status, body: Text) -> Status:
    """Tell the model something. If its work has stopped, this is a request for changes."""
    options = site.going_on(run, Options())
    with site.ledger.turn(f"run {run.run}"):
        return site.dispatcher.send(run.run, intent.clean_request(body.text), options)


@route("POST", "/runs/{run}/cancel")
def cancel(site: Site, run: Status) -> Status:
    """Stop the work. What is done so far is kept."""
    return site.dispatcher.cancel(run.run)


@route("POST", "/runs/{run}/resume")
def resume(site: Site, run: Status, body: Resumption) -> Status:
    """Go on with a run that was stopped, or approve the plan that it proposes."""
    options = site.going_on(run, body.options)
    with site.ledger.turn(f"run {run.run}"):
        return site.dispatcher.resume(run.run, options)


@route("POST", "/runs/{run}/revise")
def revise(site: Site, run: Status, body: Revision) -> Status:
    """Ask for changes, in a message or in comments on lines of the diff."""
    options = site.going_on(run, body.options)
    feedback = comments.feedback((stopped(run) if body.comments else run).run, body.text, body.comments)
    with site.ledger.turn(f"run {run.run}"):
        return site.dispatcher.revise(run.run, feedback, options)


def _folders(site: Site, name: str) -> list[Path]:
    return [site.policy.folder(name)] if name else [*site.policy.projects, site.policy.uploads]


def _stream(frames: AsyncIterator[bytes]) -> Response:
    return StreamingResponse(frames, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
