"""The messages and tensors of the Open Inference Protocol. Unknown fields and parameters are ignored."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, WithJsonSchema

from rbm_engine.core.arrays import Floats
from rbm_engine.data.inputs import Table
from rbm_engine.datasets.rows import rows_from_json
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.json_body import read_cells, refuse_repeats
from service.api.http.routing import validated
from service.limits import Limits
from service.memory import reserve
from service.serialising import MEMORY_PER_JSON_BYTE

OutputName: TypeAlias = Literal["labels", "confidence", "probabilities", "unfamiliar", "features"]


class InputTensor(BaseModel):
    name: str = Field(description="Any name will do", examples=["images"])
    shape: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(max_length=8)
    datatype: str
    data: Annotated[Any, WithJsonSchema({"type": "array", "items": {}})] = None
    """Already an array: no Python object is made for each number."""
    parameters: dict[str, Any] | None = None


class OutputParameters(BaseModel):
    binary_data: bool | None = None
    classification: int = Field(0, ge=0, description="Give only this many of the highest, with their labels")


class RequestedOutput(BaseModel):
    name: OutputName
    parameters: OutputParameters | None = None


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[InputTensor] = Field(min_length=1, description="One or, for a table, one for each column")
    outputs: list[RequestedOutput] | None = Field(None, max_length=5)

    @property
    def pixel_range(self) -> Any:
        return ((self.parameters or {}) | (self.inputs[0].parameters or {})).get("pixel_range")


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


def read_tensor(tensors: list[InputTensor], binary: memoryview) -> NDArray[Any]:
    if len(tensors) > 1:
        raise InvalidInputError("This model takes at most 1 input, which holds every image.")
    (tensor,) = tensors
    if tensor.datatype not in DTYPES:
        raise InvalidInputError(f"The datatype {tensor.datatype[:20]!r} is not numeric; use FP32.")
    dtype, count = DTYPES[tensor.datatype], math.prod(tensor.shape)
    values: NDArray[Any]
    if (size := (tensor.parameters or {}).get("binary_data_size")) is not None:
        if not size == len(binary) == count * dtype.itemsize:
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


def read_columns(head: bytes, table: Table, limits: Limits) -> tuple[InferenceRequest, Floats]:
    """A request with an input for each of a table's columns, as MLServer sends a data frame."""
    limits.check("max_json_bytes", len(head), "The JSON's size in bytes")
    reserve(MEMORY_PER_JSON_BYTE * len(head))
    request = validated(InferenceRequest, read_cells(head, limits))
    refuse_repeats([tensor.name for tensor in request.inputs], "input")
    columns = {tensor.name: tensor.data for tensor in request.inputs}
    if set(map(type, columns.values())) != {list} or len(set(map(len, columns.values()))) > 1:
        raise InvalidInputError("Give each column's data as JSON: a flat list, with a cell for each row.")
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    table = replace(table, pixel_range=None) if request.pixel_range else table
    return request, rows_from_json(rows, table, "inputs").cases


def write_tensor(
    name: str, array: NDArray[Any], as_binary: bool
) -> tuple[dict[str, Any], bytes | memoryview]:
    """The tensor's JSON, and the bytes that follow the reply's JSON for it."""
    datatype = datatype_of(array.dtype)
    tensor = {"name": name, "datatype": datatype, "shape": array.shape}
    if not as_binary:
        return tensor | {"data": array.ravel()}, b""
    data: bytes | memoryview
    if datatype == "BYTES":
        data = b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, array.flat))
    else:
        data = np.ascontiguousarray(array).data.cast("B")
    return tensor | {"parameters": {"binary_data_size": len(data)}}, data


def top_classes(scores: NDArray[Any], count: int, labels: Sequence[object]) -> NDArray[Any]:
    """Triton's classification extension: each row's highest scores, as `score:index[:label]`."""
    names = [f":{label}" for label in labels] or [""] * scores.shape[1]
    tops = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    rows = zip(np.take_along_axis(scores, tops, axis=1).tolist(), tops.tolist(), strict=True)
    texts = [[f"{score:f}:{at}{names[at]}" for score, at in zip(*row, strict=True)] for row in rows]
    return np.array(texts, object)
