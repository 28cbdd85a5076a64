"""Replies that hold arrays or pictures, or the job that will make them."""

import hashlib
import io
import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from fastapi import Request, Response

from service.api.http.bodies import NPY_MEDIA_TYPE, headers_of
from service.api.http.routing import store_of
from service.csv_replies import CSV_MEDIA_TYPE, to_csv
from service.errors import BusyError
from service.limits import Limits
from service.memory import reserve
from service.serialising import NUMBERS_PER_CHUNK, to_json, to_json_in_chunks
from service.store.attempt import Reporter
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, Job, Work
from service.tasks import TASKS

JSON_MEDIA_TYPE = "application/json"
DRAWING_BYTES = 48 * 2**20
JSON_BYTES_PER_NUMBER = 10
MEMORY_PER_JSON_NUMBER = 30
"""The text is made once and copied once."""
BINARY = {"schema": {"type": "string", "format": "binary"}}
CSV_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {CSV_MEDIA_TYPE: {"schema": {"type": "string"}}}}
}
PNG_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {"image/png": BINARY}},
    304: {"description": "The picture still has the ETag sent in `If-None-Match`"},
}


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


def array_reply(request: Request, fields: Mapping[str, Any], main_array: str | None) -> Response:
    """`fields` as JSON or CSV, or only the `main_array` if the caller asks for .npy."""
    numbers = sum([value.size for value in fields.values() if type(value) is np.ndarray])
    if main_array is None or wants_json(request):
        numbers += len(fields["rows"]) * len(fields["rows"][0]) if "rows" in fields else 0
        return JSONReply(checked_json(fields, numbers, store_of(request).settings))
    if accepts_csv(request):
        reserve(MEMORY_PER_JSON_NUMBER * numbers)
        # What a table has no room for goes in headers.
        notes = [note[:300] for note in fields.get("notes", [])[:6]]
        headers = {"RBM-Model": fields["model"]} | ({"RBM-Notes": json.dumps(notes)} if notes else {})
        return Response(to_csv(fields), headers=headers, media_type=CSV_MEDIA_TYPE)
    array = fields[main_array]
    reserve(array.nbytes)
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return Response(buffer.getvalue(), headers={"RBM-Model": fields["model"]}, media_type=NPY_MEDIA_TYPE)


def checked_json(content: object, numbers: int, limits: Limits) -> bytes:
    """A reply whose arrays hold this many `numbers`, within the limit on JSON and the memory budget."""
    if numbers <= NUMBERS_PER_CHUNK:
        return to_json(content)
    what = f"The size in bytes of the reply as JSON (and not {NPY_MEDIA_TYPE} or binary tensors)"
    limits.check("max_json_bytes", JSON_BYTES_PER_NUMBER * numbers, what)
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


JOB_REPLY: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "The work is long, so it runs as a job whose `result` is this reply"}
}

# Starlette has 40 threads, and health checks and lists must still find one.
_slots = threading.Semaphore(32)


class WhileWanted(Reporter):
    """Stops work done in a request once its caller has left."""

    def report(self, stage: str, fraction: float) -> None:
        reserve(0)


def answer_or_queue(request: Request, work: Work, cost: float) -> Response:
    """`cost` is in multiply-adds; about a second's worth is done on the calling thread."""
    store = store_of(request)
    if cost < MULTIPLY_ADDS_PER_SECOND:
        with work_slot():
            task, work = TASKS[work.kind], replace(work, as_array=wants_array(request))
            return array_reply(request, task.run(work, store, WhileWanted()), task.main_array)
    reserve(sum(array.nbytes for array in work.arrays.values()))  # to write them to a file
    return accepted(store.jobs.submit(work, cost))


@contextmanager
def work_slot() -> Iterator[None]:
    if not _slots.acquire(blocking=False):
        raise BusyError("Too many long requests are in progress. Try again shortly.")
    try:
        yield
    finally:
        _slots.release()


def accepted(job: Job) -> Response:
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/jobs/{job.id}"}, "application/json")
