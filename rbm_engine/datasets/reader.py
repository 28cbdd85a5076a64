"""From uploaded files to a data set: find the splits, then shape, scale and label them alike."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.inputs import Description, Pictures, Table
from rbm_engine.data.picture_shape import picture_shape, square_shape
from rbm_engine.data.pixel_ranges import PixelRange, extent
from rbm_engine.datasets import labels as labelling
from rbm_engine.datasets.arrays import from_arrays, from_libsvm, labels_from_arrays
from rbm_engine.datasets.decisions import describe_columns
from rbm_engine.datasets.field_zips import read_fields
from rbm_engine.datasets.options import Cases, Context, DatasetFiles, Reading, ReadOptions
from rbm_engine.datasets.picture_zips import from_pictures
from rbm_engine.datasets.pixels import LARGEST_WHOLE_SINGLE, check_same_scale, choose_range, scale
from rbm_engine.datasets.sheets import from_table, labels_from_table
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import blaming
from rbm_engine.files.formats import Opened, PathLike, open_file, read_arrays
from rbm_engine.files.limits import Limits
from rbm_engine.tables.columns import Column
from rbm_engine.tables.inference import infer_schema, input_names, number_unit
from rbm_engine.tables.options import entries
from rbm_engine.tables.schema import apply_schema, describe_new, require_finite


def read_dataset(
    files: DatasetFiles | PathLike, options: ReadOptions | None = None, limits: Limits | None = None
) -> tuple[Dataset, Reading]:
    """The data set in a file, and how it was read. A malformed or ambiguous file is an InvalidInputError."""
    files = files if isinstance(files, DatasetFiles) else DatasetFiles(files)
    options, limits = options or ReadOptions(), limits or Limits()
    if files.test_labels and not files.test:
        raise InvalidInputError("test_labels was sent without test. Send both, or neither.")
    if read_fields(files, limits):
        raise InvalidInputError("This zip holds keyed fields. Read it with read_fields.")
    context = Context(options, limits, first_index=options.first_index)
    given = _read_labels(files.labels, "labels", context)
    with open_file(files.file, limits, options.encoding) as opened:
        splits = _read_splits(opened, given, context)
    if "train" not in splits:
        first = next(iter(splits))
        context.note(f"The file has no training split, so its {first} split is used for training.")
        splits = {"train": splits.pop(first), **splits}
    shape, pixel_range = _find_pictures(list(splits.values()), context)
    if context.is_matlab and shape and not (splits["train"].image_shape or options.pixel_order):
        context.note("If the pictures lie on their side, as after image(:), set pixel_order to column_major.")
    context.training = train = replace(splits["train"], image_shape=shape)
    if files.test:
        if "test" in splits:
            context.note("The test file replaces the test split of the main file.")
        given = _read_labels(files.test_labels, "test_labels", context)
        with blaming("the test file"), open_file(files.test, limits, options.encoding) as test_file:
            test = _test_split(_read_splits(test_file, given, context))
        splits["test"] = replace(test, source=f"the test file ({test.source})")
    if pixel_range:
        check_same_scale(splits, pixel_range)
    description = _describe(splits, shape, pixel_range, context)
    classes, labels = labelling.encode(list(splits.values()), shape is not None, context)
    finished: dict[str, Any] = {}
    for (name, cases), indices in zip(splits.items(), labels, strict=True):
        with blaming(f"the {name} split") if len(splits) > 1 else nullcontext():
            finished[name] = Split(_finish_inputs(cases, description, pixel_range, context), indices)
    dataset = Dataset(**finished, classes=classes, description=description)
    unlabelled = sum(split.count_unlabelled() for split in dataset.splits.values())
    if dataset.label_kind and unlabelled:
        context.note(f"Cases with no label: {unlabelled:,}.")
    return dataset, Reading(
        format=opened.format,
        compression=opened.compression,
        label_column=train.label_source,
        label_kind=dataset.label_kind,
        columns=describe_columns(train, dataset),
        lines_left_out=train.sheet.lines_left_out if train.sheet else [],
        pixel_range=pixel_range,
        orientation=train.orientation,
        pixel_order=(options.pixel_order or train.pixel_order) if shape else None,
        splits={name: cases.source for name, cases in splits.items()},
        notes=context.notes,
    )


def _read_labels(path: PathLike | None, part: str, context: Context) -> NDArray[Any] | None:
    if path is None:
        return None
    with blaming(f"the {part} file"), open_file(path, context.limits, context.options.encoding) as opened:
        if opened.is_table:
            return labels_from_table(opened, context)
        return labels_from_arrays(read_arrays(opened, context.limits), context)


def read_matrix(opened: Opened, width: int, limits: Limits) -> NDArray[Any]:
    """The unscaled cases in a file of arrays or a LIBSVM file, for a model that takes `width` values."""
    context = Context(ReadOptions(label_column="none"), limits, Cases(np.empty((0, width)), ""))
    return _test_split(_read_splits(opened, None, context)).inputs


def _test_split(splits: dict[str, Cases]) -> Cases:
    if len(splits) > 1 and "test" not in splits:
        raise InvalidInputError(
            "The file has several splits, but none for testing. Send only the test cases."
        )
    return splits.get("test") or next(iter(splits.values()))


def _read_splits(opened: Opened, labels: NDArray[Any] | None, context: Context) -> dict[str, Cases]:
    """`labels` come from a labels file, and belong to the first split."""
    context.is_matlab = opened.format == "mat"
    if opened.is_table:
        splits = {"train": from_table(opened, labels, context)}
    elif opened.format == "libsvm":
        splits = {"train": from_libsvm(opened.file, context)}
    elif opened.format == "pictures" and opened.archive:
        if labels is not None:
            raise InvalidInputError("Pictures are labelled by their folders. Leave out the labels file.")
        splits = from_pictures(opened.archive, context)
    else:
        splits = from_arrays(read_arrays(opened, context.limits), labels, context)
    if labels is not None:
        first = next(iter(splits))
        splits[first] = labelling.with_labels(splits[first], labels, "the labels file")
    return splits


def _find_pictures(splits: list[Cases], context: Context) -> tuple[tuple[int, int] | None, PixelRange | None]:
    """The pictures' shape and the range to scale from. A table has neither, unless the options say so."""
    train, options = splits[0], context.options
    stated = options.height_and_width
    if stated and math.prod(stated) != train.width:
        raise InvalidInputError(
            f"image_shape {options.image_shape} has {math.prod(stated)} pixels, but each case has "
            f"{train.width} values. Correct image_shape, or set label_column."
        )
    shape = known = (
        stated or train.image_shape or (square_shape(train.width) if options.pixel_range else None)
    )
    sheet, columns = train.origin
    has_categories = (column in sheet.categorical or number_unit(sheet, column) is None for column in columns)
    if options.image_shape == "none":
        shape = None
    elif not (known or options.categorical_columns or any(has_categories)):
        shape = picture_shape(train.inputs)
        shape = (shape[1], shape[0]) if shape and options.pixel_order == "column_major" else shape
    if train.pixel_range:
        return shape, train.pixel_range
    for cases in splits if shape else ():
        require_finite(cases.inputs, *cases.origin, gaps=True)
    pixel_range = choose_range([cases.inputs for cases in splits], shape, context)
    return shape if pixel_range or known else None, pixel_range


def _describe(
    splits: dict[str, Cases], shape: tuple[int, int] | None, pixel_range: PixelRange | None, context: Context
) -> Description:
    train = splits["train"]
    for name, cases in splits.items():
        if cases.width != train.width:
            raise InvalidInputError(
                f"In the {name} split, each case has {cases.width} values, but the training cases have "
                f"{train.width}. Give every split the same columns."
            )
    if shape:
        return Pictures(shape, real_valued=pixel_range is None)
    if context.options.pixel_order == "column_major":
        raise InvalidInputError("pixel_order needs the pictures' shape. Set image_shape, such as 16x16.")
    (sheet, columns), options = train.origin, context.options
    label = sheet.name(train.label_columns[0]) or None if len(train.label_columns) == 1 else None
    if pixel_range:
        pixels = tuple(Column(name, "binary") for name in input_names(sheet, columns))
        # Without names, these are pixels with no shape, which a model takes in 0..1 like any others.
        return Table(pixels, pixel_range if sheet.names else None, sheet.decimal, label=label)
    found, one_hot, notes = infer_schema(
        [cases.origin for cases in splits.values()],
        sheet.select_all(options.categorical_columns, "categorical_columns"),
        entries(options.missing_values),
        bool(options.real_valued),
    )
    context.note(*notes)
    for each in found:
        context.limits.check("max_classes", len(each.values), f"The number of categories in {each.name!r}")
    return Table(found, decimal=sheet.decimal, one_hot=one_hot, label=label)


def _finish_inputs(
    cases: Cases, description: Description, pixel_range: PixelRange | None, context: Context
) -> Floats:
    (sheet, columns), inputs = cases.origin, cases.inputs
    pixel_range = cases.pixel_range or pixel_range
    if isinstance(description, Table):
        is_large = max(map(abs, extent(inputs))) > LARGEST_WHOLE_SINGLE
        inputs, notes = apply_schema(
            sheet, columns, description.columns, np.float64 if is_large else np.float32
        )
        if cases.sheet is not (context.training and context.training.sheet):
            notes += describe_new(sheet, columns, description.unknown(inputs))
        context.note(*notes)
        return scale(inputs, pixel_range)
    require_finite(
        inputs, sheet, columns, ". Correct it, or set image_shape to none if these are no pictures"
    )
    if (context.options.pixel_order or cases.pixel_order) == "column_major":
        height, width = description.shape
        inputs = inputs.reshape(-1, width, height).transpose(0, 2, 1).reshape(len(inputs), -1)
    return scale(inputs, pixel_range)
