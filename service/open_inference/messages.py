"""Reads an inference request and writes its reply."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi import Response
from numpy.typing import NDArray

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.json_body import check_batch, read_json
from rbm_engine.model import Model
from service.http.routing import validated
from service.inference.images import as_inputs
from service.inference.schemas import ImageOptions
from service.limits import Limits
from service.open_inference.schemas import InferenceRequest
from service.open_inference.tensors import read_tensor, write_tensor
from service.serialising import to_json

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
CLASSIFIER_OUTPUTS = ("labels", "confidence", "probabilities", "unfamiliar")


class Asked(NamedTuple):
    id: str | None
    inputs: Floats
    outputs: dict[str, bool]
    """Whether each output is wanted in binary."""


def outputs_of(model: Model) -> tuple[str, ...]:
    return (*CLASSIFIER_OUTPUTS, "features") if model.classifier else ("features",)


def json_length(header: str | None, body: bytes) -> int:
    if header is None:
        return len(body)
    if not (header.isdecimal() and len(header) < 20 and int(header) <= len(body)):
        raise InvalidInputError(f"{JSON_LENGTH_HEADER} must be the length of the JSON that starts the body.")
    return int(header)


def read_request(body: bytes, json_end: int, model: Model, limits: Limits) -> Asked:
    head = body[:json_end]
    check_batch(head, model.width, limits)
    request = validated(InferenceRequest, read_json(head, limits, "data"))
    (tensor,) = request.inputs
    array = read_tensor(tensor, memoryview(body)[json_end:])
    pixel_range = (request.parameters | tensor.parameters).get("pixel_range")
    inputs = as_inputs(
        array, model, validated(ImageOptions, {"pixel_range": pixel_range}).pixel_range, limits
    )
    as_binary = bool(request.parameters.get("binary_data_output"))
    outputs: dict[str, bool] = {
        output.name: bool(output.parameters.get("binary_data", as_binary)) for output in request.outputs or ()
    }
    return Asked(request.id, inputs, outputs or dict.fromkeys(outputs_of(model), as_binary))


def write_reply(name: str, model_id: str, asked: Asked, arrays: Mapping[str, NDArray[Any]]) -> Response:
    written = [write_tensor(output, arrays[output], as_binary) for output, as_binary in asked.outputs.items()]
    tensors, binaries = zip(*written, strict=True)
    identity = {} if asked.id is None else {"id": asked.id}
    head = to_json({"model_name": name, "model_version": model_id, **identity, "outputs": tensors})
    if not any(asked.outputs.values()):
        return Response(head, media_type="application/json")
    headers = {JSON_LENGTH_HEADER: str(len(head))}
    return Response(b"".join([head, *binaries]), headers=headers, media_type="application/octet-stream")
