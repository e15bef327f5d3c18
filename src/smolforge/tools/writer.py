"""The tool that hands the writing of a file to a second, cheaper model."""

import json

from smolforge.events import Billed, Event, Progress, Slot, TextStreamed
from smolforge.prompts import prompt
from smolforge.seams import Prompt, ProviderError, ToolError, UsageError, UserMessage
from smolforge.text import shorten
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.files import FileTools
from smolforge.tools.function import FunctionTool

MAX_FILE = 40_000  # characters, since all of it is written again
MAX_CONTEXT = 60_000
MAX_DIFF = 4000


def offers(bench: Bench) -> list[Offer]:
    files = FileTools(bench.workshop)

    def quietly(event: Event) -> None:
        if not isinstance(event, TextStreamed):
            bench.log.emit(event)

    def delegate(path: str, instructions: str, context: tuple[str, ...] = ()) -> str:
        """Have a cheaper model write or rewrite one whole file; prefer it to `write` for long files. It sees only
        your instructions, that file and the `context` files. Check the diff that comes back."""
        before = files.text(path)
        if len(before or "") > MAX_FILE:
            raise ToolError(f"{path} is too long to be written again whole. Use edit.")
        shown = ""
        for other in dict.fromkeys(context):
            if (text := files.text(other)) is None:
                raise ToolError(f"There is no file {other}.")
            if len(shown := f"{shown}{_quoted(other, text)}\n\n") > MAX_CONTEXT:
                raise ToolError(f"The context files are over {MAX_CONTEXT:,} characters. Name fewer.")
        current = _quoted(path, before) if before else ""
        brief = prompt("writer", context=shown.strip(), current=current, instructions=instructions, path=path)
        bench.log.emit(Progress(f"Waiting for the writer of {path}"))
        try:
            request = Prompt("", (UserMessage(brief),), deadline=bench.deadline(), slot=Slot("file", path))
            reply = bench.services.open_writer().complete(request, quietly)
        except (ProviderError, UsageError, TimeoutError) as error:
            raise ToolError(f"The writer failed: {error} Write the file yourself.") from None
        bench.log.emit(Billed(reply.usage))
        if not reply.calls:
            raise ToolError("The writer gave no whole file, and nothing was written. Write it yourself.")
        wrote = files.write(path, json.loads(reply.calls[0].arguments)["content"])
        old, new = (before or "").splitlines(), (files.text(path) or "").splitlines()
        from difflib import unified_diff

        diff = "\n".join(list(unified_diff(old, new, n=1, lineterm=""))[2:])
        return f"{wrote}\n{shorten(diff, MAX_DIFF) or 'It is unchanged.'}"

    return [Offer(FunctionTool(delegate), "prompt")] if bench.settings.writer_model else []


def _quoted(path: str, text: str) -> str:
    fence = "```"
    while fence in text:
        fence += fence
    return f"{path}:\n{fence}\n{text.rstrip()}\n{fence}"
