"""NumPy arrays as JSON and .npy."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

MEMORY_PER_JSON_BYTE = 12
"""To parse it into Python objects."""
JSON_BYTES_PER_NUMBER = 10
NUMBERS_PER_CHUNK = 50_000


def to_json(value: object) -> bytes:
    return orjson.dumps(value, default=_writable, option=orjson.OPT_SERIALIZE_NUMPY)


def _writable(array: NDArray[Any]) -> object:
    """orjson hands over the arrays that it cannot write as they lie in memory."""
    return np.ascontiguousarray(array) if array.dtype.kind in "biuf" else array.tolist()


def to_json_for_each_row(fields: Mapping[str, Any]) -> list[bytes]:
    """One object for each row of the vectors and matrices in `fields`, which are written once and cut."""
    parts, columns = [], []
    for name, value in fields.items():
        if not isinstance(value, np.ndarray):
            parts.append(to_json({name: value})[1:-1].replace(b"%", b"%%"))
            continue
        parts.append(to_json(name) + b":[%b]")
        if value.dtype.kind in "biuf":
            text = to_json(value)[1:-1]
            columns.append(text.split(b",") if value.ndim == 1 else text.replace(b"],[", b"] [").split())
        else:  # text may hold commas and brackets
            columns.append(list(map(to_json, value)))
    return list(map((b"{%b}" % b",".join(parts)).__mod__, zip(*columns, strict=True)))


def to_json_in_chunks(value: object) -> bytes:
    """Writes large arrays a few rows at a time, since orjson keeps other threads waiting until it returns."""
    return orjson.dumps(value, default=_chunks)


def _chunks(array: NDArray[Any]) -> orjson.Fragment:
    if array.size <= NUMBERS_PER_CHUNK:
        return orjson.Fragment(to_json(array))
    text = io.BytesIO()
    for rows in np.array_split(array, min(len(array), array.size // NUMBERS_PER_CHUNK + 1)):
        text.writelines((b"," if text.tell() else b"[", memoryview(to_json(rows))[1:-1]))
    text.write(b"]")
    return orjson.Fragment(text.getvalue())


def to_npy(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
