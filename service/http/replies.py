"""Replies that hold arrays or pictures."""

import hashlib
import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from fastapi import Request, Response

from service.http.headers import headers_of
from service.http.routing import backend_of
from service.serialising import NUMBERS_AT_ONCE, in_pieces, to_json

NPY_MEDIA_TYPE = "application/x-npy"
JSON_BYTES_A_NUMBER = 10
BINARY = {"schema": {"type": "string", "format": "binary"}}
PNG_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {"image/png": BINARY}},
    304: {"description": "The picture still has the ETag sent in `If-None-Match`"},
}


def array_reply(request: Request, fields: Mapping[str, Any], main_array: str | None) -> Response:
    """`fields` as JSON, or only the `main_array` if the caller asks for .npy."""
    if main_array is None or NPY_MEDIA_TYPE.encode() not in headers_of(request.scope).get(b"accept", b""):
        if main_array and (array := fields[main_array]).size > NUMBERS_AT_ONCE:
            what = f"The size in bytes of the reply as JSON (and not {NPY_MEDIA_TYPE})"
            backend_of(request).settings.check("max_json_bytes", JSON_BYTES_A_NUMBER * array.size, what)
            fields = {**fields, main_array: in_pieces(array)}
        return Response(to_json(fields), media_type="application/json")
    buffer = io.BytesIO()
    np.save(buffer, fields[main_array], allow_pickle=False)
    return Response(buffer.getbuffer(), headers={"RBM-Model": fields["model"]}, media_type=NPY_MEDIA_TYPE)


def png_reply(request: Request, subject: str, draw: Callable[[], bytes]) -> Response:
    """A picture of the unchanging `subject`, drawn only if the caller does not have it already."""
    identity = f"{request.app.version} {subject} {request.scope['route'].name} {request.url.query}"
    tag = f'"{hashlib.sha256(identity.encode()).hexdigest()[:32]}"'
    # A name may move to another model, so caches must ask each time.
    headers = {"ETag": tag, "Cache-Control": "no-cache"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(draw(), headers=headers, media_type="image/png")
