"""Following and cancelling jobs."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from service.database.paging import Page
from service.http.routing import BackendDependency, CheckedRoute
from service.jobs.events import follow, look_up
from service.jobs.schemas import Job, JobQuery

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=CheckedRoute)

JobId = Annotated[str, Path(alias="id", description="The job's id")]


@router.get("")
def list_jobs(backend: BackendDependency, query: Annotated[JobQuery, Query()]) -> Page[Job]:
    """List jobs, newest first. Results that hold a number for each image are left out."""
    return backend.jobs.page(query)


@router.get("/{id}")
def show_job(backend: BackendDependency, job_id: JobId) -> Job:
    """A job's status, progress and result."""
    return look_up(backend, job_id)


@router.post("/{id}/cancel")
def cancel_job(backend: BackendDependency, job_id: JobId) -> Job:
    """Stop a queued or running job. It stores nothing."""
    return backend.jobs.cancel(job_id)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_job(
    request: Request,
    backend: BackendDependency,
    job: Annotated[Job, Depends(show_job)],
    last_event_id: Annotated[int, Header(ge=0, lt=2**31, description="Resume after this epoch")] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent `status` (the job), `progress` and `epoch` events, ending with the final status."""
    async for event in follow(backend, job.id, last_event_id, request.state.stopping.is_set):
        yield event
