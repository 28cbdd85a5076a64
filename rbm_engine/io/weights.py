"""An RBM's weights and biases, from the files that other programs save."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rbm_engine import model_file
from rbm_engine.arrays import Floats
from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.io import sheets as tables
from rbm_engine.io.dialect import TableOptions
from rbm_engine.io.failures import listed, quoted
from rbm_engine.io.formats import Opened, open_file, read_arrays
from rbm_engine.io.limits import Limits
from rbm_engine.io.named_arrays import Arrays, named, only
from rbm_engine.io.npy import check_npz
from rbm_engine.rbm import RBM

# Names are compared in lower case, without punctuation.
_HIDDEN_BY_VISIBLE = re.compile(r"(rbm0)?weights|components|rbmw|hidvis")
_VISIBLE_BY_HIDDEN = re.compile(r"vishid")
_WEIGHTS = re.compile(rf"w|weight|{_HIDDEN_BY_VISIBLE.pattern}|{_VISIBLE_BY_HIDDEN.pattern}")
_BIAS = r"(b|bias|biases|intercept)"
_VISIBLE_BIAS = re.compile(rf"(rbm0)?(v|vis|visible){_BIAS}|{_BIAS}(v|vis|visible)|a")
_HIDDEN_BIAS = re.compile(rf"(rbm0)?(h|hid|hidden){_BIAS}|{_BIAS}(h|hid|hidden)")
# Authors disagree on which layer these belong to, so their length decides.
_EITHER_BIAS = re.compile(rf"{_BIAS}\d?|c|arr\d")


class WeightOptions(TableOptions):
    """Each option settles something that a file can leave open."""

    array: str | None = Field(None, description="The array that holds the weights, if the file has several")
    orientation: Literal["hidden_by_visible", "visible_by_hidden"] | None = Field(
        None, description="What the rows and columns are; needed only for a square matrix with biases"
    )


def read_rbm(path: Path, options: WeightOptions, limits: Limits) -> RBM:
    """A binary RBM in float64. Without biases, log Z is the same whichever way the matrix lies."""
    with open_file(path, limits) as opened:
        if not options.array and _is_model_file(opened):
            return _first_rbm(opened, limits)
        if opened.format == "table":
            table = tables.read(opened.file, options, limits, np.float64)
            spare = {*table.padding_columns(), *(table.row_name_columns() if table.dialect.names else ())}
            arrays = {"data": table.numbers([c for c in range(table.dialect.width) if c not in spare])}
        else:
            arrays = read_arrays(opened, limits)
    return assemble_rbm(arrays, options)


def _is_model_file(opened: Opened) -> bool:
    return opened.archive is not None and {"meta.npy", "rbm0_weights.npy"} <= set(opened.archive.namelist())


def _first_rbm(opened: Opened, limits: Limits) -> RBM:
    opened.file.seek(0)
    data = opened.file.read()
    check_npz(data, limits)
    try:
        model = model_file.loads(data)
    except EngineError as error:
        raise InvalidInputError(str(error)) from error
    rbm = model.rbms[0]
    plain = RBM.from_weights(*rbm.arrays, label_units=rbm.visible_units - model.input_units.size)
    if (rbm.visible, rbm.hidden) != (plain.visible, plain.hidden):
        raise InvalidInputError(f"The model's first RBM is {rbm}. Send one whose units are all binary.")
    return rbm.astype(np.float64)


def assemble_rbm(arrays: Arrays, options: WeightOptions) -> RBM:
    """The RBM that these named arrays describe."""
    name = _find_weights(arrays, options.array)
    weights = _finite(name, arrays[name])
    if weights.ndim != 2:
        raise InvalidInputError(
            f"The weights have shape {weights.shape}. Send a matrix of hidden × visible units."
        )
    others = _companions(arrays, name)
    visible, hidden = _take(others, _VISIBLE_BIAS), _take(others, _HIDDEN_BIAS)
    if _is_transposed(name, weights, visible, hidden, options):
        weights = weights.T
    visible, hidden = _place_by_length(others, weights, visible, hidden)
    return RBM.from_weights(np.ascontiguousarray(weights), visible, hidden)


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.rpartition("/")[2].lower())


def _is_called(name: str, pattern: re.Pattern[str]) -> bool:
    """By its own name, or with its folder's, as in biases/visible."""
    return any(pattern.fullmatch(_plain(text)) for text in (name, "".join(name.split("/")[-2:])))


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _matrices(arrays: Arrays) -> list[str]:
    return [name for name, array in arrays.items() if array.ndim == 2 and min(array.shape) > 1]


def _find_weights(arrays: Arrays, chosen: str | None) -> str:
    if chosen:
        return named(chosen, arrays, "array")
    likely = [name for name in arrays if _WEIGHTS.fullmatch(_plain(name))]
    return only(likely or _matrices(arrays) or list(arrays), arrays, "the weights", "array")


def _companions(arrays: Arrays, weights: str) -> Arrays:
    """The arrays that could be these weights' biases: all but those kept with another matrix."""
    homes = {_folder(name) for name in (*_matrices(arrays), weights)}

    def home(name: str) -> str:
        folder = _folder(name)
        while folder and folder not in homes:
            folder = _folder(folder[:-1])
        return folder if folder in homes else _folder(weights)

    return {name: a for name, a in arrays.items() if name != weights and home(name) == _folder(weights)}


def _finite(name: str, array: NDArray[Any]) -> Floats:
    if array.dtype.kind not in "biuf" or not array.size:
        raise InvalidInputError(f"The array {quoted(name)} holds no real numbers. Save it as a plain array.")
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.atleast_1d(array).astype(np.float64)
    for place in np.argwhere(~np.isfinite(values))[:1]:
        raise InvalidInputError(
            f"The array {quoted(name)} has {values[tuple(place)]} at {place.tolist()}. "
            "Every weight and bias must be finite."
        )
    return values


def _take(others: Arrays, pattern: re.Pattern[str]) -> Floats | None:
    names = [name for name in others if _is_called(name, pattern)]
    if len(names) > 1:
        raise InvalidInputError(f"The arrays {listed(names)} name the same bias. Keep only one.")
    return _finite(names[0], others.pop(names[0])).ravel() if names else None


def _is_transposed(
    name: str, weights: Floats, visible: Floats | None, hidden: Floats | None, options: WeightOptions
) -> bool:
    """Whether the matrix is stored as visible × hidden."""

    def fits(hidden_units: int, visible_units: int) -> bool:
        sides = ((hidden, hidden_units), (visible, visible_units))
        return all(bias is None or len(bias) == units for bias, units in sides)

    possible = {False: fits(*weights.shape), True: fits(*weights.T.shape)}
    if options.orientation:
        possible.pop(options.orientation == "hidden_by_visible")
    choices = [transposed for transposed, fit in possible.items() if fit]
    if not choices:
        lengths = ["no" if bias is None else len(bias) for bias in (visible, hidden)]
        raise InvalidInputError(
            f"The weights are {weights.shape[0]} × {weights.shape[1]}, but there are {lengths[0]} visible "
            f"and {lengths[1]} hidden biases. Give one bias for each unit, and check orientation."
        )
    if len(choices) == 1:
        return choices[0]
    if _VISIBLE_BY_HIDDEN.fullmatch(_plain(name)):
        return True
    if _HIDDEN_BY_VISIBLE.fullmatch(_plain(name)) or not any(
        b is not None and b.any() for b in (visible, hidden)
    ):
        return False
    raise InvalidInputError(
        "The weights are square, so the biases do not show which side is hidden. "
        "Set orientation to hidden_by_visible or visible_by_hidden."
    )


def _place_by_length(
    others: Arrays, weights: Floats, visible: Floats | None, hidden: Floats | None
) -> tuple[Floats | None, Floats | None]:
    """Give each remaining vector to the layer that it fits. To drop a bias would change log Z unnoticed."""
    biases = [hidden, visible]
    for name, array in others.items():
        is_bias = _is_called(name, _EITHER_BIAS)
        is_vector = array.dtype.kind in "iuf" and array.size == max(array.shape, default=0) > 1
        free = [side for side in (0, 1) if biases[side] is None and weights.shape[side] == array.size]
        if is_bias and len(free) == 1:
            biases[free[0]] = _finite(name, array).ravel()
        elif (is_vector and (is_bias or free)) or (array.size > 1 and _plain(name) in ("bias", "biases")):
            raise InvalidInputError(
                f"It is not clear whether the {array.size} values in {quoted(name)} are a layer's biases. "
                "Name it visible_bias or hidden_bias, or remove it."
            )
    return biases[1], biases[0]
