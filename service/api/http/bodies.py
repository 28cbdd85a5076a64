"""Receives a request's body, and parses JSON within the memory budget."""

import io
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.json_body import count_bytes, read_json
from rbm_engine.files.limits import MEBIBYTE
from service.limits import Limits
from service.memory import borrowed
from service.reader_process import in_subprocess

NPY_MEDIA_TYPE = "application/x-npy"

SMALL_JSON_BYTES = 128 * 1024
"""Parsed in a quarter of a millisecond."""
VAST_JSON_BYTES = 32 * MEBIBYTE
"""Parsing more would hold the GIL for a good part of a second."""


class File(NamedTuple):
    name: str | None
    """None unless it came in a form."""
    data: bytes


class Body(NamedTuple):
    data: bytes
    """Empty for a form."""
    content_type: bytes
    files: Sequence[File]
    fields: Mapping[str, str]
    """From the query and the form."""


def headers_of(request: Request) -> dict[bytes, bytes]:
    """By lower-case name. Starlette's own would search the whole list at each look-up."""
    headers: dict[bytes, bytes] = request.scope["headers_by_name"]
    return headers


def content_type(request: Request) -> bytes:
    return headers_of(request).get(b"content-type", b"").lower()


async def receive_bytes(request: Request) -> bytes:
    """As `request.body()`, which would hold a large body twice."""
    message = await request.receive()
    if message.get("more_body") is False:
        return message["body"]  # type: ignore[no-any-return]
    data = io.BytesIO()
    while message["type"] == "http.request":
        data.write(message["body"])
        if not message["more_body"]:
            return data.getvalue()
        message = await request.receive()
    raise ClientDisconnect


async def receive_body(request: Request, limits: Limits) -> Body:
    kind = content_type(request)
    query = _joined(request.query_params.multi_items()) if request.scope["query_string"] else {}
    if not kind.startswith(b"multipart/"):
        return Body(await receive_bytes(request), kind, (), query)
    try:
        async with request.form(max_files=limits.max_batch_pictures) as form:
            parts = form.getlist("file")
            files = [
                File(part.filename or "", await part.read()) for part in parts if isinstance(part, UploadFile)
            ]
            if not files or len(files) < len(parts):
                raise InvalidInputError("Send each file as a part named `file`: curl -F file=@digit.png")
            fields = _joined(item for item in form.multi_items() if item[0] != "file")
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            limits.check("max_batch_pictures", limits.max_batch_pictures + 1, "The number of pictures so far")
        raise
    return Body(b"", kind, files, query | fields)


def _joined(fields: Iterable[tuple[str, object]]) -> dict[str, str]:
    """A list may come as `pixel_range=0,255`, or with its name repeated, as generated clients send it."""
    lists: dict[str, list[str]] = {}
    for name, value in fields:
        lists.setdefault(name, []).append(str(value))
    return {name: ",".join(values) for name, values in lists.items()}


def parse_json(data: bytes, limits: Limits, *array_keys: str, **options: Any) -> dict[str, Any]:
    """`read_json`, once there is memory for it. What is large must be parsed on a thread."""
    if len(data) <= SMALL_JSON_BYTES:
        return read_json(data, limits, *array_keys, **options)
    limits.check("max_json_bytes", len(data), "The JSON's size in bytes")
    values = len(data) // 2  # the most that it could hold, which will do until that is much memory
    if len(data) > MEBIBYTE:
        values = count_bytes(data, b",") + count_bytes(data, b"[") + 1
    # The parser copies the text, indexes each value and puts it on a tape, and then fills an array.
    needed = 2 * len(data) + 40 * values
    read = partial(read_json, data, limits, *array_keys, **options)
    if len(data) > VAST_JSON_BYTES:
        return in_subprocess(read, limits, len(data) + needed)
    with borrowed(needed) as keep:
        keep(8 * values)
        return read()
