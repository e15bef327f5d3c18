"""How the API says no."""

import msgspec
from starlette.responses import Response

from smolforge.plans import ClashError
from smolforge.seams import ConflictError, SandboxError, SmolforgeError, StoreError
from smolforge.web.schemas import Code, Problem
from smolforge.worker import KeyReusedError, StateError, UnknownRunError


class Refusal(Exception):
    def __init__(self, status: int, code: Code, message: str, paths: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.problem = Problem(message.encode("utf-8", "replace").decode(), code, paths)

    def response(self) -> Response:
        return as_json(self.problem, self.status, {"WWW-Authenticate": "Bearer"} if self.status == 401 else None)


def as_json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def forbidden(message: str) -> Refusal:
    return Refusal(403, "forbidden", message)


def invalid(message: str) -> Refusal:
    return Refusal(422, "invalid", message)


def not_found(message: str) -> Refusal:
    return Refusal(404, "not_found", message)


def refusal_for(error: SmolforgeError) -> Refusal:
    match error:
        case UnknownRunError():
            return not_found(str(error))
        case StateError():
            return Refusal(409, "state", str(error))
        case ConflictError():
            return Refusal(409, "conflict", str(error), error.paths)
        case ClashError():
            return Refusal(409, "conflict", str(error))
        case KeyReusedError():
            return Refusal(422, "key_reused", str(error))
        case SandboxError():
            return Refusal(409, "unavailable", str(error))
        case StoreError():
            return Refusal(503, "unavailable", str(error))
    return Refusal(400, "invalid", str(error))
