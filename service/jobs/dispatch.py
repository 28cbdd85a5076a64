"""Does brief work at once, and makes a job of the rest."""

from collections.abc import Callable
from typing import Any, TypeAlias

from fastapi import Request, Response

from service.backend import Backend
from service.http.replies import array_reply
from service.http.routing import backend_of
from service.jobs.schemas import Job
from service.jobs.work import MULTIPLY_ADDS_A_SECOND, Runner, Work

Task: TypeAlias = Callable[[Work, Backend, Runner], dict[str, Any]]

JOB_REPLY: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "The work is long, so it runs as a job whose `result` is this reply"}
}


def answer_or_queue(
    request: Request, task: Task, work: Work, cost: float, main_array: str | None = None
) -> Response:
    """`cost` is in multiply-adds; about a second's worth is done on the calling thread."""
    backend = backend_of(request)
    if cost < MULTIPLY_ADDS_A_SECOND:
        return array_reply(request, task(work, backend, Runner()), main_array)
    return accepted(backend.jobs.submit(work, cost))


def accepted(job: Job) -> Response:
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/jobs/{job.id}"}, "application/json")
