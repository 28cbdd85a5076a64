"""Starting a training job, and watching its weights develop."""

from typing import Annotated

from fastapi import APIRouter, Body, Header, Query, Response

from rbm_engine.drawing.mosaic import rbm_mosaic, weight_mosaic
from rbm_engine.rbm import RBM
from service.errors import NotFoundError
from service.http.replies import BINARY
from service.http.routing import BackendDependency, CheckedRoute
from service.jobs.dispatch import accepted
from service.jobs.routes import JobId
from service.jobs.schemas import Job
from service.jobs.work import job_file, model_made_by
from service.schema import ScaleQuery
from service.storage import unpack_arrays
from service.training.planning import submit_training
from service.training.schemas import EXAMPLES, TrainingRequest

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=CheckedRoute)


@router.post("", status_code=202, response_model=Job)
def start_training(
    backend: BackendDependency,
    request: Annotated[TrainingRequest, Body(openapi_examples=EXAMPLES)],
    idempotency_key: Annotated[
        str | None, Header(pattern=r"^[ -~]{1,255}$", description="A repeat with this key gives the same job")
    ] = None,
) -> Response:
    """Queue a job that trains a model."""
    return accepted(submit_training(backend, request, idempotency_key))


@router.get(
    "/{id}/weights.png",
    response_class=Response,
    responses={200: {"content": {"image/png": BINARY}}, 204: {"description": "There are no weights to show"}},
)
def draw_live_weights(
    backend: BackendDependency, job_id: JobId, query: Annotated[ScaleQuery, Query()]
) -> Response:
    """The first RBM's weights, as they stand now."""
    job = backend.jobs.get(job_id)
    if job.kind != "training":
        raise NotFoundError("Only a training job has weights.")
    if job.status == "succeeded":
        picture = weight_mosaic(backend.models.get(model_made_by(job.id)).model, scale=query.scale)
    elif data := backend.storage.find(job_file(job.id, "weights")):
        arrays = unpack_arrays(data)
        image_shape = tuple(arrays["image_shape"].tolist()) or None
        picture = rbm_mosaic(RBM.from_weights(arrays["weights"]), image_shape, query.scale)
    else:
        return Response(status_code=204)
    return Response(picture, headers={"Cache-Control": "no-store"}, media_type="image/png")
