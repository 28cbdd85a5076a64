"""Does brief work at once, and makes a job of the rest."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from fastapi import Request, Response

from service.backend import Backend
from service.errors import BusyError
from service.http.replies import array_reply
from service.http.routing import backend_of
from service.jobs.schemas import Job
from service.jobs.work import MULTIPLY_ADDS_A_SECOND, Runner, Work

Task: TypeAlias = Callable[[Work, Backend, Runner], dict[str, Any]]

JOB_REPLY: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "The work is long, so it runs as a job whose `result` is this reply"}
}

# Starlette has 40 threads, and health checks and lists must still find one.
_places = threading.Semaphore(32)


def answer_or_queue(
    request: Request, task: Task, work: Work, cost: float, main_array: str | None = None
) -> Response:
    """`cost` is in multiply-adds; about a second's worth is done on the calling thread."""
    backend = backend_of(request)
    if cost < MULTIPLY_ADDS_A_SECOND:
        with room_to_work():
            return array_reply(request, task(work, backend, Runner()), main_array)
    return accepted(backend.jobs.submit(work, cost))


@contextmanager
def room_to_work() -> Iterator[None]:
    if not _places.acquire(blocking=False):
        raise BusyError("Too many long requests are in progress. Try again shortly.")
    try:
        yield
    finally:
        _places.release()


def accepted(job: Job) -> Response:
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/jobs/{job.id}"}, "application/json")
