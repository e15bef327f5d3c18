"""Reads the parts of a request, within limits."""

import json
import re
from collections.abc import AsyncGenerator
from itertools import accumulate
from typing import Any

import anyio
import msgspec
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from smolforge.events import Record
from smolforge.web.refusals import Refusal, invalid

MAX_BODY = 4 * 2**20
MAX_UPLOAD = 32 * 2**20
MAX_DEPTH = 32
BODY_SECONDS = 120
KEY_PATTERN = r"^[ -~]{1,255}$"
ID_PATTERN = r"^[0-9]{0,15}$"

_NOT_A_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


class Upload(Record, frozen=True):
    name: str
    relative_path: str
    data: bytes


async def received(request: Request, limit: int) -> bytes:
    too_large = Refusal(413, "too_large", f"The body is over {limit:,} bytes. Put long material in the project.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    try:
        with anyio.fail_after(BODY_SECONDS):
            async for chunk in request.stream():
                data += chunk
                if len(data) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "invalid", f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    return bytes(data)


def body(data: bytes, kind: Any) -> Any:
    """JSON as editors and shells save it, whatever the Content-Type says. No body is an empty object."""
    try:
        text = data.decode(json.detect_encoding(data)).strip() or "{}"
        depths = accumulate(1 if mark in "[{" else -1 for mark in _NOT_A_BRACKET.sub("", text))
        if any(depth > MAX_DEPTH for depth in depths):
            raise Refusal(413, "too_large", f"The body is nested more than {MAX_DEPTH} deep.")
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise invalid(f"The body is not valid: {str(error)[:500]}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(400, "invalid", f"The body is not JSON: {error}.") from None


def query(request: Request, kind: Any) -> Any:
    try:
        return msgspec.convert(dict(request.query_params), kind, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"The query is not valid: {str(error)[:500]}.") from None


def key(request: Request) -> str | None:
    text = request.headers.get("idempotency-key")
    if text is not None and not re.fullmatch(KEY_PATTERN, text):
        raise invalid("An Idempotency-Key is 1 to 255 characters of ASCII, such as a UUID.")
    return text


def last_event_id(request: Request) -> int | None:
    if not re.fullmatch(ID_PATTERN, text := request.headers.get("last-event-id", "")):
        raise invalid("Last-Event-ID must be the id of an event, which is a number.")
    return int(text) if text else None


async def upload(request: Request, data: bytes) -> Upload:
    async def chunks() -> AsyncGenerator[bytes, None]:
        yield data

    how = "Send multipart/form-data with one file, named `file`."
    try:
        form = await MultiPartParser(request.headers, chunks(), max_files=1, max_fields=16).parse()
    except (MultiPartException, KeyError, ValueError):
        raise invalid(f"The upload cannot be read. {how}") from None
    try:
        file, folder = form.get("file"), form.get("relative_path", "")
        if not (isinstance(file, UploadFile) and isinstance(folder, str)):
            raise invalid(f"The upload holds no file. {how}")
        return Upload(file.filename or "", folder, await file.read())
    finally:
        await form.close()
