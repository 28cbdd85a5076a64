"""Starting a training job, and following and cancelling any job."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from enum import StrEnum
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from rbm_engine.core.rbm import RBM
from rbm_engine.drawing.mosaic import rbm_mosaic, weight_mosaic
from service.api.http.guards import INFERENCE_JOBS, inference_only
from service.api.http.replies import BINARY, CSV_REPLY, JSONReply, accepted, accepts_csv
from service.api.http.routing import CheckedRoute, StoreDependency
from service.csv_replies import CSV_MEDIA_TYPE
from service.errors import NotFoundError, UnavailableError
from service.schema import ScaleQuery
from service.serialising import unpack_arrays
from service.store import Store
from service.store.database import Page, PageQuery
from service.store.jobs import UNFINISHED, Job, Status, job_file, model_made_by
from service.tasks import TASKS
from service.tasks.training import TrainingRequest, submit_training

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=CheckedRoute)

JobId = Annotated[str, Path(alias="id", description="The job's id")]


SHORTEST_PAUSE_SECONDS = 0.005
LONGEST_PAUSE_SECONDS = 0.2


EXAMPLES: dict[str, Any] = {
    "defaults": {"summary": "The bundled digits, with every default", "value": {"dataset": "mnist-5k"}},
    "options": {
        "summary": "One RBM, and a search over a frozen softmax's rate",
        "value": {
            "dataset": "mnist-5k",
            "name": "small",
            "hidden_units": [100],
            "pretrain": {"method": "cd", "epochs": 3},
            "classifier": {"method": "frozen", "epochs": 5, "learning_rate": [0.003, 0.03]},
        },
    },
}


Kind = StrEnum("Kind", list(TASKS))  # type: ignore[misc]


class JobQuery(PageQuery):
    status: Status | None = Field(None, description="Only jobs in this state")
    kind: Kind | None = Field(None, description="Only jobs of this kind")


@router.post("", status_code=202, response_model=Job)
def start_training(
    store: StoreDependency,
    request: Annotated[TrainingRequest, Body(openapi_examples=EXAMPLES)],
    idempotency_key: Annotated[
        str | None, Header(pattern=r"^[ -~]{1,255}$", description="A repeat with this key gives the same job")
    ] = None,
) -> Response:
    """Queue a job that trains a model."""
    return accepted(submit_training(store, request, idempotency_key))


@router.get("")
def list_jobs(store: StoreDependency, query: Annotated[JobQuery, Query()]) -> Page[Job]:
    """List jobs, newest first. Large results, and any with a number for each image, are left out."""
    return store.jobs.page(query, [kind for kind, task in TASKS.items() if task.main_array])


def look_up(store: Store, job_id: str) -> Job:
    job = store.jobs.get(job_id)
    if job.kind == "training" and job.status == "succeeded":
        # Whoever learns this will use the job's name next, and must get the new model.
        store.cache.drop_outdated()
    return job


def look_up_for(request: Request, store: StoreDependency, job_id: JobId) -> Job:
    job = look_up(store, job_id)
    if request.scope["inference_only"] and job.kind not in INFERENCE_JOBS:
        raise inference_only()
    return job


@router.get("/{id}", response_model=Job)
def show_job(request: Request, store: StoreDependency, job_id: JobId) -> Response:
    """A job's status, progress and result."""
    return Response(store.jobs.as_json(look_up_for(request, store, job_id)), media_type="application/json")


@router.get("/{id}/result", response_model=dict[str, Any], responses=CSV_REPLY)
def download_result(request: Request, store: StoreDependency, job_id: JobId) -> Response:
    """A job's result alone: as JSON, or with `Accept: text/csv` as a table."""
    if accepts_csv(request):
        return download_result_as_csv(request, store, job_id)
    return JSONReply(store.jobs.result(look_up_for(request, store, job_id)))


@router.get("/{id}/result.csv", response_class=Response, responses=CSV_REPLY)
def download_result_as_csv(request: Request, store: StoreDependency, job_id: JobId) -> Response:
    """A result that has a line for each case, as a table."""
    return Response(store.jobs.result(look_up_for(request, store, job_id), "csv"), media_type=CSV_MEDIA_TYPE)


@router.delete("/{id}", status_code=204)
def delete_job(store: StoreDependency, job_id: JobId) -> None:
    """Delete an ended job and its result. A model that it trained stays."""
    store.jobs.delete(job_id)


@router.post("/{id}/cancel")
def cancel_job(store: StoreDependency, job_id: JobId) -> Job:
    """Stop a queued or running job. It stores nothing."""
    return store.jobs.cancel(job_id)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_job(
    request: Request,
    store: StoreDependency,
    job: Annotated[Job, Depends(look_up_for)],
    last_event_id: Annotated[int, Header(ge=0, lt=2**31, description="Resume after this epoch")] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent `status` (the job), `progress` and `epoch` events, ending with the final status."""
    async for event in follow(store, job.id, last_event_id, request.state.stopping.is_set):
        yield event


@router.get(
    "/{id}/weights.png",
    response_class=Response,
    responses={200: {"content": {"image/png": BINARY}}, 204: {"description": "There are no weights to show"}},
)
def draw_live_weights(
    store: StoreDependency, job_id: JobId, query: Annotated[ScaleQuery, Query()]
) -> Response:
    """The first RBM's weights, as they stand now."""
    job = store.jobs.get(job_id)
    if job.kind != "training":
        raise NotFoundError("Only a training job has weights.")
    if job.status == "succeeded":
        picture = weight_mosaic(store.cache.get(model_made_by(job.id)).model, scale=query.scale)
    elif data := store.files.find(job_file(job.id, "weights")):
        arrays = unpack_arrays(data)
        image_shape = tuple(arrays["image_shape"].tolist()) or None
        picture = rbm_mosaic(RBM.from_weights(arrays["weights"]), image_shape, query.scale)
    else:
        return Response(status_code=204)
    return Response(picture, headers={"Cache-Control": "no-store"}, media_type="image/png")


async def follow(
    store: Store, job_id: str, last_epoch: int, is_stopping: Callable[[], bool]
) -> AsyncIterator[ServerSentEvent]:
    """Each epoch once, and each change of progress or status. The final status is the last event."""
    shown: Job | None = None
    while not is_stopping():
        try:
            job, epochs = await run_in_threadpool(_news, store, job_id, last_epoch)
            is_new_status = shown is None or job.status != shown.status
            status = await run_in_threadpool(store.jobs.as_json, job) if is_new_status else None
        except (NotFoundError, UnavailableError):
            return
        for last_epoch, record in epochs:
            yield ServerSentEvent(event="epoch", id=str(last_epoch), data=record)
        if status:
            yield ServerSentEvent(event="status", raw_data=status.decode())
        elif shown and job.progress != shown.progress:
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


def _news(store: Store, job_id: str, last_epoch: int) -> tuple[Job, list[tuple[int, dict[str, Any]]]]:
    # In this order, a job that is seen to be finished has all its epochs.
    return look_up(store, job_id), store.jobs.epochs(job_id, after=last_epoch)
