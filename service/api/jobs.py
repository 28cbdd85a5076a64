"""Starting a training job, and following and cancelling any job."""

from collections.abc import AsyncIterator
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from rbm_engine.core.rbm import RBM
from rbm_engine.drawing.mosaic import rbm_mosaic, weight_mosaic
from rbm_engine.files.npy import unpack_arrays
from service.api.http.guards import inference_only
from service.api.http.openapi import ARRAY_REPLY, CSV_REPLY, PNG, PREFER
from service.api.http.replies import JSONReply, Scale, form_wanted, result_reply
from service.api.http.routing import CheckedRoute
from service.api.http.state import StoreDependency, state_of
from service.api.http.waiting import accepted, look_up, preferred_wait, wait_as_preferred, watch
from service.errors import NotFoundError, UnavailableError
from service.operations import OPERATIONS
from service.operations.operation import Takes
from service.operations.training import TrainingRequest, submit_training
from service.store.database import Page, PageQuery
from service.store.jobs import UNFINISHED, Job, Status, job_file, model_made_by
from service.store.results import job_with_result

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=CheckedRoute)

JobId = Annotated[str, Path(alias="id", description="The job's id")]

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


Kind = StrEnum("Kind", ["training", *OPERATIONS])  # type: ignore[misc]
PER_CASE_KINDS = [name for name, kind in OPERATIONS.items() if kind.takes is not Takes.NOTHING]


class JobQuery(PageQuery):
    status: Status | None = Field(None, description="Only jobs in this state")
    kind: Kind | None = Field(None, description="Only jobs of this kind")


@router.post(
    "",
    status_code=202,
    response_model=Job,
    responses={200: {"model": Job, "description": "The job ended while the caller waited"}},
    openapi_extra={"parameters": [PREFER]},
)
async def start_training(
    request: Request,
    store: StoreDependency,
    asked: Annotated[TrainingRequest, Body(openapi_examples=EXAMPLES)],
    idempotency_key: Annotated[
        str | None, Header(pattern=r"^[ -~]{1,255}$", description="A repeat with this key gives the same job")
    ] = None,
) -> Response:
    """Queue a job that trains a model."""
    job = await run_in_threadpool(submit_training, store, asked, idempotency_key)
    job = await wait_as_preferred(request, job)
    if job.status in UNFINISHED or not preferred_wait(request):
        return accepted(job)
    return JSONReply(await run_in_threadpool(job_with_result, job, store.files))


@router.get("")
def list_jobs(store: StoreDependency, query: Annotated[JobQuery, Query()]) -> Page[Job]:
    """List jobs, newest first. Large results, and any with a number for each image, are left out."""
    return store.jobs.page(query, PER_CASE_KINDS)


def callers_job(request: Request, store: StoreDependency, job_id: JobId) -> Job:
    """The inference key reaches only the jobs that it started."""
    job = look_up(store, job_id)
    if request.scope["inference_only"] and job.lane != "inference":
        raise inference_only()
    return job


CallersJob = Annotated[Job, Depends(callers_job)]


@router.get("/{id}", response_model=Job, openapi_extra={"parameters": [PREFER]})
async def show_job(request: Request, store: StoreDependency, job: CallersJob) -> Response:
    """A job's status, progress and result."""
    job = await wait_as_preferred(request, job)
    return JSONReply(await run_in_threadpool(job_with_result, job, store.files))


@router.get("/{id}/result", response_model=dict[str, Any], responses=ARRAY_REPLY)
def download_result(request: Request, job: CallersJob) -> Response:
    """A job's result alone, in any form that the route which queued it can answer in."""
    return result_reply(request, job, "csv" if form_wanted(request) == "csv" else None)


@router.get("/{id}/result.csv", response_class=Response, responses=CSV_REPLY)
def download_result_as_csv(request: Request, job: CallersJob) -> Response:
    """A result that has a line for each case, as a table."""
    return result_reply(request, job, "csv")


@router.delete("/{id}", status_code=204)
def delete_job(store: StoreDependency, job_id: JobId) -> None:
    """Delete an ended job and its result. A model that it trained stays."""
    store.jobs.delete(job_id)


@router.post("/{id}/cancel")
def cancel_job(store: StoreDependency, job: CallersJob) -> Job:
    """Stop a queued or running job. It stores nothing."""
    return store.jobs.cancel(job.id)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_job(
    request: Request,
    store: StoreDependency,
    job: CallersJob,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31, description="Resume after this epoch")] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent `status` (the job), `progress` and `epoch` events, ending with the final status."""
    shown = None
    with suppress(NotFoundError, UnavailableError):
        async for latest in watch(state_of(request), job.id):
            # The epochs are read after the job, so one that is seen to have ended has all of them.
            for number, record in await run_in_threadpool(store.jobs.epochs, job.id, last_event_id):
                last_event_id = number
                yield ServerSentEvent(event="epoch", id=str(number), data=record)
            if shown is None or latest.status != shown.status:
                status = await run_in_threadpool(job_with_result, latest, store.files)
                yield ServerSentEvent(event="status", raw_data=status.decode())
            elif latest.progress != shown.progress:
                yield ServerSentEvent(event="progress", data=latest.progress)
            shown = latest


@router.get(
    "/{id}/weights.png",
    response_class=Response,
    responses={200: PNG, 204: {"description": "There are no weights to show"}},
)
def draw_live_weights(store: StoreDependency, job_id: JobId, query: Scale) -> Response:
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
