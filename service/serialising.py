"""JSON with NumPy arrays in it."""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

NUMBERS_AT_ONCE = 50_000


def to_json(value: object) -> bytes:
    # orjson hands over the arrays that it cannot write as they lie in memory.
    return orjson.dumps(value, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)


def in_pieces(array: NDArray[Any]) -> orjson.Fragment:
    """A large array, written a few rows at a time: orjson keeps other threads waiting until it returns."""
    pieces = np.array_split(array, min(len(array), array.size // NUMBERS_AT_ONCE + 1))
    return orjson.Fragment(b"[%b]" % b",".join([memoryview(to_json(piece))[1:-1] for piece in pieces]))
