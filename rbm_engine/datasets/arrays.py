"""Cases from a file of named arrays: which arrays are inputs and labels, and of which split."""

import math
import re
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.data.picture_shape import DIGIT_SIZES, square_shape
from rbm_engine.datasets.labels import with_labels
from rbm_engine.datasets.options import Cases, Context, Orientation
from rbm_engine.datasets.sheets import from_sheet
from rbm_engine.errors import InvalidInputError
from rbm_engine.files import libsvm
from rbm_engine.files.failures import listed, quoted
from rbm_engine.files.named_arrays import Arrays, named, only
from rbm_engine.tables.sheet import Sheet

_SPLITS = {
    "train": re.compile(r"train(ing)?|(?<![a-z])trn?(?![a-z])"),
    "validation": re.compile(r"valid(ation)?|(?<![a-wz])(val|dev)(?![a-wz])"),
    "test": re.compile(r"test(ing)?|(?<![a-z])(tst|te|t10k)(?![a-z])"),
}
_INPUT_WORDS = {"x", "data", "input", "image", "img", "feature", "fea", "pixel", "pattern", ""}
_LABEL_WORDS = {"y", "label", "lbl", "target", "gnd", "class", "t"}


def from_arrays(arrays: Arrays, labels: NDArray[Any] | None, context: Context) -> dict[str, Cases]:
    """The file's splits. `labels` come from a labels file, and belong to the first."""
    if not context.options.array and (by_class := _one_array_a_class(arrays, context.is_matlab)):
        return by_class
    arrays = _with_cells_stacked(arrays)
    inputs = _find_inputs(arrays, context)
    splits, used = {}, set(inputs.values())
    for split, name in inputs.items():
        label_name = None if labels is not None else _find_labels(arrays, name, len(inputs) == 1, context)
        own = arrays[label_name] if label_name else labels
        cases = _from_array(arrays[name], name, own, context)
        if label_name:
            cases = with_labels(cases, arrays[label_name], f"array {quoted(label_name)}")
            used.add(label_name)
        splits[split], labels = cases, None
        context.training = context.training or cases
    if unused := [name for name in arrays if name not in used]:
        context.note(f"These arrays were not used: {listed(unused)}.")
    return splits


def labels_from_arrays(arrays: Arrays, context: Context) -> NDArray[Any]:
    names = [name for name in arrays if _word(name) in _LABEL_WORDS] or list(arrays)
    if context.options.labels_array in arrays:
        names = [str(context.options.labels_array)]
    return arrays[only(names, arrays, "the labels", "labels_array")]


def _split(name: str) -> str | None:
    return next((split for split, pattern in _SPLITS.items() if pattern.search(name.lower())), None)


def _word(name: str) -> str:
    """What an array's name ends in, apart from its split: x for X_train, trainX and train/x."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.rpartition("/")[2]).lower()
    for pattern in _SPLITS.values():
        name = pattern.sub("_", name)
    words = [word for word in re.findall("[a-z]+", name) if word not in ("set", "orig")]
    word = words[-1] if words else ""
    return word if word == "class" else word.removesuffix("s")


def _is_matrix(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" and array.size > max(array.shape, default=1)


def _find_inputs(arrays: Arrays, context: Context) -> dict[str, str]:
    """The name of each split's inputs, in the order train, validation, test."""
    chosen = context.options.array
    if chosen and (chosen in arrays or not context.training):  # a test file may name its arrays otherwise
        return {"train": named(chosen, arrays, "array")}
    names = [
        n for n, a in arrays.items() if _word(n) not in _LABEL_WORDS and n != context.options.labels_array
    ]
    likely = [name for name in names if _word(name) in _INPUT_WORDS and arrays[name].ndim > 1]
    matrices = [name for name in names if _is_matrix(arrays[name])]
    by_split: dict[str, list[str]] = {}
    for name in likely or matrices or names:
        by_split.setdefault(_split(name) or "train", []).append(name)
    splits = [split for split in _SPLITS if split in by_split] or ["train"]
    return {split: only(by_split.get(split, []), arrays, "the cases", "array") for split in splits}


def _find_labels(arrays: Arrays, inputs: str, only_split: bool, context: Context) -> str | None:
    chosen, split = context.options.labels_array, _split(inputs) or "train"
    if chosen == "none":
        return None
    applies = only_split or (_split(chosen or "") or "train") == split
    if chosen and applies and (chosen in arrays or not context.training):
        return named(chosen, arrays, "labels_array")
    others = [name for name in arrays if name != inputs and (_split(name) or "train") == split]
    names = [name for name in others if _word(name) in _LABEL_WORDS]
    if not names:  # under any other name, labels are a list as long as the cases
        shape = arrays[inputs].shape
        counts = shape[:1] + shape[-1:] if arrays[inputs].flags.f_contiguous else shape[:1]  # MATLAB's order
        lists = [name for name in others if not _is_matrix(arrays[name]) and "name" not in name.lower()]
        names = [name for name in lists if arrays[name].size in counts and arrays[name].size > 1]
    return only(names, arrays, "the labels", "labels_array") if names else None


def _from_array(array: NDArray[Any], source: str, labels: NDArray[Any] | None, context: Context) -> Cases:
    """`labels` are those kept apart from the array."""
    if array.dtype.kind not in "biuf" or array.ndim < 2 or not array.size:
        raise InvalidInputError(
            f"The array {quoted(source)} is not a matrix of real numbers. Save a plain, dense array "
            "with one case in each row, or a cell array of pictures of one size."
        )
    if array.ndim > 2:
        return _from_pictures(array, source, labels, context)
    return from_sheet(Sheet(array), source, labels, context)


def _from_pictures(array: NDArray[Any], source: str, labels: NDArray[Any] | None, context: Context) -> Cases:
    """Cases × height × width or height × width × cases, perhaps with an axis for one channel."""
    orientation = context.options.orientation or _orient_pictures(array.shape, labels, context.is_matlab)
    pictures = np.moveaxis(array, -1, 0) if orientation == "columns" else array
    sides = [length for length in pictures.shape[1:] if length > 1]
    if len(sides) > 2:
        raise InvalidInputError(
            f"The array {quoted(source)} has shape {array.shape}, which looks like colour pictures. "
            "Convert them to grey, as cases × height × width."
        )
    shape = (sides[0], sides[1]) if len(sides) == 2 else None
    return Cases(pictures.reshape(len(pictures), -1), source, image_shape=shape, orientation=orientation)


def _orient_pictures(shape: tuple[int, ...], labels: NDArray[Any] | None, matlab: bool) -> Orientation:
    first, last = shape[0], shape[-1]
    if labels is not None and last > 1 and (first in labels.shape) != (last in labels.shape):
        return "rows" if first in labels.shape else "columns"
    sides = [length for length in shape if length > 1]
    if last > 1 and len(sides) == 3 and (sides[0] == sides[1]) != (sides[1] == sides[2]):
        return "columns" if sides[0] == sides[1] and (matlab or last > first) else "rows"
    return "columns" if matlab and last >= max(first, 2) else "rows"


def _with_cells_stacked(arrays: Arrays) -> Arrays:
    """A MATLAB cell array of pictures as cases × height × width × 1. In a grid, a list names the classes."""
    stacked = dict(arrays)
    for name, cells in arrays.items():
        if cells.dtype != object or not cells.size:
            continue
        stacked[name] = np.stack(list(cells.flat))[..., None]
        if cells.size > max(cells.shape):
            lists = [n for n, a in arrays.items() if a.dtype.kind in "UT" and cells.shape.count(a.size) == 1]
            if len(lists) != 1:
                raise InvalidInputError(
                    f"{quoted(name)} is a grid of pictures, and no list of names shows whether its rows or "
                    "its columns are the classes. Save the pictures in one row, with a list of labels."
                )
            classes = stacked.pop(lists[0])
            along = [classes.size if length == classes.size else 1 for length in cells.shape]
            stacked["labels"] = np.broadcast_to(classes.reshape(along), cells.shape).ravel()
    return stacked


def _one_array_a_class(arrays: Arrays, matlab: bool) -> dict[str, Cases] | None:
    """Sam Roweis's two layouts, in which a digit's label is its place in the file."""
    if matlab and len(arrays) == 1:
        ((name, array),) = arrays.items()
        if array.ndim == 3 and array.shape[0] == 256 and array.shape[2] == 10 and _is_matrix(array):
            # usps_all.mat: pixels × cases × classes, with the digit 0 last.
            labels = np.repeat(np.arange(1, 11) % 10, array.shape[1])
            source = "the third axis, as the digits 1 to 9 and then 0"
            inputs = array.T.reshape(-1, 256)
            return {
                "train": Cases(inputs, name, labels, source, square_shape(256), "columns", "column_major")
            }
    # mnist_all.mat: train0 to train9 and test0 to test9.
    by_digit = all(re.fullmatch(r"(train|test)\d", name) and _is_matrix(a) for name, a in arrays.items())
    if not by_digit or len(arrays) < 2 or len({array.shape[1:] for array in arrays.values()}) > 1:
        return None
    splits = {}
    for split in ("train", "test"):
        if names := sorted(name for name in arrays if name.startswith(split)):
            labels = np.repeat([int(name[-1]) for name in names], [len(arrays[name]) for name in names])
            inputs = np.concatenate([arrays[name] for name in names]).reshape(len(labels), -1)
            splits[split] = Cases(inputs, f"{names[0]} to {names[-1]}", labels, "the arrays' names")
    return splits


def from_libsvm(file: IO[bytes], context: Context) -> Cases:
    values, labels, has_index_zero = libsvm.read(file, context.limits)
    start_is_guessed = context.first_index is None and not has_index_zero
    if context.first_index is None:
        context.first_index = 0 if has_index_zero else 1
    if has_index_zero and context.first_index:
        raise InvalidInputError(
            "The file uses index 0, but indices were to start at 1. Set first_index to 0."
        )
    values = values[:, context.first_index :]
    found = values.shape[1]
    width = context.known_width() or _whole_width(found, has_index_zero, context)
    if not width:
        raise InvalidInputError("The LIBSVM file has labels but no values. Add index:value pairs.")
    if width > found:
        if start_is_guessed:
            raise InvalidInputError(
                f"The indices stop at {found}, short of {width}, and 0 is never used, so they could start "
                "at 0 or 1. Set first_index to 0 (scikit-learn's way) or 1 (LIBSVM's), "
                "or image_shape to none if the rows are not pictures."
            )
        context.limits.check("max_array_values", len(values) * width, "The number of values in the data set")
        context.note(
            f"Indices were read as starting at {context.first_index} (see first_index), and rows were "
            f"filled out with zeros from {found} values to {width} (see image_shape)."
        )
        values = np.pad(values, ((0, 0), (0, width - found)))
    return Cases(values, "LIBSVM rows", labels, "the start of each line")


def _whole_width(found: int, has_index_zero: bool, context: Context) -> int:
    """Zeros are not written, so a picture's last pixels may never appear."""
    if context.options.image_shape == "none" or context.options.real_valued:
        return found
    # Many tables have just under 64 features, and few 8 × 8 pictures have ink in their first corner.
    sizes = DIGIT_SIZES if has_index_zero else (64, *DIGIT_SIZES)
    return next((size for size in sizes if size - 2 * math.isqrt(size) < found <= size), found)
