"""What the user has added to smolforge. All of it runs on the host."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from smolforge.events.orders import Amount
from smolforge.seams import UsageError

PROJECT_TOOLS = ".smolforge/tools"


class Address(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An [mcp.NAME] table as it was written. It may hold secrets, so it is never stored."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    tools: tuple[str, ...] | None = None
    timeout: Amount | None = None


@dataclass(frozen=True)
class McpServer:
    name: str
    folder: Path  # of the file that names it, so that no file of an untrusted project is in its way
    address: Address = field(repr=False)


class Extensions(msgspec.Struct, frozen=True):
    tool_files: tuple[Path, ...] = ()
    servers: tuple[McpServer, ...] = ()


def tool_files(folder: Path) -> list[Path]:
    """The files of a tools folder, less its helpers and tests."""
    try:
        names = sorted(path.name for path in folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UsageError(f"Cannot read {folder}: {error.strerror}.") from None
    return [folder / name for name in names if name.endswith(".py") and not name.startswith(("_", ".", "test_"))]


def servers(tables: object, file: Path) -> dict[str, McpServer]:
    """The servers of a file's `mcp` key, by name."""
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise UsageError(f"{file}: an MCP server is a table, such as [mcp.time].")
    return {name: McpServer(name, file.parent, _address(t, f"{file}: [mcp.{name}]")) for name, t in tables.items()}


def _address(table: Mapping[str, object], where: str) -> Address:
    if unknown := sorted(table.keys() - set(Address.__struct_fields__)):
        raise UsageError(f"{where} has no field `{unknown[0]}`. Its fields are {', '.join(Address.__struct_fields__)}.")
    try:
        address = msgspec.convert(table, Address, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where} is not valid. {str(error).replace('$.', '')}.") from None
    if bool(address.command) == bool(address.url):
        raise UsageError(f"{where} needs either `command` or `url`.")
    if address.headers if address.command else address.args or address.env:
        raise UsageError(f"{where}: `args` and `env` go with `command`, and `headers` with `url`.")
    if address.url and not re.match(r"(?i)https?://|\$\{", address.url):
        raise UsageError(f"{where}: `url` must start with http:// or https://.")
    return address
