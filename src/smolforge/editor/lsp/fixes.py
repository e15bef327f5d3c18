"""The code action: run the agent, and offer its change if that has passed."""

import asyncio
import traceback
from collections.abc import Mapping
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException

import smolforge
from smolforge.editor.lsp.client import Client
from smolforge.editor.lsp.job import Job, Order
from smolforge.editor.lsp.requests import request_for
from smolforge.seams import ConflictError, SmolforgeError, UsageError
from smolforge.text import shorten

FIX, STOP = "smolforge.fix", "smolforge.stop"
TITLE = "Fix with smolforge"
APPLY, KEEP, DISCARD = "Apply", "Keep for later", "Discard"


class Fixes:
    """One run at a time."""

    def __init__(self, client: Client, options: Mapping[str, object]) -> None:
        self._client, self._options = client, dict(options)
        self._job: Job | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        kind, uri = types.CodeActionKind.QuickFix, params.text_document.uri
        if params.context.only and kind not in params.context.only:
            return []
        if self._job:  # few editors have a way to cancel from the progress bar
            return [types.CodeAction("Stop smolforge", kind, command=types.Command("Stop smolforge", STOP))]
        if (document := self._client.document(uri)) is None:
            return []
        path = document.path.relative_to(self._client.root_of(document.path) or document.path.parent)
        request = request_for(str(path), document.text, params.range.start.line, params.context.diagnostics)
        command = types.Command(TITLE, FIX, arguments=[uri, request])
        return [types.CodeAction(TITLE, kind, params.context.diagnostics or None, command=command)] if request else []

    def start(self, uri: str, request: str) -> None:
        """Returns at once, since editors give a command little time."""
        try:
            self._job = Job(order := self._order(uri, request))
        except UsageError as error:
            self._client.tell(str(error), types.MessageType.Error)
            return
        task = asyncio.create_task(self._fix(self._job, Path(order.root)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        if self._job:
            self._job.cancel()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _order(self, uri: str, request: str) -> Order:
        if self._job:
            raise UsageError("A fix is already running. Wait for it, or stop it.")
        if (document := self._client.document(uri)) is None or not document.path.is_file():
            raise UsageError("A fix needs a file that is open, and has been saved at least once.")
        if (root := self._client.root_of(document.path)) is None:
            raise UsageError(f"{document.path} is in none of the editor's folders. Open its project's folder.")
        texts = {path: each.text for path, each in self._client.unsaved(root).items()}
        return Order(request, str(root), str(document.path.relative_to(root)), texts, self._options)

    async def _fix(self, job: Job, root: Path) -> None:
        client = self._client
        try:
            try:
                async with client.progress_bar(TITLE, job.cancel) as report:
                    await job.carry_out(report, client.mention)
            finally:
                self._job = None
            if job.is_cancelled:
                client.tell("Stopped." + f" To go on: smolforge resume {job.run}" * bool(job.run))
            else:
                await self._settle(await asyncio.to_thread(lambda: smolforge.load(job.run)), root)
        except (ConflictError, JsonRpcException) as error:
            way_out = f"Save your files, then try: smolforge apply {job.run}"
            client.tell(f"Run {job.run} passed, but was not applied. {error} {way_out}", types.MessageType.Warning)
        except SmolforgeError as error:
            client.tell(str(error), types.MessageType.Error)
        except Exception as error:  # nobody awaits this task, so a bug would otherwise look like a run with no end
            traceback.print_exc()
            client.tell(f"The fix ended with {error!r}. The LSP log has the traceback.", types.MessageType.Error)

    async def _settle(self, result: "smolforge.Result", root: Path) -> None:
        from smolforge import buffers

        client, run = self._client, result.run
        if result.verdict != "passed" or not (tree := await asyncio.to_thread(buffers.passed_tree, run)):
            client.tell(_why_not(result), types.MessageType.Warning)
            return
        files = shorten(", ".join(f"{file.path} ({file.status})" for file in result.files), 300)
        answer = await client.ask(f"Run {run} passed. {result.reason}\nThe change: {files}", APPLY, KEEP, DISCARD)
        if answer == APPLY:
            await self._apply(run, tree, root)
        elif answer == DISCARD:
            await asyncio.to_thread(result.discard)
            client.tell(f"Discarded run {run}.")
        else:
            client.tell(f"Nothing has changed. To read it: smolforge diff {run}. To take it: smolforge apply {run}")

    async def _apply(self, run: str, tree: str, root: Path) -> None:
        from smolforge import buffers
        from smolforge.editor.lsp.edits import workspace_edit

        client, abilities = self._client, self._client.client_capabilities.workspace
        if not (abilities and abilities.apply_edit):
            raise ConflictError("This editor takes no edits from a server.")
        documents = None
        while documents != (now := client.documents(root)):  # not every editor checks the versions in an edit
            documents, texts = now, {path: each.text for path, each in client.unsaved(root).items()}
            changes = await asyncio.to_thread(buffers.changes, run, tree, texts)
        edit = workspace_edit(root, changes, now, abilities.workspace_edit, client.encoding)
        done = await client.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, TITLE))
        if not done.applied:
            raise ConflictError(f"The editor refused the edit: {done.failure_reason or 'it gave no reason'}.")
        await asyncio.to_thread(buffers.record_applied, run, tree)
        merged = ", ".join(change.path for change in changes if change.is_merged)
        untested = f" It was merged with your later edits to {merged}, which were not tested." * bool(merged)
        unsaved = shorten(", ".join(change.path for change in changes if change.after is not None), 300)
        client.tell(f"Applied run {run}." + f" Save {unsaved} to keep it." * bool(unsaved) + untested)


def _why_not(result: "smolforge.Result") -> str:
    if result.stopped == "provider":
        return f"Run {result.run} stopped: {result.stop_reason} To go on: smolforge resume {result.run}"
    return (
        f"Run {result.run} is {result.verdict}, so it is not offered. {result.reason} See: smolforge show {result.run}"
    )
