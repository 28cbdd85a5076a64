"""How large a user's file may be. Each default is above real use."""

import math
from collections.abc import Sequence

from pydantic import BaseModel, Field

from rbm_engine.errors import InvalidInputError, LimitError

MEBIBYTE = 2**20


class Limits(BaseModel):
    max_json_bytes: int = Field(256 * MEBIBYTE, gt=0, description="Size of a JSON body or reply")
    max_json_values: int = Field(2_000, gt=0, description="Values in JSON, other than images and weights")
    max_json_depth: int = Field(32, gt=0, le=64, description="Nesting of JSON")
    max_decompressed_bytes: int = Field(2048 * MEBIBYTE, gt=0, description="Size of a file once unpacked")
    max_compression_ratio: int = Field(500, gt=0, description="How many times a large file may grow unpacked")
    max_array_values: int = Field(200_000_000, gt=0, description="Numbers in an array, sent or returned")
    max_picture_pixels: int = Field(64_000_000, gt=0, description="Pixels in one picture")
    max_archive_files: int = Field(200_000, gt=0, description="Files in a zip, or arrays in one file")
    max_classes: int = Field(1_000, gt=0, description="Classes in a data set")
    max_batch_images: int = Field(200_000, gt=0, description="Images in one request, as numbers")
    max_generated_images: int = Field(200_000, gt=0, description="Cases sampled or inpainted in one request")

    def check(self, setting: str, found: float, what: str) -> None:
        """Refuse `found` if it is past the limit called `setting`. `what` names the quantity."""
        limit = getattr(self, setting)
        if found > limit:
            raise LimitError(
                f"{what} is {found:,.0f}, over the limit of {limit:,.0f}. "
                f"Ask for less, or raise RBM_{setting.upper()}."
            )

    def reserve(self, size: float) -> None:
        """Readers call this before they allocate `size` bytes, for a subclass that keeps a memory budget."""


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
