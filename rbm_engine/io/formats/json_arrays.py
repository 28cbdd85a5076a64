"""JSON files: one nested list, or objects of them."""

import codecs
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.io.formats.budget import TEXT, UNREADABLE, Arrays
from rbm_engine.io.json_body import read_json
from rbm_engine.io.limits import Limits

_KEY_OF_NUMBERS = re.compile(rb'"([\w ./-]{0,100})"\s*:\s*\[\s*[-\d\[]')


def read(file: IO[bytes], size: int, limits: Limits) -> Arrays:
    limits.check("max_json_bytes", size, "The JSON's size in bytes")
    text = file.read().removeprefix(codecs.BOM_UTF8)
    if text.lstrip().startswith(b"["):
        text = b'{"data":' + text + b"}"
    keys = {found[1].decode() for found in _KEY_OF_NUMBERS.finditer(text)}
    limits.check("max_json_values", len(keys), "The number of arrays in the file")
    return dict(_flatten(read_json(text, limits, *keys), ""))


def _flatten(document: dict[str, Any], folder: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{folder}{key}/")
        elif isinstance(value, np.ndarray):
            yield folder + key, value
        elif isinstance(value, list):
            yield folder + key, np.array(value, TEXT) if set(map(type, value)) == {str} else UNREADABLE
