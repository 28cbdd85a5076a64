"""Work that may become a job: doing it or queueing it, and waiting for the job if the caller prefers to."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from service.api.http.offload import offload
from service.api.http.replies import result_reply
from service.api.http.state import State, state_of, store_of
from service.errors import (
    BusyError,
    CallerLeftError,
    ConflictError,
    JobFailedError,
    NotFoundError,
    UnavailableError,
    with_members,
)
from service.memory import borrowed, reserve
from service.store import Store
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, UNFINISHED, Job, JobSpec

SHORTEST_PAUSE_SECONDS = 0.005
LONGEST_PAUSE_SECONDS = 0.2
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})"?\s*(?:[,;]|$)', re.IGNORECASE)

# Starlette has 40 threads, and health checks and lists must still find one.
_slots = threading.Semaphore(32)


def is_long(cost: float) -> bool:
    """About a second's work is done in its request. Any more becomes a job."""
    return cost >= MULTIPLY_ADDS_PER_SECOND


@contextmanager
def work_slot() -> Iterator[None]:
    if not _slots.acquire(blocking=False):
        raise BusyError("Too many long requests are in progress. Try again shortly.")
    try:
        yield
    finally:
        _slots.release()


def submit(request: Request, spec: JobSpec, cost: float) -> Job:
    with borrowed(sum(array.nbytes for array in spec.arrays.values())):  # to write them to a file
        return store_of(request).jobs.submit(spec, cost, for_inference_key=request.scope["inference_only"])


async def answer_or_accept(request: Request, begin: Callable[[], Response | Job]) -> Response:
    """`begin` runs on a thread. If the job that it queues ends in time, the reply is that job's result."""
    outcome = await offload(begin)
    if isinstance(outcome, Response):
        return outcome
    try:
        job = await wait_as_preferred(request, outcome)
    except CallerLeftError:
        with suppress(ConflictError, NotFoundError):  # nobody has been told its id
            await run_in_threadpool(store_of(request).jobs.cancel, outcome.id)
        raise
    if job.status in UNFINISHED:
        return accepted(job)
    if job.status != "succeeded":
        raise with_members(JobFailedError(job.error or "The job was cancelled."), job=job.id)
    return await offload(result_reply, request, job)


def accepted(job: Job) -> Response:
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/jobs/{job.id}"}, "application/json")


def preferred_wait(request: Request) -> int:
    """The seconds in `Prefer: wait=…` (RFC 7240), where whatever is not understood is ignored."""
    found = _WAIT.search(",".join(request.headers.getlist("prefer")))
    return int(found[1]) if found else 0


async def wait_as_preferred(request: Request, job: Job) -> Job:
    """The job once it has ended, or as it stands when the caller's time is up or it goes out of reach."""
    if seconds := preferred_wait(request):
        with suppress(TimeoutError, NotFoundError, UnavailableError):
            async with asyncio.timeout(seconds):
                async for latest in watch(state_of(request), job.id):
                    job = latest
                    reserve(0)  # which raises if the caller has left
    return job


async def watch(state: State, job_id: str) -> AsyncIterator[Job]:
    """The job at short intervals, until it ends or the service stops."""
    progress, ends_at = None, 0.0
    while not state.stopping.is_set():
        job = await run_in_threadpool(look_up, state.store, job_id)
        yield job
        if job.status not in UNFINISHED:
            return
        if job.progress != progress:
            progress, ends_at = job.progress, time.monotonic() + (job.progress.eta_seconds or 0)
        # Look most often around the time that the job should end.
        pause = SHORTEST_PAUSE_SECONDS + abs(ends_at - time.monotonic()) / 4
        await asyncio.sleep(min(pause, LONGEST_PAUSE_SECONDS))


def look_up(store: Store, job_id: str) -> Job:
    job = store.jobs.get(job_id)
    if job.kind == "training" and job.status == "succeeded":
        # Whoever learns this will use the job's name next, and must get the new model.
        store.cache.drop_outdated()
    return job
