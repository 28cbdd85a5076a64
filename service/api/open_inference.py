"""The Open Inference Protocol (V2). A name's one version is the id of the model that it points at."""

import math
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.routing import compile_path

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError, UnsupportedError
from rbm_engine.model import Model
from service.api.http import shortcuts
from service.api.http.bodies import Body, headers_of, receive_body
from service.api.http.cases import as_batch, read_options
from service.api.http.offload import offload
from service.api.http.openapi import EXAMPLE_IMAGE, MODEL_PARAMETER
from service.api.http.replies import JSONReply, checked_json, cost_with_reply
from service.api.http.routing import DirectRoute
from service.api.http.state import load_model, store_of
from service.api.http.tensors import (
    InferenceRequest,
    InferenceResponse,
    ModelMetadata,
    ModelReady,
    OutputParameters,
    ServerMetadata,
    TensorMetadata,
    datatype_of,
    read_inputs,
    read_request,
    top_classes,
    write_tensor,
)
from service.api.http.waiting import work_slot
from service.errors import NotFoundError
from service.memory import reserve
from service.operations.cases import Cases
from service.operations.inference import predict
from service.operations.operation import Arrays, Fields, OnCases, RowByRow, Work
from service.store.cache import LoadedModel

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
OTHER_DATATYPES = {"values": "FP64", "intervals": "FP64", "unfamiliar": "BOOL"}
"""Labels have the type of the classes, and every other tensor the model's own precision."""


def outputs_of(model: Model) -> dict[str, tuple[int, ...]]:
    """Each output's shape for one case."""
    shapes: dict[str, tuple[int, ...]] = {}
    if model.classifier:
        shapes = {"labels": (), "confidence": (), "probabilities": (len(model.classes),), "unfamiliar": ()}
    elif model.regressor:
        shapes = {"values": (), "intervals": (2,), "unfamiliar": ()}
    return shapes | {"features": (model.rbms[-1].hidden_units,)}


class Infer(RowByRow, OnCases):
    """The protocol has no jobs, so even a long request is answered in place."""

    kind = "infer"

    outputs: tuple[str, ...]

    def reply_width(self, model: Model) -> int:
        shapes = outputs_of(model)
        return sum(math.prod(shapes[name]) for name in self.outputs)

    def compute(self, loaded: LoadedModel, inputs: Floats) -> Arrays:
        arrays = {} if self.outputs == ("features",) else predict(loaded, inputs)
        if "features" in self.outputs:
            arrays["features"] = loaded.model.encode(inputs)
        return arrays


def _json_length(request: Request, body: Body) -> int:
    header = headers_of(request).get(JSON_LENGTH_HEADER.lower().encode(), b"%d" % len(body.data))
    if not (header.isdigit() and len(header) < 20 and int(header) <= len(body.data)):
        raise InvalidInputError(f"{JSON_LENGTH_HEADER} must be the length of the JSON that starts the body.")
    return int(header)


def _read(request: Request, loaded: LoadedModel, body: Body) -> shortcuts.Question:
    store, model, length = store_of(request), loaded.model, _json_length(request, body)
    asked = read_request(body.data[:length], model.description, store.settings)
    array = read_inputs(asked, memoryview(body.data)[length:], model.description)
    offered = list(outputs_of(model))
    outputs = list(dict.fromkeys(output.name for output in asked.outputs or ())) or offered
    if lacking := [name for name in outputs if name not in offered]:
        raise UnsupportedError(f"This model has no {lacking[0]}; ask for {', '.join(offered)}.")
    scale = {name: asked.parameter(name) for name in OnCases.model_fields}
    operation = read_options(Infer, {"outputs": outputs, **scale})
    work = Work(store, loaded, Cases(as_batch(array, "images", operation, model, store.settings)))
    return operation, work, partial(_write, request, asked, operation, work)


def _answer_alone(request: Request, loaded: LoadedModel, body: Body) -> Response:
    operation, work, write = _read(request, loaded, body)
    cost = cost_with_reply(operation, work, as_json=False)
    work.store.settings.check("max_job_cost", cost, "The request's cost in multiply-adds")
    with work_slot():
        return write(operation.run(work))


def _write(
    request: Request, asked: InferenceRequest, operation: Infer, work: Work, fields: Fields
) -> Response:
    all_binary = bool((asked.parameters or {}).get("binary_data_output"))
    wishes: dict[str, OutputParameters | None] = {each.name: each.parameters for each in asked.outputs or ()}
    tensors, binaries = [], []
    for name in operation.outputs:
        array, wish = fields[name], wishes.get(name)
        if wish and wish.classification:
            array = top_classes(name, array, wish.classification, work.model.classes)
        as_binary = all_binary if wish is None or wish.binary_data is None else wish.binary_data
        tensor, binary = write_tensor(name, array, as_binary)
        tensors.append(tensor)
        binaries.append(binary)
    about = {"model_name": request.path_params["model"], "model_version": work.loaded.id}
    identity = {} if asked.id is None else {"id": asked.id}
    numbers = sum(tensor["data"].size for tensor in tensors if "data" in tensor)
    head = checked_json({**about, **identity, "outputs": tensors}, numbers, work.store.settings)
    if not any(binaries):
        return JSONReply(head)
    reserve(len(head) + sum(map(len, binaries)))
    headers = {JSON_LENGTH_HEADER: str(len(head))}
    return Response(b"".join([head, *binaries]), headers=headers, media_type="application/octet-stream")


router = APIRouter(prefix="/v2", tags=["open inference"], route_class=DirectRoute)


async def infer(request: Request) -> Response:
    """Predict from or encode the tensor `images`, sent as JSON or in the binary extension's form."""
    loaded = await _version_of(request)
    body = await receive_body(request, store_of(request).settings)
    # A table's columns are matched to the model's cell by cell, which is too slow for the event loop.
    if loaded.model.image_shape and shortcuts.is_small(body, _json_length(request, body)):
        reply = await shortcuts.answer_with_others(
            request, partial(_read, request, loaded, body), as_json=True
        )
        if reply:
            return reply
    return await offload(_answer_alone, request, loaded, body)


@router.get("")
async def describe_server(request: Request) -> ServerMetadata:
    """The server's name and the extensions that it supports."""
    return ServerMetadata(
        name="rbm-service", version=request.app.version, extensions=["binary_tensor_data", "classification"]
    )


async def describe_model(request: Request) -> ModelMetadata:
    """A model's input and outputs."""
    loaded = await _version_of(request)
    model, real = loaded.model, datatype_of(loaded.model.dtype)
    datatypes = OTHER_DATATYPES | {"labels": datatype_of(loaded.labels.dtype)}
    images, *outputs = (
        TensorMetadata(name=name, datatype=datatypes.get(name, real), shape=[-1, *shape])
        for name, shape in {"images": (model.width,), **outputs_of(model)}.items()
    )
    return ModelMetadata(
        name=request.path_params["model"],
        versions=[loaded.id],
        platform="rbm_engine",
        inputs=[images],
        outputs=outputs,
    )


async def check_model_ready(request: Request) -> ModelReady:
    """200 once the model is loaded."""
    await _version_of(request)
    return ModelReady(name=request.path_params["model"], ready=True)


async def _version_of(request: Request) -> LoadedModel:
    loaded = await load_model(request, request.path_params["model"])
    version = request.path_params.get("version")
    if version and (await load_model(request, version)).id != loaded.id:
        raise NotFoundError(f"This name's only version is {loaded.id}.")
    return loaded


_EXAMPLE = {"inputs": [{"name": "images", "shape": [1, 256], "datatype": "FP32", "data": EXAMPLE_IMAGE}]}
_JSON = {"schema": {"$ref": "#/components/schemas/InferenceRequest"}, "example": _EXAMPLE}
_BODY = {"required": True, "content": {"application/json": _JSON}}

for path in ("/models/{model}", "/models/{model}/versions/{version}"):
    *_, names = compile_path(path)
    extra: dict[str, Any] = {"parameters": [MODEL_PARAMETER | {"name": name} for name in names]}
    router.get(path, openapi_extra=extra)(describe_model)
    router.get(f"{path}/ready", openapi_extra=extra)(check_model_ready)
    router.post(
        f"{path}/infer",
        response_model=InferenceResponse,
        responses={200: {"content": {"application/octet-stream": {}}}},
        openapi_extra=extra | {"requestBody": _BODY},
    )(infer)
