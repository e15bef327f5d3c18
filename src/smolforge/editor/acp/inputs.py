"""Reads what an editor sends: a prompt with its attachments, a folder, and MCP servers."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from smolforge.events import Notice
from smolforge.extensions import Address, McpServer
from smolforge.seams import UsageError
from smolforge.text import decode, quote

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
Server = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def folder_of(cwd: str) -> Path:
    """As the editor spells it, since it knows files by that name."""
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise UsageError(f"{cwd!r} is not the full path of a folder. Open the project's folder in the editor.")
    return Path(os.path.normpath(cwd))


def message_of(blocks: Sequence[Block], folder: Path) -> tuple[str, list[Notice]]:
    """The user's words, with the project's files as @mentions. Other context follows, marked as not their words."""
    said, context, notices = "", list[str](), list[Notice]()
    is_after_text = False
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                said += "\n\n" * is_after_text + text
            case schema.ResourceContentBlock(uri=uri):
                path, lines = _located(uri, folder)
                said = _joined(said, f'@"{path}"{lines}' if path else uri)
                if not path and uri.startswith("file:"):
                    notices.append(Notice(f"{uri} is not in the project, so the model has only its name."))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text)):
                path, lines = _located(uri, folder)
                if path and not lines and _is_saved(folder / path, text):
                    said = _joined(said, f'@"{path}"')
                else:
                    said = _joined(said, name := path + lines if path else uri)
                    context.append(_quoted(name, text))
            case _:
                notices.append(Notice("An attachment that is not text was left out."))
        is_after_text = isinstance(block, schema.TextContentBlock)
    return "\n\n".join([said.strip(" ") if len(blocks) > 1 else said, *context]), notices


def servers_of(given: Sequence[Server], folder: Path) -> tuple[tuple[McpServer, ...], list[Notice]]:
    servers, notices = [], []
    for server in given:
        match server:
            case schema.McpServerStdio():
                env = {variable.name: _literal(variable.value) for variable in server.env}
                address = Address(_literal(server.command), tuple(map(_literal, server.args)), env)
            case schema.HttpMcpServer():
                headers = {header.name: _literal(header.value) for header in server.headers}
                address = Address(url=_literal(server.url), headers=headers)
            case _:
                notices.append(Notice(f"mcp.{server.name} is left out. Only stdio and streamable HTTP are supported."))
                continue
        servers.append(McpServer(server.name, folder, address))
    return tuple(servers), notices


def _literal(value: str) -> str:
    """In a settings file, ${NAME} would stand for a variable."""
    return value.replace("${", "$${")


def _joined(said: str, name: str) -> str:
    return f"{said.removesuffix(' ')} {name} " if said else f"{name} "


def _located(uri: str, folder: Path) -> tuple[str, str]:
    """The path within the project, if it is in it, and the lines of a selection. Not every editor escapes a path."""
    with suppress(ValueError):
        parts = urlsplit(uri)
        if parts.scheme == "file" and parts.netloc in ("", "localhost"):
            path = Path(os.path.realpath(whole if os.path.exists(whole := uri[7:]) else unquote(parts.path)))
            name = str(path.relative_to(os.path.realpath(folder)))
            lines = re.fullmatch(r"L(\d{1,9})(?:[:-]L?(\d{1,9}))?", parts.fragment)
            if name.isprintable() and '"' not in name:
                return name + "/" * path.is_dir(), f":{lines[1]}-{lines[2] or lines[1]}" if lines else ""
    return "", ""


def _is_saved(path: Path, text: str) -> bool:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= 4 * len(text) + 4:
            return decode(path.read_bytes()) == decode(text.encode(errors="replace"))
    return False


def _quoted(name: str, text: str) -> str:
    """The fence keeps a decorator in it from being read as a mention."""
    lines = decode(text.encode(errors="replace")).removesuffix("\n").split("\n")
    return quote([f"{' '.join(name.split())}, as the editor has it:", "```", *lines, "```"])
