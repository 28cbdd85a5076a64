"""LIBSVM's sparse text: a label, then index:value pairs."""

import io
from contextlib import suppress
from typing import IO, Any

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import quoted
from rbm_engine.files.limits import Limits
from rbm_engine.files.text import Line, numbered_lines


def read(file: IO[bytes], limits: Limits) -> tuple[Floats, Floats, bool]:
    """The values, with a column for every index from 0; the labels; and whether index 0 occurs."""
    sparse, labels = _parse([line for line in numbered_lines(file) if line[1].partition("#")[0].strip()])
    rows, width = sparse.shape
    limits.check("max_array_values", rows * (width - 1), "The number of values in the LIBSVM file")
    return sparse.toarray(), labels, bool((sparse.indices == 0).any())


def _parse(lines: list[Line]) -> tuple[Any, Floats]:
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("\n".join(line for _, line in lines).encode())
    with suppress(ValueError, OverflowError, IndexError), text:
        sparse, labels = load_svmlight_file(text, dtype=np.float32, zero_based=True)
        if np.isfinite(sparse.data).all():
            return sparse, labels
    if len(lines) > 1:  # the loader does not say where it stopped, so halve the lines until one is left
        _parse(lines[: len(lines) // 2])
        _parse(lines[len(lines) // 2 :])
    raise InvalidInputError(
        f"Line {lines[0][0]} is not a LIBSVM row: {quoted(lines[0][1])}. "
        "Write one numeric label, then index:value pairs with rising indices and finite values."
    )
