"""Cases from LIBSVM files, which say neither where their indices start nor how long a row is."""

import math
from typing import IO

import numpy as np

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.datasets.cases import DIGIT_SIZES, Cases, Context
from rbm_engine.io.formats import libsvm


def from_libsvm(file: IO[bytes], context: Context) -> Cases:
    values, labels, has_index_zero = libsvm.read(file, context.limits)
    start_is_guessed = context.first_index is None and not has_index_zero
    if context.first_index is None:
        context.first_index = 0 if has_index_zero else 1
    if has_index_zero and context.first_index:
        raise InvalidInputError(
            "The file uses index 0, but indices were to start at 1. Set first_index to 0."
        )
    values = values[:, context.first_index :]
    found = values.shape[1]
    width = context.known_width() or _whole_width(found, has_index_zero, context)
    if not width:
        raise InvalidInputError("The LIBSVM file has labels but no values. Add index:value pairs.")
    if width > found:
        if start_is_guessed:
            raise InvalidInputError(
                f"The indices stop at {found}, short of {width}, and 0 is never used, so they could start "
                "at 0 or 1. Set first_index to 0 (scikit-learn's way) or 1 (LIBSVM's), "
                "or image_shape to none if the rows are not pictures."
            )
        context.limits.check("max_array_values", len(values) * width, "The number of values in the data set")
        context.note(
            f"Indices were read as starting at {context.first_index} (see first_index), and rows were "
            f"filled out with zeros from {found} values to {width} (see image_shape)."
        )
        values = np.pad(values, ((0, 0), (0, width - found)))
    return Cases(values, "LIBSVM rows", labels, "the start of each line")


def _whole_width(found: int, has_index_zero: bool, context: Context) -> int:
    """Zeros are not written, so a picture's last pixels may never appear."""
    if context.options.image_shape == "none" or context.options.real_valued:
        return found
    # Many tables have just under 64 features, and few 8 × 8 pictures have ink in their first corner.
    sizes = DIGIT_SIZES if has_index_zero else (64, *DIGIT_SIZES)
    return next((size for size in sizes if size - 2 * math.isqrt(size) < found <= size), found)
