"""Replies that hold arrays or pictures, in the form that the caller prefers."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from fastapi import Request, Response

from service.api.http.bodies import NPY_MEDIA_TYPE, headers_of
from service.api.http.state import store_of
from service.csv_replies import CSV_MEDIA_TYPE, to_csv
from service.limits import Limits
from service.memory import reserve
from service.operations.operation import Operation, Work
from service.serialising import (
    JSON_BYTES_PER_NUMBER,
    NUMBERS_PER_CHUNK,
    first_of,
    to_json,
    to_json_in_chunks,
    to_npy,
)
from service.store.jobs import Job

JSON_MEDIA_TYPE = "application/json"
DRAWING_BYTES = 48 * 2**20
JSON_NUMBER_COST = 1500
"""Writing one number takes as long as this many multiply-adds."""
MEMORY_PER_JSON_NUMBER = 30
"""The text is made once and copied once."""


class JSONReply(Response):
    """A 200 whose headers are worked out only if needed, since the gate can often send it without."""

    body: bytes
    status_code = 200
    background = None

    def __init__(self, body: bytes) -> None:
        self.body = body

    @cached_property
    def raw_headers(self) -> list[tuple[bytes, bytes]]:  # type: ignore[override]
        return [(b"content-length", b"%d" % len(self.body)), (b"content-type", b"application/json")]


def wants_json(request: Request) -> bool:
    return _preferred(headers_of(request).get(b"accept", b"")) == JSON_MEDIA_TYPE


def wants_array(request: Request) -> bool:
    return _preferred(headers_of(request).get(b"accept", b"")) == NPY_MEDIA_TYPE


def accepts_csv(request: Request) -> bool:
    return _preferred(headers_of(request).get(b"accept", b"")) == CSV_MEDIA_TYPE


@lru_cache(maxsize=64)
def _preferred(accept: bytes) -> str:
    """The form named with the highest `q`; among equals, .npy or else the first."""
    ranks = {}
    for entry in accept.decode("latin-1").lower().split(","):
        kind, weight = entry.partition(";")[0].strip(), re.search(r";\s*q=([01](\.\d*)?)", entry)
        if kind in (JSON_MEDIA_TYPE, NPY_MEDIA_TYPE, CSV_MEDIA_TYPE) and (
            q := float(weight[1]) if weight else 1
        ):
            ranks[kind] = q, kind == NPY_MEDIA_TYPE
    return max(ranks, key=ranks.__getitem__, default=JSON_MEDIA_TYPE)


def write_reply(request: Request, fields: Mapping[str, Any], main_arrays: tuple[str, ...]) -> Response:
    """`fields` as JSON or CSV, or only its main array if the caller asks for .npy."""
    numbers = sum([value.size for value in fields.values() if type(value) is np.ndarray])
    if not main_arrays or wants_json(request):
        numbers += len(fields["rows"]) * len(fields["rows"][0]) if "rows" in fields else 0
        return JSONReply(checked_json(fields, numbers, store_of(request).settings))
    if accepts_csv(request):
        reserve(MEMORY_PER_JSON_NUMBER * numbers)
        return Response(to_csv(fields), headers=_headers(fields), media_type=CSV_MEDIA_TYPE)
    reserve((array := first_of(fields, main_arrays)).nbytes)
    return Response(to_npy(array), headers=_headers(fields), media_type=NPY_MEDIA_TYPE)


def result_reply(request: Request, job: Job, main_arrays: tuple[str, ...]) -> Response:
    """A job's result, as `write_reply` would have given it."""
    results = store_of(request).results
    if not main_arrays or wants_json(request):
        return JSONReply(results.json(job))
    headers = _headers(results.heading(job))
    if accepts_csv(request):
        return Response(results.csv(job), headers=headers, media_type=CSV_MEDIA_TYPE)
    return Response(results.npy(job, main_arrays), headers=headers, media_type=NPY_MEDIA_TYPE)


def _headers(fields: Mapping[str, Any]) -> dict[str, str]:
    """What a table or an array has no room for."""
    notes = [note[:300] for note in fields.get("notes", [])[:6]]
    return {"RBM-Model": fields["model"]} | ({"RBM-Notes": json.dumps(notes)} if notes else {})


def cost_with_reply(operation: Operation, work: Work, as_json: bool) -> float:
    """The operation's cost and that of writing its reply, which is refused now if it would be too large."""
    cost, numbers, limits = operation.cost(work), operation.reply_size(work), work.store.settings
    limits.check("max_array_values", numbers, "The count of numbers in the reply")
    if as_json:
        _check_json_size(numbers, limits)
    return cost + as_json * JSON_NUMBER_COST * numbers


def _check_json_size(numbers: int, limits: Limits) -> None:
    what = f"The size in bytes of the reply as JSON (and not {NPY_MEDIA_TYPE} or binary tensors)"
    limits.check("max_json_bytes", JSON_BYTES_PER_NUMBER * numbers, what)


def checked_json(content: object, numbers: int, limits: Limits) -> bytes:
    """A reply whose arrays hold this many `numbers`, within the limit on JSON and the memory budget."""
    if numbers <= NUMBERS_PER_CHUNK:
        return to_json(content)
    _check_json_size(numbers, limits)
    reserve(MEMORY_PER_JSON_NUMBER * numbers)
    return to_json_in_chunks(content)


def png_reply(request: Request, subject: str, draw: Callable[[], bytes]) -> Response:
    """A picture of the unchanging `subject`, drawn only if the caller does not have it already."""
    identity = f"{request.app.version} {subject} {request.scope['route'].name} {request.url.query}"
    tag = f'"{hashlib.sha256(identity.encode()).hexdigest()[:32]}"'
    # A name may move to another model, so caches must ask each time.
    headers = {"ETag": tag, "Cache-Control": "no-cache"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    reserve(DRAWING_BYTES)
    return Response(draw(), headers=headers, media_type="image/png")
