"""Who may call what."""

import ipaddress
import re
import secrets
from functools import lru_cache

from pydantic import SecretStr
from starlette.types import Scope

from service.errors import ForbiddenError, UnauthorizedError
from service.operations import OPERATIONS
from service.settings import Settings, is_loopback

PUBLIC_PATHS = ("/", "/docs", "/openapi.json", "/health")
PUBLIC_FOLDERS = ("/static/", "/health/", "/v2/health/")

_OPEN_OPERATIONS = "|".join(kind.path() for kind in OPERATIONS.values() if not kind.needs_api_key)
_INFERENCE_ROUTES = re.compile(
    rf"POST /v1/(models/[^/]+/({_OPEN_OPERATIONS})|jobs/[^/]+/cancel)"
    r"|(GET|HEAD) /v1/(models/[^/]+(/samples\.png)?|jobs/[^/]+(/events|/result(\.csv)?)?)"
    r"|(GET|HEAD) /v2(/models/.+)?|POST /v2/models/.+/infer"
)


def is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS)


def is_inference(method: str, path: str) -> bool:
    """Whether the inference key opens this route. A new route is closed to it until it is listed."""
    return _INFERENCE_ROUTES.fullmatch(f"{method} {path}") is not None


def inference_only() -> ForbiddenError:
    return ForbiddenError("This key can only use models. Send the service's own key, RBM_API_KEY.")


class Guard:
    """With keys, admits whoever holds one; with none, this machine's programs and the service's own page."""

    def __init__(self, settings: Settings) -> None:
        self._api_key, self._inference_key = _bytes(settings.api_key), _bytes(settings.inference_key)
        self._own_hosts = frozenset(host.lower() for host in settings.allowed_hosts)
        self._hosts = self._own_hosts | {"localhost", settings.host.lower()}
        self._serves_any_machine = settings.allow_unauthenticated
        self._origins = frozenset(origin.encode() for origin in settings.cors_origins)
        self._is_known = lru_cache(maxsize=64)(self._is_known_host)

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> bool:
        """Refuse a caller who is not allowed. Says whether the caller holds only the inference key."""
        method, path, client = scope["method"], scope["path"], scope.get("client")
        if self._api_key or self._inference_key:
            return not is_public(path) and self._check_key(method, path, headers.get(b"authorization", b""))
        if client and not (self._serves_any_machine or is_loopback(client[0])):
            raise ForbiddenError(
                "With no key, only this machine may call. Set RBM_API_KEY, or set "
                "RBM_ALLOW_UNAUTHENTICATED=true if the network is yours alone."
            )
        if not self._is_known(headers.get(b"host", b"localhost"), (scope.get("server") or [""])[0]):
            raise ForbiddenError(
                "This Host name is not allowed. Add it to RBM_ALLOWED_HOSTS, or set RBM_API_KEY."
            )
        if (b"origin" in headers or b"sec-fetch-site" in headers) and not is_public(path):
            self._check_site(headers)
        return False

    def _check_key(self, method: str, path: str, authorization: bytes) -> bool:
        scheme, _, key = authorization.partition(b" ")
        if scheme.lower() == b"bearer" and (key := key.strip()):
            if secrets.compare_digest(key, self._api_key):
                return False
            if secrets.compare_digest(key, self._inference_key):
                if not is_inference(method, path):
                    raise inference_only()
                return True
        raise UnauthorizedError("Send the service's API key, as `Authorization: Bearer <key>`.")

    def _check_site(self, headers: dict[bytes, bytes]) -> None:
        """Any page that the user visits can make their browser send a request here."""
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if origin is None:
            allowed = site in (b"none", b"same-origin")
        elif site:  # unlike Host, a proxy leaves it as it is
            allowed = site == b"same-origin"
        else:  # over plain HTTP, browsers send it only to localhost
            address = origin.partition(b"://")[2]
            allowed = address == headers.get(b"host") or _host_name(address) in self._own_hosts
        if not (allowed or (origin and not self._origins.isdisjoint((origin, b"*")))):
            raise ForbiddenError(
                "Requests from other web sites are refused. Add yours to RBM_CORS_ORIGINS or, if it is a "
                "proxy for this service, its name to RBM_ALLOWED_HOSTS."
            )

    def _is_known_host(self, header: bytes, server: str) -> bool:
        """A stranger can point a name of theirs at this machine (DNS rebinding), but not an address.

        A server on a socket gives its address, and an in-process client whatever name its URL has.
        """
        try:
            ipaddress.ip_address(host := _host_name(header))
        except ValueError:
            return host in self._hosts or host == server or "*" in self._hosts
        return True


def _host_name(address: bytes) -> str:
    host = address.decode("latin-1").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _bytes(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""
