"""Replies that hold arrays or pictures, in the form that the caller prefers."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response

from service.api.http.bodies import NPY_MEDIA_TYPE, headers_of
from service.api.http.state import store_of
from service.csv_replies import CSV_MEDIA_TYPE, to_csv
from service.limits import Limits
from service.memory import reserve
from service.operations import OPERATIONS
from service.operations.operation import Fields, Operation, Work
from service.schema import ScaleQuery
from service.serialising import JSON_BYTES_PER_NUMBER, NUMBERS_PER_CHUNK, to_json, to_json_in_chunks, to_npy
from service.store.jobs import Job
from service.store.results import Form, read_result

MEDIA_TYPES: dict[Form, str] = {"json": "application/json", "npy": NPY_MEDIA_TYPE, "csv": CSV_MEDIA_TYPE}
DRAWING_BYTES = 48 * 2**20
JSON_NUMBER_COST, CELL_COST = 1500, 30_000
"""Writing one number, or one cell of a table's row, takes as long as this many multiply-adds."""
MEMORY_PER_JSON_NUMBER = 30
"""The text is made once and copied once."""

Scale = Annotated[ScaleQuery, Query()]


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


def form_wanted(request: Request) -> Form:
    return _preferred(headers_of(request).get(b"accept", b""))


@lru_cache(maxsize=64)
def _preferred(accept: bytes) -> Form:
    """The form named with the highest `q`; among equals, .npy or else the first."""
    forms, ranks = {media_type: form for form, media_type in MEDIA_TYPES.items()}, {}
    for entry in accept.decode("latin-1").lower().split(","):
        form, weight = forms.get(entry.partition(";")[0].strip()), re.search(r";\s*q=([01](\.\d*)?)", entry)
        if form and (q := float(weight[1]) if weight else 1):
            ranks[form] = q, form == "npy"
    return max(ranks, key=ranks.__getitem__, default="json")


def write_reply(request: Request, operation: Operation, work: Work, fields: Fields) -> Response:
    """`fields` as JSON or CSV, or only its main array if the caller asks for .npy."""
    form = form_wanted(request) if operation.main_arrays else "json"
    if form == "npy":
        reserve((array := operation.main_array(fields)).nbytes)
        return _in_form(form, to_npy(array), fields | (work.cases.details or {}))
    fields = operation.with_cells(fields, work)
    numbers = sum([value.size for value in fields.values() if type(value) is np.ndarray])
    if form == "csv":
        reserve(MEMORY_PER_JSON_NUMBER * numbers)
        return _in_form(form, to_csv(fields), fields)
    numbers += len(fields["rows"]) * len(fields["rows"][0]) if "rows" in fields else 0
    return JSONReply(checked_json(fields, numbers, work.store.settings))


def result_reply(request: Request, job: Job, form: Form | None = None) -> Response:
    """A job's result, as `write_reply` would have given it unless the form is named."""
    has_forms = job.kind in OPERATIONS and OPERATIONS[job.kind].main_arrays
    form = form or (form_wanted(request) if has_forms else "json")
    return _in_form(form, *read_result(job, form, store_of(request).files))


def _in_form(form: Form, content: bytes, fields: Fields) -> Response:
    """The headers hold what a table or an array has no room for."""
    headers = {"RBM-Model": fields["model"]} if "model" in fields else {}
    if notes := fields.get("notes"):
        headers["RBM-Notes"] = json.dumps([note[:300] for note in notes[:6]])
    return Response(content, headers=headers, media_type=MEDIA_TYPES[form])


def cost_with_reply(operation: Operation, work: Work, as_json: bool) -> float:
    """The operation's cost and that of writing its reply, which is refused now if it would be too large."""
    cost, numbers, limits = operation.cost(work), operation.reply_size(work), work.store.settings
    limits.check("max_array_values", numbers, "The count of numbers in the reply")
    if as_json:
        _check_json_size(numbers, limits)
    has_cells = "images" in operation.main_arrays and not work.model.image_shape
    return cost + as_json * numbers * (CELL_COST if has_cells else JSON_NUMBER_COST)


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
