"""The Open Inference Protocol (V2). A name's one version is the id of the model that it points at."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from service.api.http.bodies import model_of
from service.api.http.offload import (
    INLINE_BINARY_BYTES,
    INLINE_JSON_BYTES,
    INLINE_REPLY_NUMBERS,
    inline_batch,
    offload_unless,
)
from service.api.http.openapi import EXAMPLE_IMAGE, MODEL_PARAMETER
from service.api.http.routing import DirectRoute, store_of
from service.api.http.tensors import (
    JSON_LENGTH_HEADER,
    InferenceResponse,
    ModelMetadata,
    ModelReady,
    ServerMetadata,
    TensorMetadata,
    datatype_of,
    json_length,
    outputs_of,
    read_request,
    write_reply,
)
from service.errors import NotFoundError, UnsupportedMediaError
from service.store.cache import LoadedModel

router = APIRouter(prefix="/v2", tags=["open inference"], route_class=DirectRoute)

_REQUEST = {"$ref": "#/components/schemas/InferenceRequest"}
_EXAMPLE = {"inputs": [{"name": "images", "shape": [1, 256], "datatype": "FP32", "data": EXAMPLE_IMAGE}]}
_NAMED: dict[str, Any] = {"parameters": [MODEL_PARAMETER]}
_VERSIONED: dict[str, Any] = {"parameters": [MODEL_PARAMETER, MODEL_PARAMETER | {"name": "version"}]}
_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": _REQUEST, "example": _EXAMPLE}},
    }
}
_BINARY_REPLY: dict[int | str, dict[str, Any]] = {200: {"content": {"application/octet-stream": {}}}}


@router.post(
    "/models/{model}/versions/{version}/infer",
    response_model=InferenceResponse,
    responses=_BINARY_REPLY,
    openapi_extra=_VERSIONED | _BODY,
)
@router.post(
    "/models/{model}/infer",
    response_model=InferenceResponse,
    responses=_BINARY_REPLY,
    openapi_extra=_NAMED | _BODY,
)
async def infer(request: Request) -> Response:
    """Classify or encode the tensor `images`, sent as JSON or in the binary extension's form."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise UnsupportedMediaError(
            "Compressed requests are not accepted; turn the client's compression off."
        )
    loaded, body, limits = await _version_of(request), await request.body(), store_of(request).settings
    json_end = json_length(request.headers.get(JSON_LENGTH_HEADER), body)
    asked = await offload_unless(
        json_end <= INLINE_JSON_BYTES and len(body) <= INLINE_BINARY_BYTES,
        lambda: read_request(body, json_end, loaded.model, limits),
    )
    arrays = {}
    if asked.outputs.keys() - {"features"}:
        prediction = await request.state.predictor.predict(loaded, asked.inputs)
        arrays = {"labels": np.array(loaded.model.classes)[prediction.indices], **prediction._asdict()}
    if "features" in asked.outputs:
        limits.check_reply(len(asked.inputs) * loaded.model.rbms[-1].hidden_units)
        is_small = len(asked.inputs) <= inline_batch(loaded)
        arrays["features"] = await offload_unless(is_small, lambda: loaded.model.encode(asked.inputs))
    return await offload_unless(
        sum(arrays[name].size for name in asked.outputs) <= INLINE_REPLY_NUMBERS,
        lambda: write_reply(request.path_params["model"], loaded.id, asked, arrays),
    )


@router.get("")
async def describe_server(request: Request) -> ServerMetadata:
    """The server's name and the extensions that it supports."""
    return ServerMetadata(name="rbm-service", version=request.app.version, extensions=["binary_tensor_data"])


@router.get("/models/{model}/versions/{version}", openapi_extra=_VERSIONED)
@router.get("/models/{model}", openapi_extra=_NAMED)
async def describe_model(request: Request) -> ModelMetadata:
    """A model's input and outputs."""
    loaded = await _version_of(request)
    model, real = loaded.model, datatype_of(loaded.model.dtype)
    forms = {
        "images": (real, [-1, model.width]),
        "labels": (datatype_of(np.array(model.classes).dtype), [-1]),
        "confidence": (real, [-1]),
        "probabilities": (real, [-1, len(model.classes)]),
        "unfamiliar": ("BOOL", [-1]),
        "features": (real, [-1, model.rbms[-1].hidden_units]),
    }
    tensors = {
        name: TensorMetadata(name=name, datatype=kind, shape=shape) for name, (kind, shape) in forms.items()
    }
    return ModelMetadata(
        name=request.path_params["model"],
        versions=[loaded.id],
        platform="rbm_engine",
        inputs=[tensors["images"]],
        outputs=[tensors[name] for name in outputs_of(model)],
    )


@router.get("/models/{model}/versions/{version}/ready", openapi_extra=_VERSIONED)
@router.get("/models/{model}/ready", openapi_extra=_NAMED)
async def check_model_ready(request: Request) -> ModelReady:
    """200 once the model is loaded."""
    await _version_of(request)
    return ModelReady(name=request.path_params["model"], ready=True)


async def _version_of(request: Request) -> LoadedModel:
    loaded = await model_of(request)
    version = request.path_params.get("version")
    if version and (await store_of(request).cache.get_async(version)).id != loaded.id:
        raise NotFoundError(f"This name's only version is {loaded.id}.")
    return loaded
