"""JSON: one nested list, or objects of them."""

from typing import IO, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from service.errors import InvalidInputError
from service.limits import Limits
from service.readers.failures import damage_reported, quoted
from service.readers.formats.archives import pieces
from service.readers.formats.budget import Arrays, Budget, check_depth


def read(file: IO[bytes], limits: Limits) -> Arrays:
    commas = sum(piece.count(b",") for piece in pieces(file))
    limits.check("max_array_values", commas, "The number of values in the file")
    file.seek(0)
    with damage_reported("JSON"):
        document = orjson.loads(file.read().decode("utf-8-sig"))
        return _collect(document if isinstance(document, dict) else {"data": document}, (), Budget(limits))


def _collect(document: dict[str, Any], path: tuple[str, ...], budget: Budget) -> Arrays:
    check_depth(len(path))
    budget.count(len(document))
    arrays: Arrays = {}
    for key, value in document.items():
        if isinstance(value, dict):
            arrays |= _collect(value, (*path, key), budget)
        elif isinstance(value, list):
            name = "/".join((*path, key))
            arrays[name] = _to_array(name, value, budget)
    return arrays


def _to_array(name: str, nested: list[Any], budget: Budget) -> NDArray[Any]:
    # By way of objects, since NumPy would quietly read true as 1, and 1 beside a string as "1".
    cells = np.array(nested, object)
    types = set(map(type, cells.ravel())) - {type(None)}
    if types <= {int, float}:
        return cells.astype(np.float64)
    if types == {str}:
        cells[np.equal(cells, np.array(None))] = ""
        budget.spend(cells.shape, 4 * max(map(len, cells.ravel())))
        return cells.astype(str)
    fault = "has rows of different lengths" if list in types else "holds something other than numbers"
    raise InvalidInputError(f"The JSON list {quoted(name)} {fault}. Send equally long lists of numbers.")
