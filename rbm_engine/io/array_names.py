"""Choosing one of a file's named arrays, or saying which option would."""

from rbm_engine.errors import InvalidInputError
from rbm_engine.io.failures import listed, quoted
from rbm_engine.io.formats.budget import Arrays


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
