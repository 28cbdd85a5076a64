"""A request's headers. Each guard and route wants a few, and Starlette searches the whole list each time."""

from starlette.types import Scope


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    """By lower-case name."""
    headers: dict[bytes, bytes] | None = scope.get("headers_by_name")
    if headers is None:
        headers = scope["headers_by_name"] = dict(scope["headers"])
    return headers


def content_type(scope: Scope) -> bytes:
    return headers_of(scope).get(b"content-type", b"").lower()
