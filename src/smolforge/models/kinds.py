"""What each kind of remote model needs: where it is, which key it takes, and what it runs by default."""

import os
import re

from msgspec import Struct

_OLLAMA_PORT = 11434


class Kind(Struct, frozen=True):
    key_variables: tuple[str, ...]
    url: str = ""
    default: str = ""  # only a model in the price table, or --max-cost would not hold
    vendor: str = ""  # as the price table names it

    @property
    def key_variable(self) -> str:
        """The first one that is set, or else the usual one."""
        return next((name for name in self.key_variables if os.environ.get(name, "").strip()), self.key_variables[0])

    @property
    def url_variable(self) -> str:
        """What sends the vendor's own SDK to a gateway."""
        return "GOOGLE_GEMINI_BASE_URL" if self.vendor == "google" else f"{self.vendor.upper()}_BASE_URL"

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()


KINDS = {
    "anthropic": Kind(("ANTHROPIC_API_KEY",), "https://api.anthropic.com/v1", "claude-sonnet-5-5", "anthropic"),
    "openai": Kind(("OPENAI_API_KEY",), "https://api.openai.com/v1", "gpt-6.2-sol", "openai"),
    "gemini": Kind(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com/v1beta",
        "gemini-3.8-flash",
        "google",
    ),
    "ollama": Kind(("OLLAMA_API_KEY",)),
    "chat": Kind(("SMOLFORGE_API_KEY",)),
    "responses": Kind(("SMOLFORGE_API_KEY",)),
}


def default_model() -> tuple[str, str] | None:
    """KIND:NAME for the first vendor whose key is in the environment, and the name of that key's variable."""
    found = ((f"{name}:{kind.default}", kind.key_variable) for name, kind in KINDS.items() if kind.default and kind.key)
    return next(found, None)


def url_of(kind: str, base_url: str | None) -> str:
    """Where a kind's routes begin. Each vendor's own tools write the address in their own way."""
    url = (base_url or (ollama_host() if kind == "ollama" else KINDS[kind].url)).rstrip("/")
    if kind == "ollama":
        return re.sub(r"(?<!/)/(v1|api)$", "", url) + "/api"
    if kind == "gemini":
        url = url.replace("/v1beta/openai", "/v1beta")
        return url if re.search(r"(?<!/)/v\d\w*$", url) else f"{url}/v1beta"
    return f"{url}/v1" if KINDS[kind].vendor and url.count("/") == 2 else url


def ollama_host() -> str:
    """OLLAMA_HOST as a URL. It may lack the scheme, the host or the port, and may be an address to listen on."""
    given = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    scheme, _, rest = given.rpartition("://")
    address, slash, path = rest.partition("/")
    if address.count(":") > 1 and not address.startswith("["):
        address = f"[{address}]"
    host, port = address, "" if scheme else f":{_OLLAMA_PORT}"
    if ":" in address.rpartition("]")[2]:
        host = address.rpartition(":")[0]
        port = address.removeprefix(host)
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    return f"{scheme or 'http'}://{host}{port}{slash}{path}"
