"""Who may talk to the server: its token and cookie, and the names that it answers to."""

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from starlette.requests import HTTPConnection
from starlette.responses import Response

from smolforge.seams import StoreError, UsageError

MIN_TOKEN = 16  # characters, for a server that other machines can reach

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(?::[0-9]{1,5})?")
_COOKIE_SECONDS = 30 * 24 * 3600


class Access:
    def __init__(self, token: str, address: str, port: int, origins: Sequence[str] = ()) -> None:
        self._origins = tuple(map(_origin, origins))
        self._is_exposed = not is_loopback(address)
        self._address = address.lower()
        if not re.fullmatch(r"[!-~]+", token):
            raise UsageError("SMOLFORGE_TOKEN holds a space or a character that a header cannot carry. Choose another.")
        if len(token) < MIN_TOKEN and (self._is_exposed or origins):
            raise UsageError(f"Other machines can reach this server, so SMOLFORGE_TOKEN needs {MIN_TOKEN} characters.")
        self._token = token
        # Browsers send a host's cookies to all of its ports. So each port has its own, and none is the token itself.
        self._cookie = f"smolforge_{port}"
        self._session = hmac.new(token.encode(), self._cookie.encode(), hashlib.sha256).hexdigest()

    def knows_host(self, host: str) -> bool:
        """A name that somebody else can point here is refused. The port is free, since a tunnel may change it."""
        if not (found := _HOST.fullmatch(host := host.lower())):
            return False
        if any(host == origin.partition("://")[2] for origin in self._origins):
            return True
        name = found[1].strip("[]")
        return is_loopback(name) or name == self._address or (self._is_exposed and _address(name) is not None)

    def knows_origin(self, origin: str, host: str) -> bool:
        is_proxied = f"https://{host.lower()}" in self._origins
        return origin.lower() in self._origins or (origin.lower() == f"http://{host.lower()}" and not is_proxied)

    def is_token(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode("utf-8", "replace"), self._token.encode())

    def admits(self, request: HTTPConnection) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_token(token)
        # SameSite counts another port as the same site, and an image or a link from there carries no Origin.
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return False
        cookie = request.cookies.get(self._cookie, "")
        return hmac.compare_digest(cookie.encode("utf-8", "replace"), self._session.encode())

    def sign(self, request: HTTPConnection, response: Response, *, signed_in: bool) -> Response:
        value, seconds = (self._session, _COOKIE_SECONDS) if signed_in else ("", 0)
        secure = f"https://{request.headers['host'].lower()}" in self._origins
        response.set_cookie(self._cookie, value, seconds, path="/api", secure=secure, httponly=True, samesite="strict")
        return response


def is_loopback(name: str) -> bool:
    """Names below localhost do not count: previews live there."""
    address = _address(name)
    return name.lower() == "localhost" or (address is not None and address.is_loopback)


def stored_token(home: Path) -> str:
    """Made once and kept, so that open pages and scripts outlive a restart."""
    path = home / "token"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            if token := path.read_text("utf-8-sig", "replace").strip():
                return token
        descriptor, draft = tempfile.mkstemp(dir=home)
        with open(descriptor, "w") as file:
            file.write(f"{(token := secrets.token_urlsafe(32))}\n")
        os.replace(draft, path)
    except OSError as error:
        raise StoreError(f"Cannot keep a token in {path}: {error.strerror}. Set SMOLFORGE_TOKEN.") from None
    return token


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _origin(text: str) -> str:
    """As a browser writes it."""
    scheme, _, host = text.lower().rstrip("/").partition("://")
    if scheme not in ("http", "https") or not _HOST.fullmatch(host):
        raise UsageError("--origin takes a scheme and a host with no path, such as https://forge.example.com.")
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"
