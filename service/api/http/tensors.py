"""The messages and tensors of the Open Inference Protocol. Unknown fields and parameters are ignored."""

import math
import struct
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from fastapi import Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field, WithJsonSchema

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.json_body import check_batch, read_json
from rbm_engine.model import Model
from service.api.http.routing import validated
from service.inputs import ImageOptions, as_inputs
from service.limits import Limits
from service.serialising import to_json

OutputName: TypeAlias = Literal["labels", "confidence", "probabilities", "unfamiliar", "features"]


class InputTensor(BaseModel):
    name: Literal["images"]
    shape: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(max_length=8)
    datatype: str
    data: Annotated[Any, WithJsonSchema({"type": "array", "items": {}})] = None
    """Already an array: no Python object is made for each number."""
    parameters: dict[str, Any] = Field(default_factory=dict)


class RequestedOutput(BaseModel):
    name: OutputName
    parameters: dict[str, Any] = Field(default_factory=dict)


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    inputs: list[InputTensor] = Field(min_length=1, max_length=1)
    outputs: list[RequestedOutput] | None = Field(None, max_length=5)


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str] = Field(description="The id of the model that has this name")
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool


DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}
_DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}


def datatype_of(dtype: np.dtype[Any]) -> str:
    return _DATATYPES.get(dtype, "BYTES")


def read_tensor(tensor: InputTensor, binary: memoryview) -> NDArray[Any]:
    if tensor.datatype not in DTYPES:
        raise InvalidInputError(f"The datatype {tensor.datatype[:20]!r} is not numeric; use FP32.")
    dtype, count = DTYPES[tensor.datatype], math.prod(tensor.shape)
    values: NDArray[Any]
    if "binary_data_size" in tensor.parameters:
        if not tensor.parameters["binary_data_size"] == len(binary) == count * dtype.itemsize:
            raise InvalidInputError(
                f"The shape and datatype call for {count * dtype.itemsize} bytes, but {len(binary)} follow "
                "the JSON. Check binary_data_size and Inference-Header-Content-Length."
            )
        values = np.frombuffer(binary, dtype)
    else:
        values = np.empty(0) if tensor.data is None else tensor.data
        if values.size != count:
            raise InvalidInputError(
                f"The shape {tensor.shape} calls for {count} numbers, but data has {values.size}."
            )
    return values.reshape(tensor.shape)


def write_tensor(name: str, array: NDArray[Any], as_binary: bool) -> tuple[dict[str, Any], bytes]:
    """The tensor's JSON, and the bytes that follow the reply's JSON for it."""
    datatype = datatype_of(array.dtype)
    tensor = {"name": name, "datatype": datatype, "shape": array.shape}
    if not as_binary:
        return tensor | {"data": array.tolist() if datatype == "BYTES" else array.ravel()}, b""
    if datatype == "BYTES":
        data = b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, array.tolist()))
    else:
        data = array.tobytes()
    return tensor | {"parameters": {"binary_data_size": len(data)}}, data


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
