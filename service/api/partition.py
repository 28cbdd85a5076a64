"""Log Z of an uploaded matrix or of a stored model."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from starlette.datastructures import UploadFile

from rbm_engine.core.rbm import RBM
from rbm_engine.errors import InvalidInputError
from rbm_engine.weights.arrays import WeightOptions, WeightReading, assemble_rbm
from rbm_engine.weights.reader import read_rbm
from service.api.http.bodies import content_type, parse_json, receive_bytes
from service.api.http.offload import offload, saved
from service.api.http.openapi import in_query, object_schema
from service.api.http.replies import BINARY, JOB_REPLY, answer_or_queue
from service.api.http.routing import (
    CheckedRoute,
    ModelReference,
    StoreDependency,
    store_of,
    validated,
)
from service.limits import Limits
from service.reader_process import in_subprocess
from service.store.jobs import Work
from service.tasks.partition import LogZOptions, LogZReply, MatrixLogZReply, ModelLogZOptions, log_z_cost

router = APIRouter(prefix="/v1", tags=["log Z"], route_class=CheckedRoute, responses=JOB_REPLY)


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
        "schema": object_schema(LogZOptions, "weights", **_ARRAYS),
        "example": {"weights": [[0.5, -1, 0], [2, 0, 0.25]], "hidden_bias": [-1, 0]},
    },
    "multipart/form-data": {"schema": object_schema(UploadOptions, "file", file=BINARY["schema"])},
}


@router.post(
    "/log-z",
    response_model=MatrixLogZReply,
    openapi_extra={
        "parameters": in_query(LogZOptions),
        "requestBody": {"required": True, "content": _BODIES},
    },
)
async def log_z_of_matrix(request: Request) -> Response:
    """Log Z of an RBM given as JSON, or as a .npy, .npz, .mat or CSV file."""
    limits = store_of(request).settings
    if content_type(request).startswith(b"multipart/"):
        rbm, reading, options = await _read_upload(request, limits)
    else:
        rbm, reading, options = await offload(
            partial(_read_json, await receive_bytes(request), dict(request.query_params), limits)
        )
    asked = options.model_dump(include=set(LogZOptions.model_fields)) | {
        "label_units": rbm.visible_units - rbm.visible.blocks[0].size,
        "reading": reading.model_dump(mode="json"),
    }
    arrays = {name: getattr(rbm, name) for name in _ARRAYS}
    return await offload(partial(_answer, request, Work("log_z", asked, arrays=arrays)))


@router.post("/models/{model}/log-z", response_model=LogZReply)
def log_z_of_model(
    request: Request,
    store: StoreDependency,
    reference: ModelReference,
    body: Annotated[ModelLogZOptions | None, Body(examples=[{"layer": 1}])] = None,
) -> Response:
    """Log Z of one of a model's RBMs. With the default options, it is worked out once and kept."""
    asked = (body or ModelLogZOptions()).model_dump()
    return _answer(request, Work("log_z", asked, store.cache.get(reference).id))


def _answer(request: Request, work: Work) -> Response:
    return answer_or_queue(request, work, log_z_cost(work, store_of(request)))


async def _read_upload(request: Request, limits: Limits) -> tuple[RBM, WeightReading, LogZOptions]:
    async with request.form(max_files=1) as form:
        fields = {**request.query_params, **{name: value for name, value in form.items() if value != ""}}
        file = fields.pop("file", None)
        if not isinstance(file, UploadFile):
            raise InvalidInputError("Send the weights as a file part named `file`: curl -F file=@weights.npy")
        options = validated(UploadOptions, fields)
        reading = WeightOptions(**options.model_dump(include=set(WeightOptions.model_fields)))
        async with saved(file=file) as paths:
            read = partial(read_rbm, paths["file"], reading, limits)
            return *await offload(partial(in_subprocess, read, limits)), options


def _read_json(body: bytes, query: dict[str, str], limits: Limits) -> tuple[RBM, WeightReading, LogZOptions]:
    fields = parse_json(body, limits, *_ARRAYS)
    arrays = {name: array for name in _ARRAYS if (array := fields.pop(name, None)) is not None}
    if "weights" not in arrays:
        raise InvalidInputError("The body has no 'weights'; /docs has an example.")
    return *assemble_rbm(arrays, WeightOptions()), validated(LogZOptions, query | fields)
