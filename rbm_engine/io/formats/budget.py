"""The running total of what one file's arrays declare."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.limits import Limits

# By name. A nested array's name is its path, such as "train/data".
Arrays: TypeAlias = dict[str, NDArray[Any]]

# Stands for a variable that is neither numbers nor text, so that choosing it is an error.
UNREADABLE: NDArray[Any] = np.empty(0, object)

TEXT: np.dtype[Any] = np.dtypes.StringDType()  # a quarter of the memory of Python strings

_DEEPEST_NESTING = 16


class Budget:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._arrays = self._values = self._bytes = 0

    def count(self, arrays: int) -> None:
        self._arrays += arrays
        self.limits.check("max_archive_files", self._arrays, "The number of arrays in the file")

    def spend(self, shape: Sequence[int], itemsize: int) -> None:
        """Call this before allocating an array."""
        values = min(math.prod(max(int(length), 1) for length in shape), 2**63)
        self._values += values
        self._bytes += values * itemsize
        self.limits.check("max_array_values", self._values, "The number of values in the file")
        self.limits.check("max_decompressed_bytes", self._bytes, "The size in bytes of the file's arrays")


def check_depth(depth: int) -> None:
    if depth > _DEEPEST_NESTING:
        raise InvalidInputError(
            f"The file's contents are nested past the limit of {_DEEPEST_NESTING} levels. "
            "Save the arrays at the top level."
        )
