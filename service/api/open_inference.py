"""The Open Inference Protocol (V2). A name's one version is the id of the model that it points at."""

import math
from collections.abc import Hashable
from typing import Any

from fastapi import APIRouter, Request, Response

from rbm_engine.core.arrays import Floats
from rbm_engine.data.inputs import Table
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.json_body import check_batch
from rbm_engine.model import Model
from service.api.http.batching import Call
from service.api.http.bodies import Body, headers_of, parse_json
from service.api.http.cases import Content, model_of, shared_options
from service.api.http.openapi import EXAMPLE_IMAGE, MODEL_PARAMETER
from service.api.http.replies import JSONReply, checked_json
from service.api.http.routing import DirectRoute, validated
from service.api.http.tensors import (
    InferenceRequest,
    InferenceResponse,
    ModelMetadata,
    ModelReady,
    OutputParameters,
    ServerMetadata,
    TensorMetadata,
    datatype_of,
    read_columns,
    read_tensor,
    top_classes,
    write_tensor,
)
from service.errors import NotFoundError
from service.inputs import ImageOptions, as_rows
from service.limits import Limits
from service.memory import reserve
from service.store.cache import LoadedModel
from service.tasks.inference import Arrays, classify

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
CLASSIFIER_OUTPUTS = ("labels", "confidence", "probabilities", "unfamiliar")
BYTES_PER_TEXT = 200


def outputs_of(model: Model) -> tuple[str, ...]:
    return (*CLASSIFIER_OUTPUTS, "features") if model.classifier else ("features",)


class InferOptions(ImageOptions):
    outputs: list[str]


class Infer(Call[InferOptions]):
    def __init__(self, request: Request, loaded: LoadedModel, body: Body, limits: Limits) -> None:
        super().__init__(request, loaded, body, limits)
        header = headers_of(request).get(JSON_LENGTH_HEADER.lower().encode(), b"%d" % len(body.data))
        if not (header.isdigit() and len(header) < 20 and int(header) <= len(body.data)):
            raise InvalidInputError(
                f"{JSON_LENGTH_HEADER} must be the length of the JSON that starts the body."
            )
        self.text_size = int(header)
        self._head = body.data[: self.text_size]

    def plan(self) -> tuple[Hashable, float]:
        return (None, math.inf) if self._table_by_columns() else super().plan()

    def read(self, body: Body) -> tuple[Content, InferOptions]:
        if table := self._table_by_columns():
            asked, array = read_columns(self._head, table, self.limits)
        else:
            check_batch(self._head, self.model.width, self.limits)
            asked = validated(InferenceRequest, parse_json(self._head, self.limits, "data"))
            array = read_tensor(asked.inputs, memoryview(body.data)[self.text_size :])
        self._asked = asked
        named: dict[str, OutputParameters | None] = {
            each.name: each.parameters for each in asked.outputs or ()
        }
        self._outputs = named or dict.fromkeys(outputs_of(self.model))
        options = shared_options(
            InferOptions, {"pixel_range": asked.pixel_range, "outputs": list(self._outputs)}
        )
        return as_rows(array, "images", self.model.width, self.model.image_shape, self.limits), options

    def reply_width(self) -> int:
        widths = {"probabilities": len(self.model.classes), "features": self.model.rbms[-1].hidden_units}
        return sum(widths.get(name, 1) for name in self.options.outputs)

    def compute(self, cases: Floats) -> Arrays:
        arrays = {} if self.options.outputs == ["features"] else classify(self.loaded, cases)
        if "features" in self.options.outputs:
            arrays["features"] = self.model.encode(cases)
        return arrays

    def write(self, arrays: Arrays) -> Response:
        all_binary = bool((self._asked.parameters or {}).get("binary_data_output"))
        tensors, binaries = [], []
        for name, asked in self._outputs.items():
            array = arrays[name]
            if asked and asked.classification:
                array = self._ranked(name, array, asked.classification)
            as_binary = all_binary if asked is None or asked.binary_data is None else asked.binary_data
            tensor, binary = write_tensor(name, array, as_binary)
            tensors.append(tensor)
            binaries.append(binary)
        fields = {"model_name": self.request.path_params["model"], "model_version": self.loaded.id}
        identity = {} if self._asked.id is None else {"id": self._asked.id}
        numbers = sum(tensor["data"].size for tensor in tensors if "data" in tensor)
        head = checked_json({**fields, **identity, "outputs": tensors}, numbers, self.limits)
        if not any(binaries):
            return JSONReply(head)
        reserve(len(head) + sum(map(len, binaries)))
        headers = {JSON_LENGTH_HEADER: str(len(head))}
        return Response(b"".join([head, *binaries]), headers=headers, media_type="application/octet-stream")

    def _table_by_columns(self) -> Table | None:
        table = self.model.description
        return table if isinstance(table, Table) and self._head.count(b'"datatype"') > 1 else None

    def _ranked(self, name: str, scores: Floats, count: int) -> Floats:
        if scores.ndim == 1:
            raise InvalidInputError(f"{name} has one value a case; ask `classification` of probabilities.")
        reserve(12 * scores.size + BYTES_PER_TEXT * scores[:, :count].size)
        return top_classes(scores, count, self.model.classes if name == "probabilities" else ())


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
    return await Infer.answer(request, await _version_of(request))


@router.get("")
async def describe_server(request: Request) -> ServerMetadata:
    """The server's name and the extensions that it supports."""
    return ServerMetadata(
        name="rbm-service", version=request.app.version, extensions=["binary_tensor_data", "classification"]
    )


@router.get("/models/{model}/versions/{version}", openapi_extra=_VERSIONED)
@router.get("/models/{model}", openapi_extra=_NAMED)
async def describe_model(request: Request) -> ModelMetadata:
    """A model's input and outputs."""
    loaded = await _version_of(request)
    model, real = loaded.model, datatype_of(loaded.model.dtype)
    forms = {
        "images": (real, [-1, model.width]),
        "labels": (datatype_of(loaded.labels.dtype), [-1]),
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
    if version and (await model_of(request, "version")).id != loaded.id:
        raise NotFoundError(f"This name's only version is {loaded.id}.")
    return loaded
