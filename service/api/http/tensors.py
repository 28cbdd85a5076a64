"""The messages and tensors of the Open Inference Protocol. Unknown fields and parameters are ignored."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, WithJsonSchema

from rbm_engine.core.arrays import as_floats
from rbm_engine.data.inputs import Description, Table
from rbm_engine.datasets.rows import rows_from_json
from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.files.json_body import check_batch, read_cells, refuse_repeats
from service.api.http.bodies import parse_cells, parse_json
from service.api.http.routing import validated
from service.limits import Limits
from service.memory import reserve

BYTES_PER_TEXT = 200

OutputName: TypeAlias = Literal[
    "labels", "confidence", "probabilities", "values", "intervals", "unfamiliar", "features"
]


class InputTensor(BaseModel):
    name: str = Field(description="Any name will do", examples=["images"])
    shape: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(max_length=8)
    datatype: str
    data: Annotated[Any, WithJsonSchema({"type": "array", "items": {}})] = None
    """An array already, if it is all numbers."""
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

    def parameter(self, name: str) -> Any:
        return ((self.parameters or {}) | (self.inputs[0].parameters or {})).get(name)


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


def read_request(head: bytes, description: Description, limits: Limits) -> InferenceRequest:
    """Numbers are read straight into arrays. Booleans, text and a table's gaps take a Python object each."""
    check_batch(head, description.width, limits)
    try:
        fields = parse_json(head, limits, "data")
    except EngineError:
        if not (isinstance(description, Table) or b'"BOOL"' in head):
            raise
        fields = parse_cells(partial(read_cells, head, limits), head, limits)
    return validated(InferenceRequest, fields)


def read_inputs(request: InferenceRequest, binary: memoryview, description: Description) -> NDArray[Any]:
    """One tensor holds every case. A table may instead have one for each column, as a data frame does."""
    if len(request.inputs) > 1 and not isinstance(description, Table):
        raise InvalidInputError("This model takes at most 1 input, which holds every image.")
    refuse_repeats([tensor.name for tensor in request.inputs], "input")
    tensors = dict(_tensors(request.inputs, binary))
    if isinstance(description, Table) and (len(tensors) > 1 or description.names == list(tensors)):
        if len({column.size for column in tensors.values()}) > 1:
            raise InvalidInputError("The inputs differ in length. Give each column a cell for each row.")
        cells = zip(*(column.ravel().tolist() for column in tensors.values()), strict=True)
        table = replace(description, pixel_range=None) if request.parameter("pixel_range") else description
        return rows_from_json([dict(zip(tensors, row, strict=True)) for row in cells], table, "inputs").cases
    if (datatype := request.inputs[0].datatype) not in DTYPES:
        raise InvalidInputError(f"The datatype {datatype[:20]!r} is not numeric; use FP32.")
    (values,) = tensors.values()
    return as_floats(values, "data") if values.dtype == object else values


def _tensors(inputs: list[InputTensor], binary: memoryview) -> Iterator[tuple[str, NDArray[Any]]]:
    """The binary data of those that have any follows the JSON, in their order."""
    sizes = [(tensor.parameters or {}).get("binary_data_size") for tensor in inputs]
    declared = [size for size in sizes if size is not None]
    if declared and (
        any(type(size) is not int or size < 0 for size in declared) or sum(declared) != len(binary)
    ):
        raise InvalidInputError(
            f"binary_data_size declares {' + '.join(str(size)[:20] for size in declared[:20])} bytes, but "
            f"{len(binary)} follow the JSON. Check that and Inference-Header-Content-Length."
        )
    for tensor, size in zip(inputs, sizes, strict=True):
        if size is not None:
            values, binary = _from_binary(tensor, binary[:size]), binary[size:]
        elif isinstance(tensor.data, np.ndarray):
            values = tensor.data
        else:
            values = np.array(tensor.data or [], object)
        if values.size != (count := math.prod(tensor.shape)):
            raise InvalidInputError(
                f"The shape {tensor.shape} calls for {count} values, but data has {values.size}."
            )
        yield tensor.name, values.reshape(tensor.shape)


def _from_binary(tensor: InputTensor, data: memoryview) -> NDArray[Any]:
    if (dtype := DTYPES.get(tensor.datatype)) is None:
        return np.array(list(_texts(data)), object)
    if len(data) != (size := math.prod(tensor.shape) * dtype.itemsize):
        raise InvalidInputError(
            f"The shape and datatype call for {size} bytes, but binary_data_size is {len(data)}."
        )
    return np.frombuffer(data, dtype)


def _texts(data: memoryview) -> Iterator[str]:
    """In a BYTES tensor, each element comes after its length in four bytes."""
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        if end > len(data):
            raise InvalidInputError("A BYTES tensor is cut short. Put each element's length before it.")
        reserve(BYTES_PER_TEXT + end)
        yield str(data[4:end], errors="replace")
        data = data[end:]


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


def top_classes(name: str, scores: NDArray[Any], count: int, classes: Sequence[object]) -> NDArray[Any]:
    """Triton's classification extension: each row's highest scores, as `score:index[:label]`."""
    if scores.ndim == 1:
        raise InvalidInputError(f"{name} has one value a case; ask `classification` of probabilities.")
    reserve(12 * scores.size + BYTES_PER_TEXT * scores[:, :count].size)
    names = [f":{label}" for label in classes] if name == "probabilities" else [""] * scores.shape[1]
    tops = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    rows = zip(np.take_along_axis(scores, tops, axis=1).tolist(), tops.tolist(), strict=True)
    texts = [[f"{score:f}:{at}{names[at]}" for score, at in zip(*row, strict=True)] for row in rows]
    return np.array(texts, object)
