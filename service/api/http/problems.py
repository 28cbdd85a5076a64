"""Errors as HTTP replies: RFC 9457 problem documents, or the V2 protocol's own form under /v2."""

import errno
import json
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson
import structlog
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.types import Scope

from rbm_engine.errors import EngineError, LimitError, ModelFileError, NoDigitError, UnsupportedError
from service import errors
from service.logs import request_id

log = structlog.get_logger()

PROBLEM_MEDIA_TYPE = "application/problem+json"
MAX_VALIDATION_ERRORS = 5
# Pydantic puts the name of each type that it tried among the field names.
_UNION_MEMBER = re.compile(r"(constrained-)?(str|int|float)|[a-z-]+\[.*\]")


class Fault(NamedTuple):
    status: int
    code: str
    """Stable: programs test it."""


BUG = Fault(500, "bug")
FAULTS: dict[type[Exception], Fault] = {
    HTTPException: Fault(400, "malformed-request"),
    errors.UnauthorizedError: Fault(401, "unauthorized"),
    errors.ForbiddenError: Fault(403, "forbidden"),
    errors.NotFoundError: Fault(404, "not-found"),
    errors.ConflictError: Fault(409, "conflict"),
    LimitError: Fault(413, "over-limit"),
    errors.UnsupportedMediaError: Fault(415, "unsupported-media"),
    EngineError: Fault(422, "invalid-input"),
    NoDigitError: Fault(422, "no-digit"),
    UnsupportedError: Fault(422, "unsupported"),
    ModelFileError: Fault(422, "bad-model-file"),
    errors.JobFailedError: Fault(422, "job-failed"),
    errors.BusyError: Fault(429, "busy"),
    errors.UnavailableError: Fault(503, "unavailable"),
}
"""An error that is not listed is answered as its nearest base class is."""
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


class Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str = Field(description="A stable code for the kind of fault", examples=["urn:rbm:not-found"])
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy")


class Error(BaseModel):
    error: str


def problem(
    path: str, fault: Fault, detail: str, headers: Mapping[str, str] | None = None, **members: Any
) -> Response:
    # A message may quote input, and that need not be valid Unicode.
    status, detail = fault.status, detail.encode(errors="replace").decode()
    headers = headers or HEADERS.get(status)
    if path.startswith("/v2"):
        status = 400 if status == 422 else status
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    document = {"type": f"urn:rbm:{fault.code}", "title": HTTPStatus(status).phrase, "status": status}
    # Not orjson, which refuses a member that is not valid Unicode.
    content = json.dumps(document | {"detail": detail} | members, separators=(",", ":"))
    return Response(content, status, headers, PROBLEM_MEDIA_TYPE)


def problem_for(scope: Scope, error: BaseException) -> Response:
    """The reply to any error. One that is not foreseen here is a bug, and is logged."""
    path = scope["path"]
    match error:
        case RequestValidationError():
            return problem(path, FAULTS[EngineError], describe_validation_errors(error.errors()))
        # FastAPI wraps whatever is raised while it reads a body.
        case HTTPException(__cause__=errors.ServiceError() | EngineError() | OSError() as cause):
            return problem_for(scope, cause)
        case HTTPException(status_code=404 | 405):
            allowed = (error.headers or {}).get("Allow")
            advice = f"try {allowed}" if allowed else "/docs lists them"
            detail = f"There is no route {scope['method']} {path[:200]}; {advice}."
            return problem(path, Fault(error.status_code, "no-route"), detail, error.headers)
        case HTTPException():
            return problem(path, FAULTS[HTTPException]._replace(status=error.status_code), error.detail)
        case MultiPartException():
            return problem(path, FAULTS[HTTPException], error.message)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            detail = "The disk that holds uploads is full. Free some space, then try again."
            return problem(path, FAULTS[errors.UnavailableError], detail)
    for kind in type(error).__mro__:
        if kind in FAULTS:
            return problem(path, FAULTS[kind], str(error), **vars(error).get("members", {}))
    log.exception("request crashed")
    detail = f"The service hit a bug. Its log has the cause, under request {request_id.get().decode()}."
    return problem(path, BUG, detail)


def drop_frames(error: BaseException | None) -> None:
    """A traceback may keep a request's arrays in a reference cycle, long after its claim is given back."""
    while error:
        error.__traceback__, error = None, error.__context__


def describe_validation_errors(violations: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one sentence each. The input is left out: it may be huge or secret."""
    return " ".join(map(_describe, violations[:MAX_VALIDATION_ERRORS]))


def _describe(violation: Mapping[str, Any]) -> str:
    parts = (str(part)[:64] for part in violation["loc"] if not _UNION_MEMBER.fullmatch(str(part)))
    place = ".".join(parts).removeprefix("body.") or "body"
    if violation["type"] == "extra_forbidden":
        return f"{place}: no such field; /docs lists them."
    return f"{place}: {violation['msg'].removeprefix('Value error, ').rstrip('.')}."


async def _pass_on(_request: Request, error: Exception) -> Response:
    raise error


LEFT_TO_GATE: dict[Any, Any] = dict.fromkeys([HTTPException, RequestValidationError, Exception], _pass_on)
"""In place of FastAPI's own exception handlers, so that the gate answers every error."""
