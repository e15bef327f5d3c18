"""Settings from flags, SMOLFORGE_* variables, the project's smolforge.toml and the user's config, in that order."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from smolforge.events import Notice, Settings, Stack
from smolforge.extensions import PROJECT_TOOLS, Extensions, McpServer, servers, tool_files
from smolforge.seams import Emit, UsageError
from smolforge.text import decode

PROJECT_FILE = "smolforge.toml"
MAX_CONFIG_BYTES = 2**20

_FIELDS = tuple(name for name in Settings.__struct_fields__ if name != "on_trust")
_LISTS = ("allow_host", "allow_test_changes", "include", "read", "write", "tool")
_DEFAULTS = Settings()
# What any project may set: it only ever acts inside the sandbox. Limits may be lowered, too.
_OPEN = {"check", "no_check", "stack", "stacks", "strategy", "tests_first", "allow_test_changes", "ignore_failing"}
_EXTENSIONS = ("mcp", "tool")  # read from the files at each start, and never stored


def home() -> Path:
    """Where all state lives."""
    if given := os.environ.get("SMOLFORGE_HOME"):
        return Path(given).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("smolforge")


def user_file() -> Path:
    if os.environ.get("SMOLFORGE_HOME"):
        return home() / "config.toml"
    from platformdirs import user_config_path

    return user_config_path("smolforge") / "config.toml"


def read(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def for_project(root: Path, options: Mapping[str, object], emit: Emit) -> Settings:
    """The settings for a new run. A mistake in its extensions is found now, while there is no run yet."""
    tools = [PROJECT_TOOLS] if os.path.isdir(root / PROJECT_TOOLS) else []
    settings = load(root, read(root / PROJECT_FILE), options, emit, tools)
    extensions(root, settings, emit)
    return settings


def load(
    root: Path, project: bytes | None, options: Mapping[str, object], emit: Emit, folders: Sequence[str] = ()
) -> Settings:
    """The settings for the project at `root`, whose own file holds `project`. Its `folders` need trust as well."""
    (user, is_trusted), origin = _user(root), str(root / PROJECT_FILE)
    own = _parse(project, origin)
    base = override(_DEFAULTS, _settings_in(user), str(user_file()))
    wanted = override(base, _settings_in(own), origin)
    if own.pop("hide", None) is not None:  # it could as well uncover what the user hid
        emit(Notice(f"{PROJECT_FILE} sets hide, which is ignored. Set it in {user_file()}."))

    def settled(values: Mapping[str, object]) -> Settings:
        settings = override(base, _settings_in(values), origin)
        for name in _FIELDS:
            variable = f"SMOLFORGE_{name.upper()}"
            if name not in ("stacks", "hide") and (text := os.environ.get(variable)):
                settings = override(settings, {name: text.split(",") if name in _LISTS else text}, variable)
        return override(settings, options, "")

    is_blinkered = bool(settled({}).read)
    guarded = [name for name in own if not _needs_no_trust(name, wanted, base, is_blinkered=is_blinkered)]
    wary = settled({name: own[name] for name in own if name not in guarded})
    if is_trusted:
        settings = settled(own)
        on_trust = tuple(name for name in _FIELDS if getattr(settings, name) != getattr(wary, name))
        return msgspec.structs.replace(settings, on_trust=on_trust)
    if ignored := [*[f"{', '.join(guarded)} in {PROJECT_FILE}"] * bool(guarded), *folders]:
        emit(Notice(f"Ignoring {' and '.join(ignored)}, since this project is not trusted. {_how(root)}"))
    return wary


def resumed(root: Path, stored: Settings, options: Mapping[str, object], emit: Emit) -> Settings:
    """A run's settings with new options, less what it was given on a trust that has been taken back."""
    settings = override(stored, options, "")
    if not settings.on_trust or _user(root)[1]:
        return settings
    if "include" in settings.on_trust:
        raise UsageError(f"This run sees files that {PROJECT_FILE} included, and that needs trust. {_how(root)}")
    mine, lapsed = load(root, None, {}, emit), ", ".join(settings.on_trust)
    emit(Notice(f"This project is no longer trusted, so your own settings hold for {lapsed}. {_how(root)}"))
    stored = msgspec.structs.replace(stored, **{name: getattr(mine, name) for name in stored.on_trust}, on_trust=())
    return override(stored, options, "")


def extensions(root: Path, settings: Settings, emit: Emit) -> Extensions:
    """As things stand now, in the user's real folder: what the model writes in its copy never runs on the host."""
    user, is_trusted = _user(root)
    places = [(user_file(), user, user_file().parent / "tools")]
    if is_trusted:
        file = root / PROJECT_FILE
        places.append((file, _parse(read(file), str(file)), root / PROJECT_TOOLS))
    files, found = list(map(Path, settings.tool)), dict[str, McpServer]()
    for file, table, folder in places:
        named = override(_DEFAULTS, {"tool": table.get("tool")}, str(file), file.parent).tool
        files += [*map(Path, named), *tool_files(folder)]
        found |= servers(table.get("mcp", {}), file)
    return Extensions(tuple({os.path.realpath(path): path for path in files}.values()), tuple(found.values()))


def override(settings: Settings, values: Mapping[str, object], origin: str, folder: Path = Path()) -> Settings:
    """Settings with these values in place. `origin` is their source, empty for options; paths start at `folder`."""
    values = {name: value for name, value in values.items() if value is not None and value != ()}
    changes: dict[str, Any] = {}
    for name, value in values.items():
        where = f"{origin}: `{name}`" if origin else f"--{name.replace('_', '-')}"
        if name not in _FIELDS:
            from difflib import get_close_matches

            hint = "".join(f" Did you mean `{near}`?" for near in get_close_matches(name, _FIELDS, 1))
            raise UsageError(f"{where} is not a setting.{hint}")
        if isinstance(getattr(_DEFAULTS, name), tuple) and isinstance(value, str):
            value = [value]
        try:
            changes[name] = getattr(msgspec.convert({name: value}, Settings, strict=False), name)
            msgspec.json.encode(changes[name])
        except (msgspec.ValidationError, UnicodeError) as error:
            raise UsageError(f"{where} is not valid. {_explain(name, error)}") from None
    if any(not command.strip() or "\0" in command for command in changes.get("check", ())):
        raise UsageError(f"{origin or '--check'}: a check must be a command. To run none, use --no-check.")
    if changes.get("check") and changes.get("no_check"):
        raise UsageError(f"{origin or 'The options'} both name a check and turn checks off. Choose one.")
    # What goes with a value gives way when a stronger source replaces that value.
    if changes.get("check"):
        changes["no_check"] = False
    for name in tied_to_model(settings.model, changes.get("model")):
        changes.setdefault(name, None)
    tools = [os.path.abspath(folder / os.path.expanduser(path)) for path in changes.get("tool", ())]
    if not origin and (missing := [path for path in tools if not os.path.isfile(path)]):
        raise UsageError(f"--tool: there is no file {missing[0]}. Name a Python file.")
    if any("\0" in path for path in tools):
        raise UsageError(f"{origin}: `tool` must name files.")
    if any(not command.strip() or "\0" in command for command in changes.get("setup", ())):
        raise UsageError(f"{origin or '--setup'}: a set-up step must be a command.")
    changes["setup"] = tuple(dict.fromkeys((*settings.setup, *map(str.strip, changes.get("setup", ())))))
    if (changes.get("image", settings.image) or changes["setup"]) and changes.get(
        "sandbox", settings.sandbox
    ) == "auto":
        changes["sandbox"] = "container"
    changes["tool"] = tuple(dict.fromkeys((*settings.tool, *tools)))
    changes["on_trust"] = tuple(name for name in settings.on_trust if name not in values or name == "setup")
    changes["stacks"] = (*changes.get("stacks", ()), *settings.stacks)
    return msgspec.structs.replace(settings, **changes)


def tied_to_model(old: object, new: object) -> tuple[str, ...]:
    """The settings that lapse when one model replaces another. A key must not stray from its proxy to the vendor."""
    if not (old and new) or old == new:
        return ()
    keeps_endpoint = str(new).partition(":")[0] in (str(old).partition(":")[0], "chat", "responses")
    return ("context_window",) if keeps_endpoint else ("context_window", "base_url")


def _user(root: Path) -> tuple[dict[str, Any], bool]:
    """The user's file, and whether it trusts the project."""
    user = _parse(read(user_file()), str(user_file()))
    trusted = user.pop("trusted", [])
    if not (isinstance(trusted, list) and all(isinstance(folder, str) and "\0" not in folder for folder in trusted)):
        raise UsageError(f'{user_file()}: `trusted` must be a list of folders, such as ["~/code/app"].')
    # From the current folder, "." would trust whichever project one happens to be in.
    return user, any(str(root) == os.path.realpath(user_file().parent / os.path.expanduser(f)) for f in trusted)


def _how(root: Path) -> str:
    return f"To allow that, add {json.dumps(str(root))} to `trusted` in {user_file()}."


def _settings_in(table: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in table.items() if name not in _EXTENSIONS}


def _needs_no_trust(name: str, wanted: Settings, current: Settings, *, is_blinkered: bool) -> bool:
    if name in _OPEN or name in _EXTENSIONS:
        return name in _OPEN
    new, old = getattr(wanted, name), getattr(current, name)
    if new == old:
        return True
    if name in ("read", "write"):  # what may be written may be read, so `write` would widen the user's `read`
        return not old and not (name == "write" and is_blinkered)
    if isinstance(old, bool):
        return name == "no_shell" and bool(new)
    old = old or 1 if name == "attempts" else old
    return isinstance(old, int | float) and bool(new <= old)


def _explain(name: str, error: Exception) -> str:
    field = next(field for field in msgspec.structs.fields(Settings) if field.name == name)
    choices = re.findall(r"'(\w+)'", str(field.type))
    return f"Use one of {', '.join(choices)}." if choices else f"{str(error).removesuffix(f' - at `$.{name}`')}."


def _parse(data: bytes | None, origin: str) -> dict[str, Any]:
    if data is None:
        return {}
    if len(data) > MAX_CONFIG_BYTES:
        raise UsageError(f"{origin} is over {MAX_CONFIG_BYTES >> 20} MB, far more than any settings need.")
    import tomllib

    try:
        table = _with_underscores(tomllib.loads(decode(data)), origin)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{origin} is not valid TOML: {error}.") from None
    stacks = table.get("stacks", {})
    if not (isinstance(stacks, dict) and all(isinstance(fields, dict) for fields in stacks.values())):
        raise UsageError(f"{origin}: a stack is a table, such as [stacks.ruby].")
    for name, fields in stacks.items():
        if unknown := sorted(fields.keys() - set(Stack.__struct_fields__)):
            known = ", ".join(Stack.__struct_fields__[1:])
            raise UsageError(f"{origin}: [stacks.{name}] has no field `{unknown[0]}`. Its fields are {known}.")
    if stacks:
        table["stacks"] = [{**fields, "name": name} for name, fields in stacks.items()]
    else:
        table.pop("stacks", None)
    return table


def _with_underscores(table: dict[str, Any], origin: str) -> dict[str, Any]:
    """Keys may be spelled as the flags are."""
    renamed = {name.replace("-", "_"): value for name, value in table.items()}
    if len(renamed) < len(table):
        raise UsageError(f"{origin} sets one value twice, with - and with _. Remove one.")
    return renamed
