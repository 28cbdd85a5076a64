"""LIBSVM's sparse text: a label, then index:value pairs."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import quoted
from rbm_engine.files.limits import Limits
from rbm_engine.files.text import Line, numbered_lines

_BATCH_VALUES = 500_000
_ROW = re.compile(rb"^(\xef\xbb\xbf)?[ \t]*[-+.\deE,]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(?![^\s#])", re.M)


def recognise(head: bytes) -> bool:
    return _ROW.search(head.replace(b"\r", b"\n")) is not None


def read(file: IO[bytes], limits: Limits) -> tuple[Floats, Floats, bool]:
    """The values, with a column for every index from 0; the labels; and whether index 0 occurs."""
    rows, width = _measure(file, limits)
    values, labels = np.zeros((rows, width), np.float32), np.empty(rows)
    done, has_index_zero = 0, False
    lines = _rows(file)
    while batch := list(islice(lines, _BATCH_VALUES // width + 1)):
        sparse, labels[done : done + len(batch)] = _parse(batch, width)
        sparse.toarray(out=values[done : done + len(batch)])
        has_index_zero |= bool((sparse.indices == 0).any())
        done += len(batch)
    return values, labels, has_index_zero


def _rows(file: IO[bytes]) -> Iterator[Line]:
    for number, line in numbered_lines(file):
        if text := line.partition("#")[0].strip():
            yield number, text


def _measure(file: IO[bytes], limits: Limits) -> tuple[int, int]:
    """Indices rise along a line, so the last ones give the size before anything is allocated."""
    rows, width = 0, 1
    for line in _rows(file):
        before, colon, _ = line[1].rpartition(":")
        index = before[-20:].replace("\t", " ").rpartition(" ")[2] if colon else "0"
        if not index.isdecimal() and index != "qid":
            raise _bad_line(line)
        rows, width = rows + 1, max(width, int(index) + 1 if index != "qid" else 1)
        limits.check("max_array_values", rows * (width - 1), "The number of values in the LIBSVM file")
    return rows, width


def _parse(batch: list[Line], width: int) -> tuple[Any, Floats]:
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("\n".join(line for _, line in batch).encode())
    try:
        sparse, labels = load_svmlight_file(text, n_features=width, dtype=np.float32, zero_based=True)
        if len(labels) == len(batch) and np.isfinite(sparse.data).all():
            return sparse, labels
    except (ValueError, OverflowError, IndexError):
        pass
    if len(batch) > 1:  # the loader does not say where it stopped, so halve the batch until one line is left
        _parse(batch[: len(batch) // 2], width)
        _parse(batch[len(batch) // 2 :], width)
    raise _bad_line(batch[0])


def _bad_line(line: Line) -> InvalidInputError:
    return InvalidInputError(
        f"Line {line[0]} is not a LIBSVM row: {quoted(line[1])}. "
        "Write one numeric label, then index:value pairs with rising indices and finite values."
    )
