"""Gives each request an id, times it, logs it, and answers for anything unforeseen."""

import itertools
import re
import secrets
import time
from collections.abc import Awaitable

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.health.metrics import Metrics
from service.http.headers import headers_of
from service.http.problems import problem
from service.logs import request_id

log = structlog.get_logger()

_CALLERS_ID = re.compile(rb"[\w.:-]{1,128}")
_CLIENT_LEFT = 499


class Observation:
    def __init__(self, app: ASGIApp, metrics: Metrics, logs_everything: bool) -> None:
        self._app = app
        self._metrics = metrics
        self._logs_everything = logs_everything
        self._id_format = secrets.token_hex(4).encode() + b"-%x"
        self._numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        identifier = self._identify(scope)
        request_id.set(identifier)

        def send_marked(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identifier)]
            return send(message)

        try:
            await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception:
            log.exception("request crashed")
            if not status:
                detail = f"The service hit a bug. Its log has the cause, under request {identifier.decode()}."
                await problem(scope["path"], 500, detail)(scope, receive, send_marked)
        self._record(scope, status, time.perf_counter() - started)

    def _identify(self, scope: Scope) -> bytes:
        given = headers_of(scope).get(b"x-request-id")
        if given and _CALLERS_ID.fullmatch(given):
            return given
        return self._id_format % next(self._numbers)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "name", "unrouted")
        self._metrics.observe_request(route, status, seconds)
        # A log line costs as much as a prediction, so plain successes are only counted.
        if self._logs_everything or status not in (200, 304):
            log.info(
                "request",
                method=scope["method"],
                path=scope["path"],
                status=status,
                seconds=round(seconds, 4),
            )
