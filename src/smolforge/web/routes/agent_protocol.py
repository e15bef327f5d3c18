"""The Agent Protocol, version 1. A task is a run that its first step starts, and each step waits on that run."""

import hashlib
import posixpath
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace
from starlette.responses import Response

import smolforge
from smolforge import downloads, intent
from smolforge.events import Record
from smolforge.web.reading import Upload
from smolforge.web.refusals import Refusal, invalid, not_found
from smolforge.web.routes import runs
from smolforge.web.routes.review import attachment
from smolforge.web.routing import Table
from smolforge.web.schemas import NewRun, Options, Text
from smolforge.web.site import Site
from smolforge.worker import BUSY, StateError, Status

T = TypeVar("T")

MAX_UPLOADS = 1000  # for a task

route = Table("agent protocol", "/ap/v1/agent/tasks")


class Prompt(Record, frozen=True):
    input: str | None = None
    additional_input: dict[str, Any] | None = None


class Artifact(Record, frozen=True):
    artifact_id: str
    agent_created: bool
    file_name: str
    relative_path: str

    @property
    def path(self) -> str:
        return posixpath.join(self.relative_path, self.file_name)


class Task(Record, frozen=True):
    task_id: str
    input: str | None
    additional_input: dict[str, Any]
    artifacts: tuple[Artifact, ...]


class Step(Record, frozen=True):
    task_id: str
    step_id: str
    input: str | None
    additional_input: dict[str, Any]
    name: str
    status: Literal["created", "running", "completed"]
    output: str
    additional_output: dict[str, Any]
    artifacts: tuple[Artifact, ...]
    is_last: bool


class Paging(Record, frozen=True):
    current_page: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 1
    page_size: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 10


class Pagination(Record, frozen=True):
    total_items: int
    total_pages: int
    current_page: int
    page_size: int


class Tasks(Record, frozen=True):
    tasks: tuple[Task, ...]
    pagination: Pagination


class Steps(Record, frozen=True):
    steps: tuple[Step, ...]
    pagination: Pagination


class Artifacts(Record, frozen=True):
    artifacts: tuple[Artifact, ...]
    pagination: Pagination


class _Extras(Record, frozen=True):
    """What `additional_input` may say. Clients put keys of their own beside these."""

    dir: str = ""
    criteria: tuple[str, ...] = ()
    options: Options = Options()
    apply: bool | None = None


class _StepExtras(Record, frozen=True):
    wait: Annotated[float, msgspec.Meta(ge=0, le=600)] = 20  # seconds: under the timeouts of most clients and proxies


class _Kept(Record, frozen=True):
    task: Task  # with the uploads as its only artifacts
    dir: str
    run: str = ""


@route("POST", "")
def create_task(site: Site, body: Prompt) -> Task:
    """Make a task. Nothing runs until its first step."""
    task = Task(str(uuid.uuid4()), body.input, body.additional_input or {}, ())
    extras = _extras(task, _Extras)
    site.policy.for_start(extras.options)
    _keep(site, _Kept(task, str(site.policy.folder(extras.dir))))
    return task


@route("GET", "")
def list_tasks(site: Site, query: Paging) -> Tasks:
    """The tasks, oldest first."""
    with site.ledger.transaction() as db:
        rows = db.execute("SELECT id, dir FROM tasks ORDER BY rowid").fetchall()
    ids, pagination = _page([id for id, folder in rows if site.policy.covers(folder)], query)
    return Tasks(tuple(get_task(site, id) for id in ids), pagination)


@route("GET", "/{task_id}")
def get_task(site: Site, task_id: str) -> Task:
    """A task, with its uploads and the files that it has added or changed."""
    kept = _kept(site, task_id)
    made = _made(_result(site.status(kept.run))) if kept.run else ()
    return replace(kept.task, artifacts=(*kept.task.artifacts, *made))


@route("POST", "/{task_id}/steps", slow=True)
def execute_step(site: Site, task_id: str, body: Prompt) -> Step:
    """Start the task or tell it something, and wait a while for it. Repeat this until `is_last`."""
    wait = _extras(body, _StepExtras).wait
    with site.ledger.turn(f"task {task_id[:40]}"):
        run = _advance(site, _kept(site, task_id), (body.input or "").strip())
    deadline = time.monotonic() + wait
    while run.state in ("queued", "running") and time.monotonic() < deadline and not site.hub.closing.wait(0.1):
        run = site.status(run.run)
    result = _result(run)
    if result:
        output = f"{result.summary}\n\nVerdict: {result.verdict}. {result.reason} {run.error}".strip()
    elif run.question:
        output = "\n- ".join([run.question.question, *run.question.options])
    else:
        output = run.error or f"The run is {run.state}."
    step = Step(
        task_id=task_id,
        step_id=str(uuid.uuid4()),
        input=body.input,
        additional_input=body.additional_input or {},
        name=run.state,
        status="completed",
        output=output,
        additional_output={"run": run.run, "state": run.state, "verdict": run.verdict},
        artifacts=_made(result),
        is_last=run.state not in BUSY,
    )
    with site.ledger.transaction() as db:
        db.execute("INSERT INTO steps VALUES (?, ?, ?)", (step.step_id, task_id, msgspec.json.encode(step)))
    return step


@route("GET", "/{task_id}/steps")
def list_steps(site: Site, task_id: str, query: Paging) -> Steps:
    """A task's steps, oldest first."""
    _kept(site, task_id)
    with site.ledger.transaction() as db:
        ids = [id for (id,) in db.execute("SELECT id FROM steps WHERE task = ? ORDER BY rowid", (task_id,))]
    shown, pagination = _page(ids, query)
    return Steps(tuple(get_step(site, task_id, id) for id in shown), pagination)


@route("GET", "/{task_id}/steps/{step_id}")
def get_step(site: Site, task_id: str, step_id: str) -> Step:
    """One step."""
    _kept(site, task_id)
    with site.ledger.transaction() as db:
        if row := db.execute("SELECT body FROM steps WHERE task = ? AND id = ?", (task_id, step_id)).fetchone():
            return msgspec.json.decode(row[0], type=Step)
    raise not_found(f"This task has no step {step_id[:40]!r}.")


@route("GET", "/{task_id}/artifacts")
def list_artifacts(site: Site, task_id: str, query: Paging) -> Artifacts:
    """A task's uploads, and the files that it has added or changed."""
    return Artifacts(*_page(get_task(site, task_id).artifacts, query))


@route("POST", "/{task_id}/artifacts")
def upload_artifact(site: Site, task_id: str, upload: Upload) -> Artifact:
    """Give a task a file before its first step. It then works on its uploads alone, in a folder of its own."""
    parts = [part for part in f"{upload.relative_path}/{upload.name}".split("/") if part not in ("", ".")]
    is_named = posixpath.basename(upload.name) not in ("", ".")
    if not is_named or any(part.lower() in ("..", ".git") or not part.isprintable() for part in parts):
        raise invalid("An upload needs a file name, and a path without .., .git or control characters.")
    artifact = _artifact("/".join(parts), agent_created=False)
    with site.ledger.turn(f"task {task_id[:40]}"):
        kept = _kept(site, task_id)
        if kept.run or _extras(kept.task, _Extras).dir:
            raise StateError("Files can be uploaded only before the first step, to a task that names no `dir`.")
        if len(uploads := tuple(dict.fromkeys((*kept.task.artifacts, artifact)))) > MAX_UPLOADS:
            raise Refusal(413, "too_large", f"A task takes {MAX_UPLOADS:,} files. Serve their folder with -C instead.")
        folder = site.policy.uploads / task_id
        try:
            (folder / artifact.relative_path).mkdir(parents=True, exist_ok=True)
            (folder / artifact.path).write_bytes(upload.data)
        except (OSError, RecursionError) as error:
            raise invalid(f"Cannot store {artifact.path[:200]}: {getattr(error, 'strerror', 'too deep')}.") from None
        _keep(site, _Kept(replace(kept.task, artifacts=uploads), str(folder)))
    return artifact


@route("GET", "/{task_id}/artifacts/{artifact_id}", gives="application/octet-stream")
def download_artifact(site: Site, task_id: str, artifact_id: str) -> Response:
    """The content of an artifact."""
    for artifact in get_task(site, task_id).artifacts:
        if artifact.artifact_id == artifact_id:
            kept = _kept(site, task_id)
            data = downloads.file(kept.run, artifact.path) if artifact.agent_created else _uploaded(kept, artifact)
            return Response(data, headers=attachment(artifact.file_name), media_type="application/octet-stream")
    raise not_found(f"This task has no artifact {artifact_id[:40]!r}.")


def _advance(site: Site, kept: _Kept, text: str) -> Status:
    asked = (kept.task.input or "").strip()
    text = "" if text == asked else text  # some clients repeat the task in every step
    if not kept.run:
        extras, request = _extras(kept.task, _Extras), intent.clean_request(f"{asked}\n\n{text}")
        new = NewRun(request, criteria=extras.criteria, options=extras.options, apply=extras.apply, plan_first=False)
        folder = Path(kept.dir) if kept.task.artifacts else site.policy.folder(kept.dir)
        run = runs.start(site, new, folder, f"task:{kept.task.task_id}")
        _keep(site, replace(kept, run=run.run))
        return run
    if (run := site.status(kept.run)).state == "waiting_for_answer":
        return runs.answer(site, run, Text(text)) if text or _was_shown(site, kept) else run
    return runs.send_message(site, run, Text(text)) if text else run


def _was_shown(site: Site, kept: _Kept) -> bool:
    """Whether the last step gave the model's question. Only then does silence leave the choice to the model."""
    query = "SELECT body FROM steps WHERE task = ? ORDER BY rowid DESC LIMIT 1"
    with site.ledger.transaction() as db:
        row = db.execute(query, (kept.task.task_id,)).fetchone()
    return bool(row) and msgspec.json.decode(row[0], type=Step).name == "waiting_for_answer"


def _extras(given: Task | Prompt, kind: type[T]) -> T:
    try:
        return msgspec.convert(given.additional_input or {}, kind)
    except msgspec.ValidationError as error:
        raise invalid(f"`additional_input` is not valid: {str(error)[:500]}.") from None


def _keep(site: Site, kept: _Kept) -> None:
    query = "INSERT INTO tasks VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET dir = excluded.dir, body = excluded.body"
    with site.ledger.transaction() as db:
        db.execute(query, (kept.task.task_id, kept.dir, msgspec.json.encode(kept)))


def _kept(site: Site, task_id: str) -> _Kept:
    with site.ledger.transaction() as db:
        row = db.execute("SELECT dir, body FROM tasks WHERE id = ?", (task_id,)).fetchone()
    if row and site.policy.covers(row[0]):
        return msgspec.json.decode(row[1], type=_Kept)
    raise not_found(f"There is no task {task_id[:40]!r}.")


def _result(run: Status) -> smolforge.Result | None:
    return smolforge.load(run.run) if run.started and run.state not in BUSY else None


def _made(result: smolforge.Result | None) -> tuple[Artifact, ...]:
    files = result.files if result else ()
    return tuple(_artifact(file.path, agent_created=True) for file in files if file.status != "deleted")


def _artifact(path: str, *, agent_created: bool) -> Artifact:
    folder, name = posixpath.split(path)
    return Artifact(hashlib.sha256(f"{agent_created} {path}".encode()).hexdigest()[:32], agent_created, name, folder)


def _uploaded(kept: _Kept, artifact: Artifact) -> bytes:
    """An applied change may have put a link in the file's place."""
    path = Path(kept.dir, artifact.path)
    try:
        if path.resolve() == path:
            return path.read_bytes()
    except (OSError, RuntimeError):
        pass
    raise not_found(f"{artifact.path} is no longer in the task's folder.")


def _page(items: Sequence[T], paging: Paging) -> tuple[tuple[T, ...], Pagination]:
    number, size = paging.current_page, paging.page_size
    return tuple(items[(number - 1) * size : number * size]), Pagination(
        len(items), -(-len(items) // size), number, size
    )
