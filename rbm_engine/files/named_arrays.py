"""A file's named arrays, and choosing one of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed, quoted

# By name. A nested array's name is its path, such as "train/data".
Arrays: TypeAlias = dict[str, NDArray[Any]]

# Stands for a variable that is neither numbers nor text, so that choosing it is an error.
UNREADABLE: NDArray[Any] = np.empty(0, object)

TEXT: np.dtype[Any] = np.dtypes.StringDType()  # a quarter of the memory of Python strings


def named(name: str, arrays: Arrays, option: str) -> str:
    if name not in arrays:
        raise InvalidInputError(
            f"The file has no array {quoted(name)}. Set {option} to one of {listed(arrays)}."
        )
    return name


def only(names: list[str], arrays: Arrays, what: str, option: str) -> str:
    if len(names) == 1:
        return names[0]
    if not arrays:
        raise InvalidInputError(f"The file holds no arrays. Save {what} in it as a plain array.")
    raise InvalidInputError(
        f"It is not clear which array holds {what}. Set {option} to one of {listed(names or arrays)}."
    )
