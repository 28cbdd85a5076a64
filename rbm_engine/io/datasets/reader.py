"""From uploaded files to a data set: find the splits, then shape, scale and label them alike."""

import math
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from rbm_engine.arrays import Floats
from rbm_engine.dataset import Dataset, Split
from rbm_engine.errors import InvalidInputError
from rbm_engine.io.datasets import labels as labelling
from rbm_engine.io.datasets.arrays import from_arrays, from_libsvm, labels_from_arrays, with_labels
from rbm_engine.io.datasets.options import (
    Cases,
    Context,
    DatasetFiles,
    PixelOrder,
    Reading,
    ReadOptions,
    square_shape,
)
from rbm_engine.io.datasets.picture_zips import from_pictures
from rbm_engine.io.datasets.pixels import check_same_scale, choose_range, scale
from rbm_engine.io.datasets.tables import from_table, labels_from_table
from rbm_engine.io.failures import blaming
from rbm_engine.io.formats import Format, Opened, PathLike, open_file, read_arrays
from rbm_engine.io.limits import Limits
from rbm_engine.io.pixel_ranges import PixelRange


def read_dataset(
    files: DatasetFiles | PathLike, options: ReadOptions | None = None, limits: Limits | None = None
) -> tuple[Dataset, Reading]:
    """The data set in a file, and how it was read. A malformed or ambiguous file is an InvalidInputError."""
    files = files if isinstance(files, DatasetFiles) else DatasetFiles(files)
    options, limits = options or ReadOptions(), limits or Limits()
    if files.test_labels and not files.test:
        raise InvalidInputError("test_labels was sent without test. Send both, or neither.")
    context = Context(options, limits, first_index=options.first_index)
    splits, opened = _read_file(files.file, _read_labels(files.labels, "labels", context), context)
    if "train" not in splits:
        first = next(iter(splits))
        context.note(f"The file has no training split, so its {first} split is used for training.")
        splits = {"train": splits.pop(first), **splits}
    shape = _image_shape(splits["train"], options)
    pixel_range: PixelRange | None = (0, 1)
    if opened.format != "pictures":
        pixel_range = choose_range([cases.inputs for cases in splits.values()], shape, context)
    if pixel_range is None and not (splits["train"].image_shape or options.height_and_width):
        shape = None
    _note_pixel_order(splits["train"], opened.format, shape, context)
    context.training = train = replace(splits["train"], image_shape=shape)
    ranges: dict[str, PixelRange | None] = dict.fromkeys(splits, pixel_range)
    if files.test:
        if "test" in splits:
            context.note("The test file replaces the test split of the main file.")
        splits["test"], test_format = _read_test(files.test, files.test_labels, context)
        ranges["test"] = (0, 1) if test_format == "pictures" else pixel_range  # pictures come scaled
        _note_pixel_order(splits["test"], test_format, shape, context)
    alike = {name: cases.inputs for name, cases in splits.items() if ranges[name] == pixel_range}
    check_same_scale(alike, pixel_range, shape)

    classes, labels = labelling.encode(list(splits.values()), shape is not None, context)
    finished: dict[str, Any] = {}
    for (name, cases), indices in zip(splits.items(), labels, strict=True):
        with blaming(f"the {name} split"):
            finished[name] = Split(_finish_inputs(cases, train, ranges[name], options), indices)
    dataset = Dataset(**finished, classes=classes, image_shape=shape, real_valued=pixel_range is None)
    return dataset, Reading(
        format=opened.format,
        compression=opened.compression,
        label_column=train.label_source,
        pixel_range=pixel_range,
        orientation=train.orientation,
        pixel_order=_pixel_order(train, options) if shape else None,
        splits={name: cases.source for name, cases in splits.items()},
        notes=context.notes,
    )


def _read_labels(path: PathLike | None, part: str, context: Context) -> NDArray[Any] | None:
    if path is None:
        return None
    with blaming(f"the {part} file"), open_file(path, context.limits) as opened:
        if opened.format == "table":
            return labels_from_table(opened.file, context)
        return labels_from_arrays(read_arrays(opened, context.limits), context)


def _read_file(
    path: PathLike, labels: NDArray[Any] | None, context: Context
) -> tuple[dict[str, Cases], Opened]:
    with open_file(path, context.limits) as opened:
        if opened.format == "table":
            splits = {"train": from_table(opened.file, labels, context)}
        elif opened.format == "libsvm":
            splits = {"train": from_libsvm(opened.file, context)}
        elif opened.format == "pictures" and opened.archive:
            if labels is not None:
                raise InvalidInputError("Pictures are labelled by their folders. Leave out the labels file.")
            splits = from_pictures(opened.archive, context)
        else:
            arrays = read_arrays(opened, context.limits)
            splits = from_arrays(arrays, labels, context, matlab=opened.format == "mat")
    if labels is not None:
        first = next(iter(splits))
        splits[first] = with_labels(splits[first], labels, "the labels file")
    return splits, opened


def _read_test(path: PathLike, labels_path: PathLike | None, context: Context) -> tuple[Cases, Format]:
    labels = _read_labels(labels_path, "test_labels", context)
    with blaming("the test file"):
        splits, opened = _read_file(path, labels, context)
        if len(splits) > 1 and "test" not in splits:
            raise InvalidInputError("It has several splits, but none for testing. Send only the test cases.")
    cases = splits.get("test") or next(iter(splits.values()))
    return replace(cases, source=f"the test file ({cases.source})"), opened.format


def _image_shape(train: Cases, options: ReadOptions) -> tuple[int, int] | None:
    if options.image_shape == "none":
        return None
    shape = options.height_and_width
    if shape and math.prod(shape) != train.width:
        raise InvalidInputError(
            f"image_shape {options.image_shape} has {math.prod(shape)} pixels, but each case has "
            f"{train.width} values. Correct image_shape, or set label_column."
        )
    return shape or train.image_shape or square_shape(train.width)


def _note_pixel_order(
    cases: Cases, file_format: Format, shape: tuple[int, int] | None, context: Context
) -> None:
    if file_format == "mat" and shape and not (cases.image_shape or context.options.pixel_order):
        context.note(
            "Pixels were read along each picture's rows. If the preview shows them on their side, "
            "as after MATLAB's image(:), set pixel_order to column_major."
        )


def _pixel_order(cases: Cases, options: ReadOptions) -> PixelOrder:
    return options.pixel_order or cases.pixel_order


def _finish_inputs(
    cases: Cases, train: Cases, pixel_range: PixelRange | None, options: ReadOptions
) -> Floats:
    if cases.width != train.width:
        raise InvalidInputError(
            f"Each case has {cases.width} values, but the training cases have {train.width}. "
            "Give every split the same columns."
        )
    inputs = cases.inputs
    if _pixel_order(cases, options) == "column_major":
        if not train.image_shape:
            raise InvalidInputError("pixel_order needs the pictures' shape. Set image_shape, such as 16x16.")
        height, width = train.image_shape
        inputs = inputs.reshape(-1, width, height).transpose(0, 2, 1).reshape(len(inputs), -1)
    return scale(inputs, pixel_range)
