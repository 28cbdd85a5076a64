"""Keeps memory bounded, by limiting each body and the requests and bytes in progress at once."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rbm_engine.errors import LimitError
from service.errors import BusyError
from service.http.access import is_public
from service.http.headers import headers_of
from service.http.problems import problem_for
from service.limits import Limits


class Admission:
    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app = app
        self._limits = limits
        self._requests = 0
        self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._admit(scope)
        except (BusyError, LimitError) as error:
            return await problem_for(scope, error)(scope, receive, send)
        received = 0

        async def receive_counting() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received += size
            self._bytes += size
            self._check_room(received, arriving=0)
            return message

        self._requests += 1
        try:
            await self._app(scope, receive_counting, send)
        finally:
            self._requests -= 1
            self._bytes -= received

    def _admit(self, scope: Scope) -> None:
        if self._requests >= self._limits.max_concurrent_requests and not is_public(scope["path"]):
            raise BusyError(
                "Too many requests are in progress (RBM_MAX_CONCURRENT_REQUESTS). Try again shortly."
            )
        declared = int(headers_of(scope).get(b"content-length", 0))
        self._check_room(declared, arriving=declared)

    def _check_room(self, body_size: int, arriving: int) -> None:
        self._limits.check("max_body_bytes", body_size, "The body's size in bytes")
        # A body that is within its own limit always fits when it is alone.
        if self._bytes + arriving > max(self._limits.max_pending_bytes, body_size):
            raise BusyError(
                "Too many large requests are in progress (RBM_MAX_PENDING_BYTES). Try again shortly."
            )
