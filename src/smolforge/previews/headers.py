"""What may pass between a browser and a preview, as functions of the head of a request or a response."""

import hmac
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Field = tuple[str, str]

# The page may load nothing from elsewhere, like the sandbox that it comes from.
_POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; "
    "sandbox allow-scripts allow-same-origin allow-forms allow-modals allow-pointer-lock"
)
_ADDED = (
    ("Content-Security-Policy", _POLICY),
    ("Referrer-Policy", "same-origin"),  # the address is the key
    ("Cache-Control", "no-store"),
    ("X-DNS-Prefetch-Control", "off"),
)
_HOP = {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "expect"}
# These would keep the page out of its frame, or make the browser talk to another host.
_DROPPED = {name.lower() for name, _ in _ADDED} | {
    *("x-frame-options", "content-security-policy-report-only", "report-to", "reporting-endpoints", "nel"),
    *("alt-svc", "link", "clear-site-data", "strict-transport-security"),
}
_FIELD = re.compile(r"([!#-'*+.\w^`|~-]+):([^\0\r\n]*)", re.ASCII)


@dataclass(frozen=True)
class Head:
    first: str
    fields: Sequence[Field]

    @classmethod
    def parse(cls, data: bytes) -> "Head | None":
        first, *lines = re.split(r"\r?\n", data.decode("latin-1").rstrip("\r\n"))
        found = [match for line in lines if (match := _FIELD.fullmatch(line))]
        is_sound = len(found) == len(lines) and not re.search("[\0\r]", first)
        return cls(first, [(match[1], match[2].strip(" \t")) for match in found]) if is_sound else None

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key.lower() == name]

    def encode(self) -> bytes:
        return "\r\n".join([self.first, *(f"{name}: {value}" for name, value in self.fields), "", ""]).encode("latin-1")


def is_for(request: Head, host: str) -> bool:
    """Whether it names the preview's own host, and asks for a path there."""
    named = request.values("host")
    is_ours = len(named) == 1 and hmac.compare_digest(named[0].lower().encode(), host.encode())
    return is_ours and bool(re.fullmatch(r"[A-Z]+ /\S* HTTP/1\.[01]", request.first, re.ASCII))


def inward(request: Head, host: str) -> Head:
    """Each connection carries one request, so that every response has its head rewritten."""
    is_upgrade = [value.lower() for value in request.values("upgrade")] == ["websocket"]
    fields = [
        (name, value)
        for name, value in request.fields
        if name.lower() not in _HOP
        and (name.lower() != "upgrade" or is_upgrade)
        and (name.lower() != "referer" or value.startswith(f"http://{host}/"))
    ]
    return Head(request.first, [*fields, ("Connection", "Upgrade" if is_upgrade else "close")])


def outward(response: Head, host: str, port: int) -> Head:
    """`port` is the one that the server has in the sandbox."""
    connection = "Upgrade" if status(response) == 101 else "close"
    return Head(response.first, [*_kept(response, host, port), *_ADDED, ("Connection", connection)])


def status(response: Head) -> int | None:
    found = re.match(r"HTTP/1\.[01] ([1-9][0-9][0-9])(?: |$)", response.first)
    return int(found[1]) if found else None


def refusal(code: int, reason: str, text: str) -> bytes:
    fields = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(text.encode())))]
    return Head(f"HTTP/1.1 {code} {reason}", [*fields, *_ADDED, ("Connection", "close")]).encode() + text.encode()


def _kept(response: Head, host: str, port: int) -> Iterator[Field]:
    for name, value in response.fields:
        if name.lower() == "set-cookie":  # it stays on this host, and cannot shadow a cookie of the review page
            yield name, re.sub(r"(?i);\s*domain\s*=[^;]*", "", value)
        elif name.lower() == "location":
            own = rf"(?i)^http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):{port}(?![^/?#])"
            yield name, re.sub(own, f"http://{host}", value)
        elif name.lower() not in _HOP | _DROPPED:
            yield name, value
