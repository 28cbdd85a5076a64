"""A job's progress as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from fastapi.sse import ServerSentEvent
from starlette.concurrency import run_in_threadpool

from service.backend import Backend
from service.errors import UnavailableError
from service.jobs.schemas import UNFINISHED, Job

SHORTEST_PAUSE_SECONDS = 0.005
LONGEST_PAUSE_SECONDS = 0.2


def look_up(backend: Backend, job_id: str) -> Job:
    job = backend.jobs.get(job_id)
    if job.kind == "training" and job.status == "succeeded":
        # Whoever learns this will use the job's name next, and must get the new model.
        backend.models.drop_outdated()
    return job


async def follow(
    backend: Backend, job_id: str, last_epoch: int, is_stopping: Callable[[], bool]
) -> AsyncIterator[ServerSentEvent]:
    """Each epoch once, and each change of progress or status. The final status is the last event."""
    shown: Job | None = None
    while not is_stopping():
        try:
            job, epochs = await run_in_threadpool(_news, backend, job_id, last_epoch)
        except UnavailableError:
            return
        for last_epoch, record in epochs:
            yield ServerSentEvent(event="epoch", id=str(last_epoch), data=record)
        if shown is None or job.status != shown.status:
            yield ServerSentEvent(event="status", data=job)
        elif job.progress != shown.progress:
            yield ServerSentEvent(event="progress", data=job.progress)
        if job.status not in UNFINISHED:
            return
        if shown is None or job.progress != shown.progress:
            ends_at = time.monotonic() + (job.progress.eta_seconds or 0)
        shown = job
        # Look most often around the time that the job should end.
        await asyncio.sleep(
            min(SHORTEST_PAUSE_SECONDS + abs(ends_at - time.monotonic()) / 4, LONGEST_PAUSE_SECONDS)
        )


def _news(backend: Backend, job_id: str, last_epoch: int) -> tuple[Job, list[tuple[int, dict[str, Any]]]]:
    # In this order, a job that is seen to be finished has all its epochs.
    return look_up(backend, job_id), backend.jobs.epochs(job_id, after=last_epoch)
