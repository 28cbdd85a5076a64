"""Errors as HTTP replies: RFC 9457 problem documents, or the V2 protocol's own form under /v2."""

import errno
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.types import Scope

from rbm_engine.errors import EngineError, LimitError
from service import errors

PROBLEM_MEDIA_TYPE = "application/problem+json"
MAX_VALIDATION_ERRORS = 5
# Pydantic puts the name of each type that it tried among the field names.
_UNION_MEMBER = re.compile(r"(constrained-)?(str|int|float)|[a-z-]+\[.*\]")

STATUSES: dict[type[Exception], int] = {
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    LimitError: 413,
    errors.UnsupportedMediaError: 415,
    EngineError: 422,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
}
ANSWERABLE: tuple[type[Exception], ...] = (
    *STATUSES,
    RequestValidationError,
    HTTPException,
    MultiPartException,
    OSError,
)
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy")


class Error(BaseModel):
    error: str


def problem(path: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may quote input, and that need not be valid Unicode.
    detail = detail.encode(errors="replace").decode()
    headers = headers or HEADERS.get(status)
    if path.startswith("/v2"):
        status = 400 if status == 422 else status
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(document.model_dump_json(), status, headers, PROBLEM_MEDIA_TYPE)


def problem_for(scope: Scope, error: BaseException) -> Response:
    """The reply to one of the ANSWERABLE errors."""
    return problem(scope["path"], *_explain(scope, error))


def _explain(scope: Scope, error: BaseException) -> tuple[int, str, Mapping[str, str] | None]:
    match error:
        case RequestValidationError():
            return 422, describe_validation_errors(error.errors()), None
        # FastAPI wraps whatever is raised while it reads a body.
        case HTTPException(__cause__=errors.ServiceError() | EngineError() | OSError() as cause):
            return _explain(scope, cause)
        case HTTPException(status_code=404 | 405):
            detail = f"There is no route {scope['method']} {scope['path'][:200]}; /docs lists them."
            return error.status_code, detail, error.headers
        case HTTPException():
            return error.status_code, error.detail, error.headers
        case MultiPartException():
            return 400, error.message, None
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return 503, "The disk that holds uploads is full. Free some space, then try again.", None
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status, str(error), None
    raise error


def describe_validation_errors(faults: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one sentence each. The input is left out: it may be huge or secret."""
    return " ".join(map(_describe, faults[:MAX_VALIDATION_ERRORS]))


def _describe(fault: Mapping[str, Any]) -> str:
    parts = (str(part)[:64] for part in fault["loc"] if not _UNION_MEMBER.fullmatch(str(part)))
    place = ".".join(parts).removeprefix("body.") or "body"
    if fault["type"] == "extra_forbidden":
        return f"{place}: no such field; /docs lists them."
    return f"{place}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def answer_errors_with_problems(app: FastAPI) -> None:
    async def answer(request: Request, error: Exception) -> Response:
        return problem_for(request.scope, error)

    # Anything else is raised again, for `Observation` to log and answer.
    for kind in (*ANSWERABLE, Exception):
        app.add_exception_handler(kind, answer)
