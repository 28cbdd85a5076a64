"""Log Z of a matrix that is sent with the request."""

from functools import partial

from fastapi import APIRouter, Request, Response

from rbm_engine.core.rbm import RBM
from rbm_engine.errors import InvalidInputError
from rbm_engine.weights.arrays import WeightOptions, WeightReading, assemble_rbm
from rbm_engine.weights.reader import read_rbm
from service.api.http.bodies import Body, parse_json, read_as_file, receive_body
from service.api.http.openapi import BINARY, BYTES_MEDIA_TYPE, JOB_REPLY, PREFER, in_query, object_schema
from service.api.http.replies import JSONReply
from service.api.http.routing import validated
from service.api.http.state import store_of
from service.api.http.waiting import answer_or_accept, is_long, submit, work_slot
from service.limits import Limits
from service.operations.operation import stop_if_caller_left
from service.operations.partition import LogZOptions, MatrixLogZReply, log_z_of_matrix
from service.serialising import to_json
from service.store.jobs import Job, JobSpec

router = APIRouter(prefix="/v1", tags=["log Z"], responses=JOB_REPLY)


class UploadOptions(LogZOptions, WeightOptions):
    pass


_VECTOR = {"type": "array", "items": {"type": "number"}}
_ARRAYS = {
    "weights": {"type": "array", "items": _VECTOR, "description": "Hidden × visible"},
    "visible_bias": {"anyOf": [_VECTOR, {"type": "null"}]},
    "hidden_bias": {"anyOf": [_VECTOR, {"type": "null"}]},
}
_BODIES = {
    "application/json": {
        "schema": object_schema(LogZOptions, ["weights"], **_ARRAYS),
        "example": {"weights": [[0.5, -1, 0], [2, 0, 0.25]], "hidden_bias": [-1, 0]},
    },
    "multipart/form-data": {"schema": object_schema(UploadOptions, ["file"], file=BINARY["schema"])},
    BYTES_MEDIA_TYPE: BINARY,
}


@router.post(
    "/log-z",
    name="log_z_of_matrix",
    response_model=MatrixLogZReply,
    openapi_extra={
        "parameters": [*in_query(UploadOptions), PREFER],
        "requestBody": {"required": True, "content": _BODIES},
    },
)
async def log_z_of_weights(request: Request) -> Response:
    """Log Z of an RBM given as JSON, or as a .npy, .npz, .mat or CSV file."""
    body = await receive_body(request, store_of(request).settings)
    return await answer_or_accept(request, partial(_begin, request, body))


def _begin(request: Request, body: Body) -> Response | Job:
    limits = store_of(request).settings
    rbm, reading, options = (_read_json if body.is_json else _read_file)(body, limits)
    asked = options.model_dump(include=set(LogZOptions.model_fields)) | {
        "label_units": rbm.visible_units - rbm.visible.blocks[0].size,
        "reading": reading.model_dump(mode="json"),
    }
    spec = JobSpec("log_z", asked, arrays={name: getattr(rbm, name) for name in _ARRAYS})
    if is_long(cost := options.cost_for(rbm, limits)):
        return submit(request, spec, cost)
    with work_slot():
        return JSONReply(to_json(log_z_of_matrix(spec, limits, stop_if_caller_left)))


def _read_file(body: Body, limits: Limits) -> tuple[RBM, WeightReading, LogZOptions]:
    options = validated(UploadOptions, dict(body.fields))
    reading = WeightOptions(**options.model_dump(include=set(WeightOptions.model_fields)))
    return *read_as_file(body.only_file(), partial(read_rbm, options=reading, limits=limits), limits), options


def _read_json(body: Body, limits: Limits) -> tuple[RBM, WeightReading, LogZOptions]:
    sent = parse_json(body.data, limits, *_ARRAYS)
    arrays = {name: array for name in _ARRAYS if (array := sent.pop(name, None)) is not None}
    if "weights" not in arrays:
        raise InvalidInputError("The body has no 'weights'; /docs has an example.")
    return *assemble_rbm(arrays, WeightOptions()), validated(LogZOptions, {**body.fields, **sent})
