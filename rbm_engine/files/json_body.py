"""JSON bodies. simdjson gives lazy views, so an array's size is checked before it is converted.

It fills a buffer with no Python object for each number, which halves the time.
"""

import codecs
import json
import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
from simdjson import Array, Object, Parser

from rbm_engine.core.arrays import Floats
from rbm_engine.errors import EngineError, InvalidInputError, LimitError
from rbm_engine.files.failures import quoted
from rbm_engine.files.limits import Limits

_DESCRIPTIONS = {str: "a string", bool: "a boolean", type(None): "null", Object: "an object"}


def read_json(body: bytes, limits: Limits, *array_keys: str, null_is_nan: bool = False) -> dict[str, Any]:
    """The body's object. The value of each of `array_keys` is evenly nested numbers, read as float64."""
    limits.check("max_json_bytes", len(body), "The JSON's size in bytes")
    try:
        document = Parser().parse(body)
    except (ValueError, RuntimeError) as error:
        raise _invalid(body, limits) from error
    if not isinstance(document, Object):
        raise InvalidInputError("The body must be a JSON object, in braces; /docs shows its fields.")
    conversion = _Conversion(limits, array_keys, null_is_nan)
    fields: dict[str, Any] = conversion.plain(document, depth=1)
    # A buffer silently flattens a list that stands where a number should, but its bracket shows.
    if conversion.buffered and conversion.lists != count_bytes(body, b"["):
        for value, shape, name in conversion.buffered:
            _find_fault(value, shape, name, null_is_nan)
    return fields


def read_cells(body: bytes, limits: Limits) -> Any:
    """JSON that holds a table, as a Python object for each cell. The caller checks its size."""
    text = body.removeprefix(codecs.BOM_UTF8)
    try:
        document = orjson.loads(text)
        # orjson keeps the last of a repeated key's values, and has no way to say so.
        json.loads(text, object_pairs_hook=lambda pairs: refuse_repeats([key for key, _ in pairs]))
    except orjson.JSONDecodeError as error:
        raise _invalid(body, limits) from error
    except RecursionError as error:
        raise _too_deep(limits) from error
    return document


def refuse_repeats(names: Sequence[str], what: str = "key") -> None:
    if len(set(names)) < len(names):
        ((name, _),) = Counter(names).most_common(1)
        raise InvalidInputError(f"The {what} {quoted(name)} is repeated in the JSON; give it once.")


def count_bytes(body: bytes, byte: bytes) -> int:
    """As `body.count`. For a large body, NumPy is ten times as fast and lets other threads run."""
    if len(body) <= 4096:
        return body.count(byte)
    text, step = np.frombuffer(body, np.uint8), 2**20
    return sum(int(np.count_nonzero(text[at : at + step] == byte[0])) for at in range(0, len(text), step))


def check_batch(body: bytes, width: int, limits: Limits) -> None:
    """Refuse too many images by their commas, since parsing that much takes seconds and gigabytes."""
    if len(body) > 2 * width * limits.max_batch_images:
        limits.check("max_batch_images", (count_bytes(body, b",") + 1) // width, "The number of images")


class _Conversion:
    def __init__(self, limits: Limits, array_keys: tuple[str, ...], null_is_nan: bool) -> None:
        self.lists = 0
        self.buffered: list[tuple[Any, tuple[int, ...], str]] = []
        self._values = 0
        self._limits = limits
        self._array_keys = array_keys
        self._null_is_nan = null_is_nan

    def plain(self, value: Any, depth: int, key: str | None = None) -> Any:
        if key in self._array_keys and value is not None:
            return self._array(value, key, depth)
        if type(value) not in (Array, Object):
            return value
        if depth > self._limits.max_json_depth:
            raise _too_deep(self._limits)
        self._values += len(value)
        self._limits.check("max_json_values", self._values, "The count of the JSON's options")
        if type(value) is Array:
            self.lists += 1
            return [self.plain(entry, depth + 1) for entry in value]
        names = list(value)
        # simdjson would find only the first, and would look a key up by the part before a NUL.
        refuse_repeats(names)
        if "\0" in "".join(names):
            raise InvalidInputError("A key in the JSON has a NUL character; remove it.")
        return {name: self.plain(value[name], depth + 1, name) for name in names}

    def _array(self, value: Any, name: str, depth: int) -> Floats:
        shape = _shape_of_first(value)
        if depth + len(shape) - 1 > self._limits.max_json_depth:
            raise _too_deep(self._limits)
        if not shape:
            raise InvalidInputError(f"{name} must be a list of numbers, but it is {_describe(value)}.")
        *lists_at_each_depth, size = accumulate(shape, operator.mul, initial=1)
        self._limits.check("max_array_values", size, f"The count of numbers in {name}")
        if self._null_is_nan and len(shape) > 1:
            # Nulls make this slow to convert, so what is too long to inpaint is refused first.
            self._limits.check("max_generated_images", shape[0], f"The number of {name}")
        self.lists += sum(lists_at_each_depth)
        with suppress(TypeError):  # for anything but numbers
            numbers = np.frombuffer(value.as_buffer(of_type="d"))
            if numbers.size == size and all(_rows(value, shape)):
                self.buffered.append((value, shape, name))
                return numbers.reshape(shape)
        _find_fault(value, shape, name, self._null_is_nan)
        entries = (math.nan if entry is None else entry for row in _rows(value, shape) for entry in row)
        return np.fromiter(entries, np.float64, size).reshape(shape)


def _shape_of_first(value: Any) -> tuple[int, ...]:
    shape: list[int] = []
    while type(value) is Array:
        shape.append(len(value))
        value = value[0] if shape[-1] else None
    return tuple(shape)


def _rows(value: Any, shape: tuple[int, ...]) -> Iterator[Any]:
    """The innermost lists in order. Raises TypeError where the nesting departs from `shape`."""
    if len(shape) == 1:
        yield value
        return
    for row in value:
        if type(row) is not Array or len(row) != shape[1]:
            raise TypeError
        if len(shape) == 2:
            yield row
        else:
            yield from _rows(row, shape[1:])


def _find_fault(value: Any, shape: tuple[int, ...], place: str, null_is_nan: bool) -> None:
    """Raise for the first entry that is not what `shape` calls for."""
    allowed = {int, float, type(None)} if null_is_nan else {int, float}
    if not shape:
        if type(value) not in allowed:
            raise InvalidInputError(f"{place} is {_describe(value)}; expected a number.")
    elif not isinstance(value, Array) or len(value) != shape[0]:
        raise InvalidInputError(
            f"{place} is {_describe(value)}, but the first is a list of {shape[0]}. Make them alike."
        )
    elif len(shape) > 1 or not set(map(type, value)) <= allowed:
        for index, entry in enumerate(value):
            _find_fault(entry, shape[1:], f"{place}[{index}]", null_is_nan)


def _describe(value: Any) -> str:
    if isinstance(value, Array):
        return f"a list of {len(value)}"
    return _DESCRIPTIONS.get(type(value), "a number")


def _invalid(body: bytes, limits: Limits) -> EngineError:
    """orjson keeps to the standard, and says where a document does not."""
    fault = "it has a whole number of more than 64 bits"
    try:
        orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg:
            return _too_deep(limits)
        near = error.doc[error.pos :][:20]
        fault = f"{error.msg} at line {error.lineno}, column {error.colno}, near {near!r}"
        if near.lstrip("-").startswith(("NaN", "Inf")):
            fault += ". JSON has no NaN or Infinity, so write null for a gap"
    return InvalidInputError(f"The body is not valid JSON: {fault}.")


def _too_deep(limits: Limits) -> LimitError:
    return LimitError(f"The JSON is nested more than {limits.max_json_depth} deep (RBM_MAX_JSON_DEPTH).")
