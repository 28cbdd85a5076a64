"""Cases from a table or a matrix: which way it lies, and which columns are labels, inputs or neither."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.data.cells import fold, is_gap
from rbm_engine.data.columns import Column
from rbm_engine.data.inputs import Table
from rbm_engine.data.picture_shape import DIGIT_SIZES, square_shape
from rbm_engine.datasets.label_columns import LABEL_HEADINGS, infer, named_as_labels
from rbm_engine.datasets.labels import as_vector
from rbm_engine.datasets.options import Cases, Context, Orientation
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.formats import Opened
from rbm_engine.files.named_arrays import TEXT
from rbm_engine.tables.dialect import TableOptions
from rbm_engine.tables.parsing import read_sheet
from rbm_engine.tables.schema import (
    categories,
    describe_category,
    id_columns,
    input_names,
    match_by_name,
    text_columns,
)
from rbm_engine.tables.sheets import Sheet

_WIDEST_PLAIN_TABLE = 32
_FEW_CATEGORIES = 5
_MOST_CATEGORIES = 200
_DATE = re.compile(r"\d{1,4}[-./ ](\d\d?|[^\W\d]{3})[-./ ]\d{1,4}([ T]\d\d?:\d\d.{0,20})?")
_REMARK_HEADING = re.compile(r"(?i)(remark|comment)s?|notes")


def from_table(opened: Opened, labels: NDArray[Any] | None, context: Context) -> Cases:
    options = context.options
    stated = [options.label_column or "", *(options.categorical_columns or "").split(",")]
    trained = None
    if context.training:
        first, _ = context.training.origin
        trained = first.decimal
        stated += map(first.name, first.cells)
    headings = {*LABEL_HEADINGS, *stated} - {"", "y", "first", "last", "none"}
    sheet = read_sheet(opened, options, context.limits, headings=headings, trained=trained)
    context.note(*sheet.notes)
    return from_sheet(sheet, "table", labels, context)


def from_sheet(
    sheet: Sheet, source: str, labels: NDArray[Any] | None, context: Context, *, matlab: bool = False
) -> Cases:
    """`labels` are those kept apart from the sheet."""
    columns, words = sheet.filled_columns(), text_columns(sheet)
    may_turn = context.options.orientation or not (sheet.names or words)
    if may_turn and _orient((len(sheet), len(columns)), labels, context, matlab) == "columns":
        turned = _choose_columns(Sheet(sheet.numbers(columns).T), source, labels is not None, context)
        return replace(turned, orientation="columns")
    return _choose_columns(sheet, source, labels is not None, context)


def _orient(
    shape: tuple[int, ...], labels: NDArray[Any] | None, context: Context, matlab: bool
) -> Orientation:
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
    if down and not across and (matlab or known):
        return "columns"
    if matlab:  # a square other than a digit's size is too weak a sign to turn the matrix on
        unclear = down or (pictures_down and not across and columns > _WIDEST_PLAIN_TABLE)
    else:
        unclear = down and not (across or pictures_across or columns <= _WIDEST_PLAIN_TABLE)
    if not unclear:
        return "rows"
    raise InvalidInputError(
        f"The matrix is {rows} × {columns}, so either its rows or its columns could be the cases. "
        "Set orientation to rows or columns."
    )


def _choose_columns(sheet: Sheet, source: str, labelled: bool, context: Context) -> Cases:
    inputs, chosen = _as_in_training(sheet, context) or _find_columns(sheet, labelled, context)
    if not inputs:
        raise InvalidInputError(
            "The table has no columns to learn from besides its labels. Check the delimiter."
        )
    place = sheet.describe(chosen[0]) if chosen else None
    return Cases(
        sheet.take(inputs),
        source,
        _labels_in(sheet, chosen) if chosen else None,
        f"columns {chosen[0] + 1}-{chosen[-1] + 1}, one-hot" if len(chosen) > 1 else place,
        sheet=sheet,
        columns=inputs,
        label_columns=chosen,
    )


def _as_in_training(sheet: Sheet, context: Context) -> tuple[list[int], list[int]] | None:
    """A later split's inputs and labels, if names or an equal layout match them to the training split's."""
    if not (train := context.training):
        return None
    first, inputs = train.origin
    own, firsts = sheet.filled_columns(), first.filled_columns()
    if by_name := match_by_name(sheet, input_names(first, inputs)):
        rest = {fold(sheet.name(column)): column for column in sorted({*own} - {*by_name})}
        chosen = [rest[name] for c in train.label_columns if (name := fold(first.name(c))) in rest]
        return by_name, chosen or named_as_labels(sheet, list(rest.values()), text_columns(sheet))
    for layout in (firsts, [column for column in firsts if column not in train.label_columns], inputs):
        if len(layout) == len(own):
            places = dict(zip(layout, own, strict=True))
            return [places[c] for c in inputs], [places[c] for c in train.label_columns if c in places]
    return None


def _find_columns(sheet: Sheet, labelled: bool, context: Context) -> tuple[list[int], list[int]]:
    """The inputs and the labels. Each column that is neither gets a note."""
    options, words = context.options, text_columns(sheet)
    declared = sheet.select_all(options.categorical_columns, "categorical_columns")
    columns = sheet.kept_columns(options.ignore_columns)
    varied = [column for column in words if _is_free_text(sheet, column)]
    spare = {
        "only name the rows": [] if options.ignore_columns == "none" else id_columns(sheet),
        "are empty": [c for c in columns if _is_empty(sheet, c)],
        "hold dates, not numbers such as a month or an age": [c for c in varied if _holds_dates(sheet, c)],
        "hold free text, not categories": varied,
    }
    if options.label_column:
        chosen = sheet.select(options.label_column, "label_column")
    else:
        unfit = {*spare["only name the rows"], *spare["are empty"], *declared}
        chosen = _find_labels(sheet, [c for c in columns if c not in unfit], words, labelled, context)
    taken = {*chosen, *spare["only name the rows"], *words}
    numeric = [c for c in columns if c not in taken]
    if len(numeric) < len(columns) - len(chosen) and context.is_whole_case(sheet.take(numeric)):
        spare["hold remarks on the pictures"] = words
    inputs = set(columns) - set(chosen)
    for reason, found in spare.items():
        if left_out := sorted(inputs.intersection(found).difference(declared)):
            context.note(f"These columns {reason}, and were left out: {sheet.listed(left_out)}.")
            inputs.difference_update(left_out)
    return sorted(inputs), chosen


def _is_empty(sheet: Sheet, column: int) -> bool:
    values = sheet.values[:, column]
    return bool(np.isnan(values[0]) and np.isnan(values).all()) and not sheet.words(column)


def _is_free_text(sheet: Sheet, column: int) -> bool:
    """Names, dates and remarks hardly repeat, so a unit for each would learn nothing."""
    if len(sheet.text(column).levels) > 10 * _MOST_CATEGORIES:
        return True
    count = len(categories(sheet, column))
    filled = sum(count for cell, count in sheet.text(column).counts().items() if not is_gap(cell))
    is_remark = (filled == 1 and len(sheet) > 3) or bool(_REMARK_HEADING.fullmatch(sheet.name(column)))
    return is_remark or count > min(_MOST_CATEGORIES, max(_FEW_CATEGORIES, filled / 2))


def _holds_dates(sheet: Sheet, column: int) -> bool:
    return all(_DATE.fullmatch(cell) or is_gap(cell) for cell in sheet.text(column).levels)


def _find_labels(
    sheet: Sheet, columns: list[int], words: list[int], labelled: bool, context: Context
) -> list[int]:
    if named := named_as_labels(sheet, columns, words):
        return named
    if labelled:
        return []
    if columns and columns[-1] in sheet.categorical:  # Weka's convention
        return columns[-1:]
    numeric = [column for column in columns if column not in words]
    counts = {column: len(sheet.words(column)) for column in columns if column in words}
    least, most = min(len(sheet), 2), max(_FEW_CATEGORIES, 0.9 * len(sheet))
    texts = [
        c
        for c, count in counts.items()
        if least <= count <= most and not _REMARK_HEADING.fullmatch(sheet.name(c))
    ]
    # Beside a picture and a number, a column of text is a remark.
    if not texts or context.is_whole_case(sheet.take(numeric[1:])):
        return infer(sheet.values, numeric, context)
    if len(rivals := sorted(texts + _rivals_of_text(sheet, columns, texts[0], numeric))) > 1:
        raise InvalidInputError(
            f"Any of the columns {sheet.listed(rivals)} could hold the labels. "
            "Set label_column to the one that does, or to none."
        )
    return texts


def _rivals_of_text(sheet: Sheet, columns: list[int], text: int, numeric: list[int]) -> list[int]:
    """Unless the text comes last, it may be an input such as sex, beside an outcome of 0 and 1."""

    def is_coded(column: int) -> bool:
        values = np.unique(sheet.values[:, column])
        values = values[np.isfinite(values)]
        return 2 <= len(values) <= min(_FEW_CATEGORIES, len(sheet) / 2) and not (values % 1).any()

    if text == columns[-1] or all(map(is_coded, numeric[:20])):
        return []
    return [column for column in {columns[0], columns[-1]} if column in numeric and is_coded(column)]


def _labels_in(sheet: Sheet, columns: Sequence[int]) -> NDArray[Any]:
    if len(columns) == 1:
        if not sheet.dialect:
            return sheet.values[:, columns[0]].copy()
        levels, codes = sheet.text(columns[0])
        return np.array(levels, TEXT)[codes]
    positions = as_vector(sheet.numbers(columns), len(sheet))
    # pandas.get_dummies puts each class after an underscore in its column's name.
    parts = [sheet.name(column).partition("_") for column in columns]
    if len({prefix for prefix, _, _ in parts}) > 1 or not all(name for _, _, name in parts):
        return positions
    classes = np.array([*(name for _, _, name in parts), ""], TEXT)
    labels: NDArray[Any] = classes[np.nan_to_num(positions, nan=-1).astype(int)]
    return labels


def labels_from_table(opened: Opened, context: Context) -> NDArray[Any]:
    """A labels file: one column, one row, or one-hot rows. The table options are the data file's."""
    sheet = read_sheet(opened, TableOptions(), context.limits, headings=LABEL_HEADINGS[:-1])
    columns = sheet.filled_columns()
    if len(columns) > 1 and len(sheet) > 1:
        ids = id_columns(sheet)
        columns = [column for column in columns if column not in ids]
    columns = named_as_labels(sheet, columns, text_columns(sheet)) or columns
    if len(sheet) == 1 and len(columns) > 1:
        return np.concatenate([_labels_in(sheet, [column]) for column in columns])
    return _labels_in(sheet, columns) if len(columns) == 1 else sheet.numbers(columns)


def describe_table(splits: Sequence[Cases], context: Context) -> Table:
    """Categories are the training split's. A column is binary only if it is so in every split."""
    sheet, columns = splits[0].origin
    declared = sheet.select_all(context.options.categorical_columns, "categorical_columns")
    categorical = {*text_columns(sheet), *sheet.categorical, *declared}
    described = []
    for place, (column, name) in enumerate(zip(columns, input_names(sheet, columns), strict=True)):
        if column in categorical:
            found = describe_category(sheet, column, name, column in declared)
            if found.is_text and "NA" in sheet.text(column).levels and "NA" not in found.values:
                context.note(
                    f"In {sheet.describe(column)}, NA is a gap. If it is a category, set categorical_columns."
                )
            context.limits.check(
                "max_classes", len(found.values), f"The number of categories in {sheet.describe(column)}"
            )
        elif context.options.real_valued:
            found = Column(name, "real")
        else:
            found = Column.of_numbers(name, np.concatenate([cases.inputs[:, place] for cases in splits]))
        described.append(found)
    return Table(tuple(described), decimal=sheet.decimal)
