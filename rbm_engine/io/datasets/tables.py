"""Cases from delimited text."""

from collections.abc import Collection
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.io import sheets as tables
from rbm_engine.io.datasets import label_columns
from rbm_engine.io.datasets.label_columns import LABEL_HEADINGS
from rbm_engine.io.datasets.labels import as_vector
from rbm_engine.io.datasets.matrices import (
    describe_columns,
    from_matrix,
    ignored_columns,
    implied_labels,
    input_columns,
    orient,
    stated_labels,
)
from rbm_engine.io.datasets.options import Cases, Context
from rbm_engine.io.dialect import DELIMITERS, Dialect, TableOptions
from rbm_engine.io.failures import listed, quoted
from rbm_engine.io.named_arrays import TEXT
from rbm_engine.io.sheets import Table


def from_table(file: IO[bytes], labels: NDArray[Any] | None, context: Context) -> Cases:
    table = tables.read(file, context.options, context.limits, keep_text=lambda d: _may_be_text(d, context))
    if not np.isfinite(table.values).any() and table.word_columns():
        raise InvalidInputError(
            f"The file has no rows of numbers; line {table.dialect.first_line} starts with "
            f"{quoted(table.dialect.sample[0][0])}. Put one case on each line, or set delimiter."
        )
    _note_dialect(table.dialect, context)
    names, padding = tuple(table.dialect.names), set(table.padding_columns())
    columns = [column for column in range(table.dialect.width) if column not in padding]
    may_turn = context.options.orientation or not (names or table.word_columns())
    if may_turn and orient((len(table.values), len(columns)), labels, context, matlab=False) == "columns":
        return from_matrix(table.numbers(input_columns(columns, set())), "table", labels, context)

    ignored = set(ignored_columns(names, columns, context))
    row_names = set(table.row_name_columns()) - ignored
    chosen = _find_labels(table, columns, ignored | row_names, labels is not None, context)
    for column in sorted(row_names - set(chosen)):
        context.note(f"The row names in {describe_columns([column], names)} were left out.")
    taken = ignored | row_names | set(chosen)
    remarks = _remark_columns(table, taken, bool(chosen) or labels is not None, context)
    inputs = _in_training_order(input_columns(columns, taken | remarks), names, context)
    return Cases(
        table.numbers(inputs),
        "table",
        _labels_in(table, chosen) if chosen else None,
        describe_columns(chosen, names),
        label_columns=tuple(chosen),
        column_count=table.dialect.width,
        names=tuple(names[column] for column in inputs) if names else (),
    )


def labels_from_table(file: IO[bytes], context: Context) -> NDArray[Any]:
    """A labels file: one column, one row, or one-hot rows. The table options are the data file's."""
    table = tables.read(file, TableOptions(), context.limits)
    spare = {*table.padding_columns()}
    if table.dialect.width - len(spare) > 1 and len(table.values) > 1:
        spare |= {*table.row_name_columns()}
    columns = input_columns(list(range(table.dialect.width)), spare)
    columns = _named_as_labels(table, columns, table.word_columns()) or columns
    if (
        len(columns) == 1 and not table.dialect.names
    ):  # nothing set a heading apart from labels that are words
        cells = table.texts[columns[0]]
        return cells[1:] if cells[0].lower() in LABEL_HEADINGS[:-1] else cells
    return _labels_in(table, columns) if len(columns) == 1 else table.numbers(columns)


def _may_be_text(dialect: Dialect, context: Context) -> Collection[int]:
    names, columns = tuple(dialect.names), list(range(dialect.width))
    kept = [column for column, name in enumerate(names) if name.lower() in LABEL_HEADINGS]
    if context.training:
        kept += [column for column in context.training.label_columns if column < dialect.width]
    elif context.options.label_column and context.options.orientation != "columns":
        kept += label_columns.select(context.options.label_column, names, columns, "label_column")
    return kept + ignored_columns(names, columns, context)


def _note_dialect(dialect: Dialect, context: Context) -> None:
    delimiter = next(name for name, character in DELIMITERS.items() if character == dialect.delimiter)
    decimals = ", decimal commas" if dialect.decimal_comma else ""
    header = "a header" if dialect.names else "no header"
    context.note(
        f"The table has {delimiter}s{decimals} and {header}; data starts on line {dialect.first_line}."
    )


def _find_labels(
    table: Table, columns: list[int], spare: set[int], labelled: bool, context: Context
) -> list[int]:
    usable = [column for column in columns if column not in spare]
    words = [column for column in table.word_columns() if column not in spare]
    if (stated := stated_labels(usable, tuple(table.dialect.names), context)) is not None:
        return stated
    if named := _named_as_labels(table, usable, words):
        return named
    numeric = [column for column in usable if column not in words]
    # Beside a picture and a number, a column of text is a remark. Anywhere else it is the label.
    if not words or context.fits_inputs(len(numeric) - 1):
        return implied_labels(table.values, numeric, labelled, context)
    return words if len(words) == 1 and not labelled else []


def _named_as_labels(table: Table, columns: list[int], words: list[int]) -> list[int]:
    headed = {table.name(column).lower(): column for column in columns}
    found = [headed[heading] for heading in LABEL_HEADINGS if heading in headed]
    # "target" and "y" also head quantities to predict, and coordinates.
    found = [c for c in found if c in words or not (np.nan_to_num(table.values[:, c]) % 1).any()]
    if "x" in headed:
        found = [column for column in found if column != headed.get("y")]
    if len(found) > 1:
        raise InvalidInputError(
            f"The columns {listed(map(table.name, found))} could each hold the labels. "
            "Set label_column to one, and ignore_columns to the others."
        )
    prefixes = tuple(f"{heading}_" for heading in LABEL_HEADINGS)
    one_hot = [column for column in columns if table.name(column).lower().startswith(prefixes)]
    is_one_hot = len(one_hot) > 1 and np.isin(table.values[:, one_hot], (0, 1)).all()
    return found or (one_hot if is_one_hot else [])


def _labels_in(table: Table, columns: list[int]) -> NDArray[Any]:
    if len(columns) == 1:
        return table.texts[columns[0]] if columns[0] in table.texts else table.numbers(columns).ravel()
    positions = as_vector(table.numbers(columns), len(table.values))
    # pandas.get_dummies puts each class after an underscore in its column's name.
    parts = [table.name(column).partition("_") for column in columns]
    if len({prefix for prefix, _, _ in parts}) > 1 or not all(name for _, _, name in parts):
        return positions
    classes = np.array([*(name for _, _, name in parts), ""], TEXT)
    labels: NDArray[Any] = classes[np.nan_to_num(positions, nan=-1).astype(int)]
    return labels


def _in_training_order(columns: list[int], names: tuple[str, ...], context: Context) -> list[int]:
    wanted = context.training.names if context.training else ()
    found = tuple(names[column] for column in columns) if names else ()
    for spell in (str, str.lower):
        own, sought = list(map(spell, found)), list(map(spell, wanted))
        if own == sought:
            return columns
        by_name = dict(zip(own, columns, strict=False))
        if len(by_name) == len(columns) and sorted(by_name) == sorted(sought):
            return [by_name[name] for name in sought]
    # No header, or one that only numbers the columns, leaves nothing but position to go by.
    if any(all(map(str.isdecimal, header)) for header in (found, wanted)):
        return columns
    missing, extra = sorted({*wanted} - {*found}), sorted({*found} - {*wanted})
    raise InvalidInputError(
        f"Its columns are not the training file's (missing: {listed(missing) or 'none'}; "
        f"extra: {listed(extra) or 'none'}). Give both the same names, or remove its header to match "
        "them by position."
    )


def _remark_columns(table: Table, taken: set[int], labelled: bool, context: Context) -> set[int]:
    """Columns of text besides the labels. They cannot be inputs, so they are left out."""
    words = [column for column in table.word_columns() if column not in taken]
    named = listed(table.name(column) or column + 1 for column in words)
    if words and not (labelled or context.options.label_column or context.training):
        raise InvalidInputError(
            f"The columns {named} all hold text. Set label_column to one of them, or none."
        )
    if words:
        context.note(f"These columns hold text, and were left out: {named}.")
    return set(words)
