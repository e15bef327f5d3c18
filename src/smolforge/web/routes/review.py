"""Looking at a run's work, trying it out, and deciding on it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from urllib.parse import quote

import msgspec
from starlette.responses import Response, StreamingResponse

import smolforge
from smolforge import audit, diffs, downloads, selections, trying
from smolforge.web.routing import Table
from smolforge.web.schemas import Application, OneFile, Previewing, PreviewStart, TakenOut, Trial, Written
from smolforge.web.site import Site, started, stopped
from smolforge.worker import StateError, Status

route = Table("review", "/api/runs/{run}")


@route("GET", "/diff")
def get_diff(run: Status, query: OneFile) -> diffs.Diff:
    """The change so far, as highlighted lines."""
    if not run.started:
        return diffs.Diff("", 0, 0, ())
    return diffs.of_run(run.run, path=query.path or None, highlight=query.highlight)


@route("GET", "/audit")
def get_audit(run: Status) -> audit.Audit:
    """Every permission that the run had, the commands that ran, and the test counts round by round."""
    return audit.of_run(started(run).run)


@route("GET", "/patch", gives="text/x-diff")
def download_patch(run: Status) -> Response:
    """The change, for `git apply`."""
    headers = attachment(f"{run.run}.patch") | {"Content-Type": "text/x-diff"}  # with no charset: files have their own
    return Response(downloads.patch(started(run).run), headers=headers)


@route("GET", "/project", gives="application/zip", slow=True)
def download_project(run: Status) -> Response:
    """The whole project with the change in it."""
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        headers = attachment(downloads.project(started(run).run, file))
        headers["Content-Length"] = str(file.seek(0, 2))
        owner = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with owner:
            file.seek(0)
            while chunk := file.read(2**18):
                yield chunk

    return StreamingResponse(chunks(), headers=headers, media_type="application/zip")


@route("POST", "/apply", gives=Written, slow=True)
def apply(site: Site, run: Status, body: Application, key: str | None) -> msgspec.Raw:
    """Write the change into the project, whole or not at all.

    With `files`, those alone are verified first. If they do not pass, nothing is written and `applied` is false.
    """

    def write() -> Written:
        with site.deciding(run.run) as status:
            if status.discarded:
                raise StateError(f"Run {run.run} was discarded. Its patch can still be downloaded.")
            result = smolforge.load(run.run)
            if body.tree is not None and body.tree != diffs.of_run(run.run).tree:
                raise StateError(f"Run {run.run} has been revised since that diff was read. Review it again.")
            if body.files is None:
                return Written(True, result.apply(commit=body.commit), None, site.status(run.run))
            site.check_sandbox(status)
            chosen = selections.apply(run.run, body.files, force=body.force, commit=body.commit, tree=body.tree)
            return Written(chosen.applied, chosen.changed, chosen, site.status(run.run))

    return site.ledger.once(key, ("apply", run.run, body), write)


@route("POST", "/undo")
def undo(site: Site, run: Status) -> TakenOut:
    """Take the latest apply out of the project again."""
    with site.deciding(run.run):
        return TakenOut(smolforge.load(run.run).undo(), site.status(run.run))


@route("POST", "/discard")
def discard(site: Site, run: Status) -> Status:
    """Decide against the change. Its record stays."""
    with site.deciding(run.run):
        smolforge.load(run.run).discard()
    site.previews.stop(run.run)
    return site.status(run.run)


@route("POST", "/try", slow=True)
def try_command(site: Site, run: Status, body: Trial) -> trying.Tried:
    """Run a command on the work in a fresh sandbox. Whatever it writes is thrown away."""
    site.check_sandbox(started(run))
    return trying.command(run.run, body.command, timeout=body.timeout)


@route("GET", "/preview")
def get_preview(site: Site, run: Status) -> Previewing:
    """Whether the work is a web project, and its live preview if one is running."""
    previews = site.previews
    return Previewing(previews.detect(started(run).run), previews.get(run.run), previews.output(run.run))


@route("POST", "/preview", slow=True)
def start_preview(site: Site, run: Status, body: PreviewStart) -> Previewing:
    """Serve the work from a sandbox, on an origin of its own."""
    site.check_sandbox(started(run))
    site.previews.start(run.run, body.command or None)
    return get_preview(site, run)


@route("DELETE", "/preview")
def stop_preview(site: Site, run: Status) -> Previewing:
    """Stop the live preview."""
    site.previews.stop(run.run)
    return get_preview(site, run)


@route("GET", "/screenshot", gives="image/png", slow=True)
def get_screenshot(site: Site, run: Status) -> Response:
    """The first page of a web project. It needs Chromium."""
    site.check_sandbox(stopped(run))
    return Response(site.previews.screenshot(run.run), media_type="image/png")


def attachment(name: str) -> dict[str, str]:
    escaped = quote(name, safe="")
    value = f'filename="{name}"' if escaped == name else f"filename*=UTF-8''{escaped}"
    return {"Content-Disposition": f"attachment; {value}"}
