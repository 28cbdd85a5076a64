"""NumPy arrays as JSON and as .npz."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

NUMBERS_PER_CHUNK = 50_000


def to_json(value: object) -> bytes:
    # orjson hands over the arrays that it cannot write as they lie in memory.
    return orjson.dumps(value, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)


def to_json_in_chunks(array: NDArray[Any]) -> orjson.Fragment:
    """A large array, written a few rows at a time: orjson keeps other threads waiting until it returns."""
    pieces = np.array_split(array, min(len(array), array.size // NUMBERS_PER_CHUNK + 1))
    return orjson.Fragment(b"[%b]" % b",".join([memoryview(to_json(piece))[1:-1] for piece in pieces]))


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return dict(archive)
