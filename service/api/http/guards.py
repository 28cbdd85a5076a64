"""Middleware that refuses requests: from callers who are not allowed, and past the limits on load."""

import ipaddress
import secrets
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rbm_engine.errors import LimitError
from service.api.http.problems import problem_for
from service.api.http.routing import headers_of
from service.errors import BusyError, ForbiddenError, ServiceError, UnauthorizedError
from service.limits import Limits
from service.settings import Settings

PUBLIC_PATHS = ("/", "/docs", "/openapi.json", "/health")
PUBLIC_FOLDERS = ("/static/", "/health/", "/v2/health/")


def is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS)


class AccessControl:
    """With a key, admits whoever holds it; with none, programs and the service's own page."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._hosts = frozenset(
            host.lower() for host in ("localhost", settings.host, *settings.allowed_hosts)
        )
        self._origins = frozenset(origin.encode() for origin in settings.cors_origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            try:
                self._check(scope["path"], headers_of(scope))
            except ServiceError as error:
                app = problem_for(scope, error)
        await app(scope, receive, send)

    def _check(self, path: str, headers: dict[bytes, bytes]) -> None:
        if self._key is None:
            self._check_host(headers.get(b"host", b"localhost"))
        if is_public(path):
            return
        if self._key is None:
            self._check_site(headers)
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not secrets.compare_digest(key.strip(), self._key):
            raise UnauthorizedError("Send the service's API key, as `Authorization: Bearer <key>`.")

    def _check_host(self, host: bytes) -> None:
        if not _is_known_host(host, self._hosts):
            raise ForbiddenError(
                "This Host name is not allowed. Add it to RBM_ALLOWED_HOSTS, or set RBM_API_KEY."
            )

    def _check_site(self, headers: dict[bytes, bytes]) -> None:
        """Any page that the user visits can make their browser send a request here."""
        if origin := headers.get(b"origin"):
            own = origin.partition(b"://")[2] == headers.get(b"host")
            allowed = own or origin in self._origins or b"*" in self._origins
        else:
            allowed = headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin")
        if not allowed:
            raise ForbiddenError("Requests from other web sites are refused. Add yours to RBM_CORS_ORIGINS.")


@lru_cache(maxsize=64)
def _is_known_host(header: bytes, names: frozenset[str]) -> bool:
    """A stranger can point a name of theirs at this machine (DNS rebinding), but not an address."""
    host = header.decode("latin-1").lower()
    host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host in names or "*" in names
    return True


class Admission:
    """Bounds memory, by limiting each body and the requests and bytes in progress at once."""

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
