"""Cases from a table or a matrix: which way it lies, and which columns are labels, inputs or neither."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.data.dataset import FEW_LABELS
from rbm_engine.data.picture_shape import DIGIT_SIZES, square_shape
from rbm_engine.datasets.label_column import LABEL_HEADINGS, guess_label, headed_as_label
from rbm_engine.datasets.labels import as_vector
from rbm_engine.datasets.options import Cases, Context, Orientation
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.formats import Opened
from rbm_engine.files.named_arrays import TEXT
from rbm_engine.tables.cells import fold
from rbm_engine.tables.inference import (
    EMPTY,
    describe_unusable,
    input_names,
    is_id,
    number_unit,
    unusable_columns,
)
from rbm_engine.tables.options import Expected, TableOptions, entries
from rbm_engine.tables.schema import match_by_name
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources import read_sheet
from rbm_engine.tables.sources.frames import IDS, NESTED

_WIDEST_PLAIN_TABLE = 32
_HEADINGS = frozenset(LABEL_HEADINGS) - {"y"}  # which is also a cell, for yes


def from_table(opened: Opened, labels: NDArray[Any] | None, context: Context) -> Cases:
    options, first = context.options, context.training and context.training.sheet
    stated = [
        *entries(options.label_column),
        *entries(options.categorical_columns),
        *(first.names if first else ()),
    ]
    names = _HEADINGS | {*map(fold, stated)} - {"", "first", "last", "none"}
    sheet = read_sheet(
        opened, options, context.limits, Expected(names, decimal=first.decimal if first else None)
    )
    context.note(*sheet.notes)
    return from_sheet(sheet, "table", labels, context)


def from_sheet(sheet: Sheet, source: str, labels: NDArray[Any] | None, context: Context) -> Cases:
    """`labels` are those kept apart from the sheet."""
    columns = sheet.filled_columns
    may_turn = context.options.orientation or not (sheet.names or any(map(sheet.has_words, columns)))
    orientation = _orient((len(sheet), len(columns)), labels, context) if may_turn else "rows"
    if orientation == "columns":
        if words := list(filter(sheet.has_words, columns)):
            raise InvalidInputError(
                f"Only numbers can be read by columns, but {sheet.describe(words[0])} has text."
            )
        sheet = Sheet(sheet.matrix(columns).T)
    inputs, chosen = _as_in_training(sheet, context) or _find_columns(sheet, labels is not None, context)
    if not inputs:
        raise InvalidInputError(" ".join(["The table has no columns to learn from.", *context.notes]))
    place = sheet.describe(chosen[0]) if chosen else None
    return Cases(
        sheet.matrix(inputs),
        source,
        _labels_in(sheet, chosen, context) if chosen else None,
        f"columns {chosen[0] + 1}-{chosen[-1] + 1}, one-hot" if len(chosen) > 1 else place,
        orientation=orientation,
        sheet=sheet,
        columns=inputs,
        label_columns=chosen,
    )


def _orient(shape: tuple[int, ...], labels: NDArray[Any] | None, context: Context) -> Orientation:
    """Whether a matrix's cases are its rows or its columns."""
    rows, columns = shape
    if context.options.orientation:
        return context.options.orientation
    if context.training and rows == columns:
        return context.training.orientation
    if labels is not None and (rows in labels.shape) != (columns in labels.shape):
        return "rows" if rows in labels.shape else "columns"
    known = context.known_width()
    sizes = [size + label for size in ([known] if known else DIGIT_SIZES) for label in (0, 1)]
    down, across = rows in sizes, columns in sizes
    pictures_down, pictures_across = (
        n in sizes if known else square_shape(n) or square_shape(n - 1) for n in shape
    )
    if down and not across and (context.is_matlab or known):
        return "columns"
    if context.is_matlab:  # a square other than a digit's size is too weak a sign to turn the matrix on
        unclear = down or (pictures_down and not across and columns > _WIDEST_PLAIN_TABLE)
    else:
        unclear = down and not (across or pictures_across or columns <= _WIDEST_PLAIN_TABLE)
    if not unclear:
        return "rows"
    raise InvalidInputError(
        f"The matrix is {rows} × {columns}, so either its rows or its columns could be the cases. "
        "Set orientation to rows or columns."
    )


def _as_in_training(sheet: Sheet, context: Context) -> tuple[list[int], list[int]] | None:
    """A later split's inputs and labels, if names or an equal layout match them to the training split's."""
    if not (train := context.training):
        return None
    first, inputs = train.origin
    own, firsts = sheet.filled_columns, first.filled_columns
    if by_name := match_by_name(sheet, input_names(first, inputs)):
        rest = {fold(sheet.name(column)): column for column in sorted({*own} - {*by_name})}
        chosen = [rest[name] for c in train.label_columns if (name := fold(first.name(c))) in rest]
        return by_name, chosen or headed_as_label(sheet, list(rest.values()))
    for layout in (firsts, [column for column in firsts if column not in train.label_columns], inputs):
        if len(layout) == len(own):
            places = dict(zip(layout, own, strict=True))
            return [places[c] for c in inputs], [places[c] for c in train.label_columns if c in places]
    return None


def _find_columns(sheet: Sheet, labelled: bool, context: Context) -> tuple[list[int], list[int]]:
    """The inputs and the labels. The reason why a column is neither goes in the sheet's `unusable`."""
    options = context.options
    declared = sheet.select_all(options.categorical_columns, "categorical_columns")
    kept = sheet.kept_columns(options.ignore_columns)
    columns = [column for column in kept if column not in declared]
    reasons = unusable_columns(sheet, columns, keep_ids=options.ignore_columns == "none")
    words = {c for c in columns if sheet.has_words(c) and number_unit(sheet, c) is None}
    numeric = [column for column in columns if column not in reasons and column not in words]
    if options.label_column:
        chosen = sheet.select(options.label_column, "label_column")
    else:
        candidates = [c for c in columns if reasons.get(c) not in (IDS, EMPTY, NESTED)]
        chosen = headed_as_label(sheet, candidates)
        if not chosen and not labelled:
            chosen = guess_label(sheet, candidates, numeric, context)
    pixels = [column for column in numeric if column not in chosen]
    if words - {*chosen} and not declared and context.is_whole_case(sheet.matrix(pixels)):
        reasons |= dict.fromkeys(words, "hold remarks on the pictures")
    sheet.unusable = {column: reason for column, reason in sorted(reasons.items()) if column not in chosen}
    context.note(*describe_unusable(sheet, sheet.unusable))
    return sorted({*kept} - {*chosen, *reasons}), chosen


def _labels_in(sheet: Sheet, columns: Sequence[int], context: Context) -> NDArray[Any]:
    """Numbers, even in dress such as $1,200 or 19 kg, unless they may be the names of classes."""
    if len(columns) == 1:
        (column,), kind = columns, context.options.label_kind
        unit = number_unit(sheet, column) if kind != "class" or sheet.is_matrix else None
        if unit is not None and (
            kind or not sheet.has_words(column) or len(sheet.text(column).levels) > FEW_LABELS
        ):
            return sheet.numbers(column, unit).values.copy()
        levels, codes = sheet.text(column)
        return np.array(levels, TEXT)[codes]
    positions = as_vector(sheet.matrix(columns), len(sheet))
    # pandas.get_dummies puts each class after an underscore in its column's name.
    parts = [sheet.name(column).partition("_") for column in columns]
    if len({prefix for prefix, _, _ in parts}) > 1 or not all(name for _, _, name in parts):
        return positions
    classes = np.array([*(name for _, _, name in parts), ""], TEXT)
    labels: NDArray[Any] = classes[np.nan_to_num(positions, nan=-1).astype(int)]
    return labels


def labels_from_table(opened: Opened, context: Context) -> NDArray[Any]:
    """A labels file: one column, one row, or one-hot rows. The table options are the data file's."""
    sheet = read_sheet(opened, TableOptions(), context.limits, Expected(_HEADINGS))
    columns = [
        c for c in sheet.filled_columns if len(sheet) == 1 or not (c in sheet.unusable or is_id(sheet, c))
    ]
    columns = headed_as_label(sheet, columns) or columns
    if len(sheet) == 1 and len(columns) > 1:
        return np.array([sheet.text(column).levels[0] for column in columns], TEXT)
    return _labels_in(sheet, columns, context) if len(columns) == 1 else sheet.matrix(columns)
