"""Turn a KIND:NAME into a model, importing only what that kind needs."""

import os
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from smolforge.models.kinds import KINDS, default_model, ollama_host, url_of
from smolforge.seams import Emit, Model, UsageError

__all__ = ["check_model", "default_model", "describe", "open_model"]

_ANTHROPIC_VERSION = "2026-10-21"
_ROUTES = r"/chat/completions$|(?<=/v1)/(responses|messages)$|(?<=/api)/chat$|(?<=/v1beta)/models$"
_LOCAL_MODULES = ("gguf", "huggingface_hub", "numpy", "xllamacpp")


def open_model(name: str | None, *, base_url: str | None, window: int | None, home: Path, emit: Emit) -> Model:
    """A model that is ready to answer. None is the built-in default, downloaded on first use."""
    check_model(name, base_url)
    if window is not None and window < 1:
        raise UsageError(f"--context-window must be a positive number of tokens, not {window}.")
    kind, model = _split(name)
    if kind == "local":
        from smolforge.models.local.model import open_local

        return open_local(model, window, home / "models", emit)

    return _open_remote(kind, model, url_of(kind, base_url), window, emit)


def check_model(name: str | None, base_url: str | None) -> None:
    """Raise UsageError for whatever can be seen to be wrong without a network or a child process."""
    kind, model = _split(name)
    if name is None and base_url:
        raise UsageError("--base-url needs the name of a model that it serves: add --model chat:NAME.")
    if kind == "local":
        _check_local(model)
        return
    key, variable = KINDS[kind].key, KINDS[kind].key_variable
    if base_url:
        _check_url(base_url, "--base-url", variable)
    elif kind == "ollama":
        _check_url(ollama_host(), "OLLAMA_HOST", variable)
    elif not KINDS[kind].url:
        raise UsageError(f"{name} needs an endpoint: add --base-url, such as http://localhost:8080/v1.")
    elif os.environ.get(elsewhere := KINDS[kind].url_variable, "").strip():
        raise UsageError(
            f"{elsewhere} is set, so {variable} may not be meant for {urlsplit(KINDS[kind].url).netloc}. "
            f'Say where to go with --base-url "${elsewhere}", or use --model local.'
        )
    elif not key:
        raise UsageError(f"{name} needs a key: set {variable}, or add --base-url for a proxy that holds it.")
    if not re.fullmatch(r"[!-~]*", key):
        raise UsageError(f"{variable} holds a space or a character that no key has. Copy the key again.")


def describe(name: str | None, base_url: str | None, home: Path) -> str:
    """One line on what a run would use, without touching the network. Raises as `check_model` does."""
    check_model(name, base_url)
    kind, model = _split(name)
    if kind == "local":
        from smolforge.models.local import cache

        return cache.describe(model, home / "models")
    key = f"key from {KINDS[kind].key_variable}" if KINDS[kind].key else "no key"
    return f"{kind}:{model} at {url_of(kind, base_url)} ({key})"


def _open_remote(kind: str, model: str, url: str, window: int | None, emit: Emit) -> Model:
    from smolforge.models.transport import Endpoint

    endpoint = Endpoint(
        url,
        KINDS[kind].key,
        KINDS[kind].key_variable,
        headers={"anthropic-version": _ANTHROPIC_VERSION} if kind == "anthropic" else None,
        key_header="x-goog-api-key" if kind == "gemini" else "",
    )
    match kind:
        case "anthropic":
            from smolforge.models.anthropic import MessagesModel

            return MessagesModel(kind, model, endpoint, window)
        case "gemini":
            from smolforge.models.gemini import GeminiModel

            return GeminiModel(kind, model, endpoint, window)
        case "ollama":
            from smolforge.models.ollama import open_ollama

            return open_ollama(model, endpoint, window, emit)
        case "openai" | "responses":
            from smolforge.models.responses import ResponsesModel

            return ResponsesModel(kind, model, endpoint, window)
        case _:
            from smolforge.models.chat import ChatModel

            return ChatModel(kind, model, endpoint, window)


def _split(name: str | None) -> tuple[str, str]:
    if name is None or name == "local":
        return "local", ""
    if name in KINDS and KINDS[name].default:
        return name, KINDS[name].default
    kind, _, model = name.partition(":")
    if kind not in ("local", *KINDS) or not model.strip() or (kind != "local" and not model.isprintable()):
        raise UsageError(
            f"{name!r} is not a model. Write anthropic:NAME, openai:NAME, gemini:NAME or ollama:NAME; chat:NAME or "
            "responses:NAME with --base-url; or local: followed by a GGUF file or a Hugging Face repository."
        )
    return kind, model


def _check_url(url: str, option: str, key_variable: str) -> None:
    # The messages never repeat the URL, since it may hold a secret.
    if any(mark in url for mark in "@?#"):
        raise UsageError(
            f"{option} must not hold a user, a password or a query, because it may be stored with the run. "
            f"Put the key in {key_variable}."
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise UsageError(f"{option} is not an http or https URL. Write it like http://localhost:8080/v1.")
    if route := re.search(_ROUTES, parts.path.rstrip("/")):
        raise UsageError(f"{option} names a route, not the base of the API: remove {route[0]}.")


def _check_local(model: str) -> None:
    from smolforge.models.local.source import parse

    if model:
        parse(model)
    if not all(find_spec(module) for module in _LOCAL_MODULES):
        raise UsageError(
            f"The built-in model needs the 'local' extra. Install it with\n  {install_command('local')}\n"
            "or choose another model with --model."
        )


def install_command(extra: str) -> str:
    """Names the extra's own packages, so that it works however smolforge itself was installed."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    needed = [
        f"{requirement.name}{requirement.specifier}"
        for requirement in map(Requirement, requires("smolforge") or ())
        if requirement.marker and requirement.marker.evaluate({"extra": extra})
    ]
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *needed])
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return shlex.join(["pipx", "inject", "smolforge", *needed])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *needed])
