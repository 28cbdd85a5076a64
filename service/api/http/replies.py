"""Replies that hold arrays or pictures, or the job that will make them."""

import hashlib
import io
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from fastapi import Request, Response

from service.api.http.routing import headers_of, store_of
from service.errors import BusyError
from service.serialising import NUMBERS_PER_CHUNK, to_json, to_json_in_chunks
from service.store.attempt import Reporter
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, Job, Work
from service.tasks import TASKS

NPY_MEDIA_TYPE = "application/x-npy"
JSON_BYTES_PER_NUMBER = 10
BINARY = {"schema": {"type": "string", "format": "binary"}}
PNG_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {"image/png": BINARY}},
    304: {"description": "The picture still has the ETag sent in `If-None-Match`"},
}


def array_reply(request: Request, fields: Mapping[str, Any], main_array: str | None) -> Response:
    """`fields` as JSON, or only the `main_array` if the caller asks for .npy."""
    if main_array is None or NPY_MEDIA_TYPE.encode() not in headers_of(request.scope).get(b"accept", b""):
        if main_array and (array := fields[main_array]).size > NUMBERS_PER_CHUNK:
            what = f"The size in bytes of the reply as JSON (and not {NPY_MEDIA_TYPE})"
            store_of(request).settings.check("max_json_bytes", JSON_BYTES_PER_NUMBER * array.size, what)
            fields = {**fields, main_array: to_json_in_chunks(array)}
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


JOB_REPLY: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "The work is long, so it runs as a job whose `result` is this reply"}
}

# Starlette has 40 threads, and health checks and lists must still find one.
_slots = threading.Semaphore(32)


def answer_or_queue(request: Request, work: Work, cost: float) -> Response:
    """`cost` is in multiply-adds; about a second's worth is done on the calling thread."""
    store = store_of(request)
    if cost < MULTIPLY_ADDS_PER_SECOND:
        with work_slot():
            task = TASKS[work.kind]
            return array_reply(request, task.run(work, store, Reporter()), task.main_array)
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
