"""The protocol's tensors, as JSON or as raw little-endian values that follow it."""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from service.open_inference.schemas import InputTensor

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
