"""JSON bodies. Large arrays go straight into NumPy, with no Python object for each number."""

import codecs
import operator
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
import simdjson

from rbm_engine.arrays import Floats
from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.io.limits import Limits

_BRACKET = ord("[")
_DESCRIPTIONS = {str: "a string", bool: "a boolean", type(None): "null", simdjson.Object: "an object"}


def read_json(body: bytes, limits: Limits, *array_keys: str, null_is_nan: bool = False) -> dict[str, Any]:
    """The body's object. The value of each of `array_keys` is evenly nested numbers, read as float64."""
    limits.check("max_json_bytes", len(body), "The JSON's size in bytes")
    try:
        document = simdjson.Parser().parse(body)
    except (ValueError, RuntimeError) as error:
        if "DEPTH" in str(error):
            raise _too_deep(limits) from error
        raise InvalidInputError(f"The body is not valid JSON: {_locate_fault(body)}.") from error
    if not isinstance(document, simdjson.Object):
        raise InvalidInputError("The body must be a JSON object, in braces; /docs shows its fields.")
    conversion = _Conversion(limits, array_keys, null_is_nan)
    fields: dict[str, Any] = conversion.plain(document, depth=1)
    # simdjson silently flattens a list that stands where a number should, but its bracket shows.
    if conversion.lists != np.count_nonzero(np.frombuffer(body, np.uint8) == _BRACKET):
        for value, shape, name in conversion.arrays:
            _find_fault(value, shape, name, null_is_nan)
    return fields


def check_batch(body: bytes, width: int, limits: Limits) -> None:
    """Refuse too many images by their commas, since parsing that much takes seconds and gigabytes."""
    if len(body) > 2 * width * limits.max_batch_images:
        limits.check("max_batch_images", (body.count(b",") + 1) // width, "The number of images")


class _Conversion:
    def __init__(self, limits: Limits, array_keys: tuple[str, ...], null_is_nan: bool) -> None:
        self.lists = 0
        self.arrays: list[tuple[Any, tuple[int, ...], str]] = []
        self._values = 0
        self._limits = limits
        self._array_keys = array_keys
        self._null_is_nan = null_is_nan

    def plain(self, value: Any, depth: int, key: str | None = None) -> Any:
        if key in self._array_keys and value is not None:
            return self._array(value, key, depth)
        if type(value) not in (simdjson.Array, simdjson.Object):
            return value
        if depth > self._limits.max_json_depth:
            raise _too_deep(self._limits)
        self._values += len(value)
        self._limits.check("max_json_values", self._values, "The count of the JSON's options")
        if type(value) is simdjson.Object:
            names = list(value)
            # simdjson would find only the first, and would look a key up by the part before a NUL.
            if len(set(names)) < len(names) or "\0" in "".join(names):
                raise InvalidInputError("A key in the JSON is repeated or has a NUL character; remove it.")
            return {name: self.plain(value[name], depth + 1, name) for name in names}
        self.lists += 1
        return [self.plain(entry, depth + 1) for entry in value]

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
        self.arrays.append((value, shape, name))
        try:
            numbers = np.frombuffer(value.as_buffer(of_type="d"))
            if numbers.size == size and _is_even(value, shape):
                return numbers.reshape(shape)
        except TypeError:
            pass
        _find_fault(value, shape, name, self._null_is_nan)
        return np.array(value.as_list(), dtype=np.float64)


def _shape_of_first(value: Any) -> tuple[int, ...]:
    shape: list[int] = []
    while type(value) is simdjson.Array:
        shape.append(len(value))
        value = value[0] if shape[-1] else None
    return tuple(shape)


def _is_even(value: Any, shape: tuple[int, ...]) -> bool:
    if len(shape) == 1:
        return True
    length, rest = shape[1], shape[1:]
    return all(type(row) is simdjson.Array and len(row) == length and _is_even(row, rest) for row in value)


def _find_fault(value: Any, shape: tuple[int, ...], place: str, null_is_nan: bool) -> None:
    """Raise for the first entry that is not what `shape` calls for."""
    allowed = {int, float, type(None)} if null_is_nan else {int, float}
    if not shape:
        if type(value) not in allowed:
            raise InvalidInputError(f"{place} is {_describe(value)}; expected a number.")
    elif not isinstance(value, simdjson.Array) or len(value) != shape[0]:
        raise InvalidInputError(
            f"{place} is {_describe(value)}, but the first is a list of {shape[0]}. Make them alike."
        )
    elif len(shape) > 1 or not set(map(type, value)) <= allowed:
        for index, entry in enumerate(value):
            _find_fault(entry, shape[1:], f"{place}[{index}]", null_is_nan)


def _describe(value: Any) -> str:
    if isinstance(value, simdjson.Array):
        return f"a list of {len(value)}"
    return _DESCRIPTIONS.get(type(value), "a number")


def _locate_fault(body: bytes) -> str:
    """simdjson does not say where it failed, and orjson does."""
    try:
        orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        return (
            f"{error.msg} at line {error.lineno}, column {error.colno}, near {error.doc[error.pos :][:20]!r}"
        )
    return "it has a whole number of more than 64 bits"


def _too_deep(limits: Limits) -> LimitError:
    return LimitError(f"The JSON is nested more than {limits.max_json_depth} deep (RBM_MAX_JSON_DEPTH).")
