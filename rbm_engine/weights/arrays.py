"""Which of a file's arrays are an RBM's weights and biases.

To pass over any part of an RBM would give another one's log Z, so a file is used whole or refused.
"""

import re
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from rbm_engine.core.arrays import Floats
from rbm_engine.core.rbm import RBM
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import listed, quoted
from rbm_engine.files.named_arrays import Arrays, named, only
from rbm_engine.tables.options import TableOptions, TextOption, entries

Orientation: TypeAlias = Literal["hidden_by_visible", "visible_by_hidden"]

# Names are compared in lower case, without punctuation.
_HIDDEN_BY_VISIBLE = re.compile(r"(rbm0)?weights|components|rbmw|hidvis")
_VISIBLE_BY_HIDDEN = re.compile(r"vishid")
_WEIGHTS = re.compile(rf"w|weight|{_HIDDEN_BY_VISIBLE.pattern}|{_VISIBLE_BY_HIDDEN.pattern}")
_BIAS = r"(b|bias|biases|intercept)"
_VISIBLE_BIAS = re.compile(rf"(rbm0)?(v|vis|visible){_BIAS}|{_BIAS}(v|vis|visible)|a")
_HIDDEN_BIAS = re.compile(rf"(rbm0)?(h|hid|hidden|hidrec){_BIAS}|{_BIAS}(h|hid|hidden)")
# Authors disagree on which layer these belong to, so their length decides.
_EITHER_BIAS = re.compile(rf"{_BIAS}\d?|c|arr\d")
_ANY_BIAS = re.compile(rf"(?!lab|class).*{_BIAS}(v|vis|visible|h|hid|hidden)?\d?|[ac]\d?")
# What only training or sampling uses, and what would make the RBM another than a plain binary one.
_TRAINING_STATE = re.compile(r".*(incs?$|delta|momentum|velocit|speed|grad|samples|chain|err|loss|histor).*")
_OTHER_PARAMETER = re.compile(
    rf"u|{_EITHER_BIAS.pattern}|.*(bias|intercept|offset|sig|std|var|precision|temp|beta|lab).*"
)
_UNIT_TYPE = re.compile(r".*(type|kind|unit|activation|layer).*")
_BINARY = re.compile(r"(b|bin|binary|bernoulli|sigm|sigmoid|logistic|rbm)+")


class WeightOptions(TableOptions):
    """Each option settles something that a file can leave open."""

    array: str | None = Field(None, description="The array that holds the weights, if the file has several")
    visible_bias_array: str | None = Field(None, description="The array that holds the visible biases")
    hidden_bias_array: str | None = Field(None, description="The array that holds the hidden biases")
    ignore_arrays: TextOption = Field(None, description="Arrays that are no part of the RBM, with commas")
    orientation: Orientation | None = Field(
        None, description="What the rows and columns are, if neither biases nor names show it"
    )


class WeightReading(BaseModel):
    """What was taken from a file of weights."""

    shape: tuple[int, int] = Field(description="The matrix's rows and columns, as the file has them")
    orientation: Orientation | None = Field(
        description="Null if nothing shows it; the rows are then taken for hidden units"
    )
    arrays: dict[str, str] = Field(description="The array used for weights, visible_bias and hidden_bias")
    notes: list[str] = Field(default_factory=list, description="Whatever else was decided or left out")


def assemble_rbm(arrays: Arrays, options: WeightOptions) -> tuple[RBM, WeightReading]:
    """The RBM that these named arrays describe. Without biases, log Z is the same either way round."""
    ignored = [named(name, arrays, "ignore_arrays") for name in entries(options.ignore_arrays)]
    usable = {name: array for name, array in arrays.items() if name not in ignored}
    name = _find_weights(usable, options.array)
    weights = _finite(name, usable[name])
    if weights.ndim != 2:
        raise InvalidInputError(
            f"The weights have shape {weights.shape}. Send a matrix of hidden × visible units."
        )
    others = _companions(usable, name)
    used = _find_biases(usable, others, name, options)
    biases = {part: _finite(found, usable[found]).ravel() for part, found in used.items()}
    orientation = _orientation(name, weights.shape, biases, options)
    matrix = weights.T if orientation == "visible_by_hidden" else weights
    rest = {other: array for other, array in others.items() if other not in used.values()}
    for part, units in zip(("hidden_bias", "visible_bias"), matrix.shape, strict=True):
        fitting = [n for n, array in rest.items() if _is_called(n, _EITHER_BIAS) and array.size == units]
        # A square matrix's layers cannot be told apart by length.
        if part not in used and len(fitting) == 1 and (matrix.shape[0] != matrix.shape[1] or biases):
            used[part], biases[part] = fitting[0], _finite(fitting[0], rest.pop(fitting[0])).ravel()
    if doubtful := [
        n for n, a in rest.items() if _may_matter(n, a, matrix.shape, bool(options.array), len(used))
    ]:
        raise InvalidInputError(
            f"The file also has {listed(doubtful)}, which could be part of the RBM, but only binary units' "
            "weights and biases are read. Set visible_bias_array or hidden_bias_array to a bias, "
            "and ignore_arrays to what is no part of it."
        )
    unused = [other for other in arrays if other not in (name, *used.values())]
    notes = [f"These arrays were not used: {listed(unused)}."] if unused else []
    rbm = RBM.from_weights(
        np.ascontiguousarray(matrix), biases.get("visible_bias"), biases.get("hidden_bias")
    )
    return rbm, WeightReading(
        shape=weights.shape, orientation=orientation, arrays={"weights": name} | used, notes=notes
    )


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

    plain = set(map(_plain, arrays))
    # DeepLearnToolbox keeps the velocities of W, b and c as vW, vb and vc.
    velocities = {"v" + name for name in plain} if "v" + _plain(weights) in plain else set()
    return {
        name: array
        for name, array in arrays.items()
        if name != weights and home(name) == _folder(weights) and _plain(name) not in velocities
    }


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


def _find_biases(arrays: Arrays, others: Arrays, weights: str, options: WeightOptions) -> dict[str, str]:
    """Those that the options or their names give to a layer. A name may share the weights' prefix."""
    prefix, found = re.sub("(weights?|w)$", "", _plain(weights)), {}
    for part, pattern in (("visible_bias", _VISIBLE_BIAS), ("hidden_bias", _HIDDEN_BIAS)):
        names = [
            n for n in others if _is_called(n, pattern) or pattern.fullmatch(_plain(n).removeprefix(prefix))
        ]
        names = [n for n in names if n not in (options.visible_bias_array, options.hidden_bias_array)]
        if chosen := getattr(options, f"{part}_array"):
            found[part] = named(chosen, arrays, f"{part}_array")
        elif names:
            found[part] = only(names, arrays, f"the {part.replace('_', ' ')}", f"{part}_array")
    return found


def _orientation(
    name: str, shape: tuple[int, ...], biases: dict[str, Floats], options: WeightOptions
) -> Orientation | None:
    lengths = {part: len(bias) for part, bias in biases.items()}
    sides: dict[Orientation, tuple[int, ...]] = {"hidden_by_visible": shape, "visible_by_hidden": shape[::-1]}
    choices = [
        orientation
        for orientation, (hidden, visible) in sides.items()
        if options.orientation in (None, orientation)
        and lengths.items() <= {("hidden_bias", hidden), ("visible_bias", visible)}
    ]
    if not choices:
        raise InvalidInputError(
            f"The weights are {shape[0]} × {shape[1]}, but there are {lengths.get('visible_bias', 'no')} "
            f"visible and {lengths.get('hidden_bias', 'no')} hidden biases. "
            "Give one bias for each unit, and check orientation."
        )
    if len(choices) == 1:
        return choices[0]
    if _VISIBLE_BY_HIDDEN.fullmatch(_plain(name)):
        return "visible_by_hidden"
    if _HIDDEN_BY_VISIBLE.fullmatch(_plain(name)):
        return "hidden_by_visible"
    if any(bias.any() for bias in biases.values()):
        raise InvalidInputError(
            "The weights are square, so the biases do not show which side is hidden. "
            "Set orientation to hidden_by_visible or visible_by_hidden."
        )
    return None


def _may_matter(name: str, array: NDArray[Any], shape: tuple[int, ...], is_chosen: bool, biases: int) -> bool:
    """Once the user has chosen the weights, other matrices are other layers', and so are spare biases."""
    plain = _plain(name)
    if _TRAINING_STATE.fullmatch(plain) or (is_chosen and biases == 2 and _is_called(name, _ANY_BIAS)):
        return False
    if array.dtype.kind in "UST":
        kinds = (_plain(text.decode("latin-1") if isinstance(text, bytes) else text) for text in array.flat)
        return bool(_UNIT_TYPE.fullmatch(plain)) and not all(map(_BINARY.fullmatch, kinds))
    if re.search("gauss|relu", plain) and array.dtype.kind in "biuf":
        return bool(array.any())
    has_unit_axis = bool({*array.shape} & {*shape} - {1})
    is_other_layer = is_chosen and array.size > max(array.shape, default=1)
    return bool(_OTHER_PARAMETER.fullmatch(plain)) or (has_unit_axis and not is_other_layer)
