"""What a case is: a picture, or a row of a table. A data set and its models share one such description.

A case has one number for each pixel or column. A table's numbers stay on their own scale unless it has
a `pixel_range`, its text is held as a position in the column's `values`, and NaN is a gap. The description
turns cases into visible units.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, Integers, as_floats
from rbm_engine.core.units import Binary, Gaussian, Softmax, Units, UnitType, joined, units_of
from rbm_engine.data.pixel_ranges import rescale
from rbm_engine.errors import EngineError
from rbm_engine.tables.cells import Cell, Decimal, usual_spellings
from rbm_engine.tables.columns import Column, ColumnKind, OneHot
from rbm_engine.tables.schema import apply_schema, match_by_name, match_by_position
from rbm_engine.tables.sources.frames import sheet_of

_STRAY = 5e-5
"""How far beyond a column's two values a number must lie to be more than a rounding error."""


@dataclass(frozen=True)
class Pictures:
    """Pixels run along the rows. They lie in 0..1 with ink high, unless `real_valued`."""

    shape: tuple[int, int]
    real_valued: bool = False

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def unit_shares(self) -> Floats:
        return np.ones(self.width)

    def units(self, unit_type: UnitType) -> Units:
        return units_of(unit_type, self.width)

    def cases(self, images: Any) -> Floats:
        """One image or several, flat or in rows, as cases × width."""
        pixels = as_floats(images, "images")
        if self.shape in (pixels.shape, pixels.shape[1:]):
            pixels = pixels.reshape(-1, self.width)
        return as_rows(pixels, self.width, "images")

    def encode(self, cases: Floats) -> Floats:
        return cases

    def decode(self, visible: Floats, known: Floats | None = None) -> Floats:
        return visible


@dataclass(frozen=True, repr=False)
class Table:
    """Its visible units are the binary columns, the real ones, and then a group of units for each category:
    first for the categorical columns, and then for the runs of one-hot columns.
    """

    columns: tuple[Column, ...]
    pixel_range: tuple[float, float] | None = None
    """If its named columns were rescaled as they were read: the cells that are 0 and 1 in a case."""
    decimal: Decimal | None = field(default=None, compare=False)
    """The training file's decimal mark, if it showed one. It settles text such as 2.500."""
    one_hot: tuple[OneHot, ...] = ()
    label: str | None = field(default=None, compare=False)
    """The name of the training file's label column."""

    def __repr__(self) -> str:
        counts = {kind: len(places) for kind, places in self._places.items()} | {"one-hot": len(self.one_hot)}
        return f"Table({', '.join(f'{count} {kind}' for kind, count in counts.items() if count)})"

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_named(self) -> bool:
        return self.names != [str(number + 1) for number in range(self.width)]

    @cached_property
    def has_text(self) -> bool:
        return any(column.is_text for column in self.columns)

    @property
    def real_valued(self) -> bool:
        return bool(len(self._places["real"]))

    def units(self, unit_type: UnitType) -> Units:
        """Real columns are Gaussian. A table with none gives its binary columns `unit_type`."""
        binary, real, _ = self._places.values()
        return joined(
            Binary(len(binary)) if len(real) else units_of(unit_type, len(binary)),
            Gaussian(len(real)),
            Softmax(*map(len, self._groups)),
        )

    def cases(self, rows: Any) -> Floats:
        """An array of cases, a data frame, or rows of cells as lists or by name, as cases × width."""
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
            cases = as_rows(as_floats(rows, "rows"), self.width, "inputs")
            if self._has_gap_codes:
                return np.column_stack(list(map(Column.blanked, self.columns, cases.T)))
            return cases
        sheet = replace(sheet_of(rows), trained_decimal=self.decimal)
        by_name = match_by_name(sheet, self.names)
        cases, _ = apply_schema(sheet, by_name or match_by_position(sheet, self.width), self.columns)
        return self.rescaled(cases) if by_name else cases

    def rows(self, cases: Floats) -> list[dict[str, Cell]]:
        """Cases as the file had them."""
        cells = map(Column.cells, self.columns, self.unscaled(cases).T)
        return [dict(zip(self.names, row, strict=True)) for row in zip(*cells, strict=True)]

    def rescaled(self, numbers: Floats) -> Floats:
        """Numbers on the training file's scale, as cases."""
        return rescale(numbers, self.pixel_range, names=self.names) if self.pixel_range else numbers

    def unscaled(self, cases: Floats) -> Floats:
        """The inverse of `rescaled`, to the digits that a float32 keeps."""
        if not self.pixel_range:
            return cases
        paper, ink = self.pixel_range
        digits = 6 - math.ceil(math.log10(abs(ink - paper)))
        return (paper + (ink - paper) * cases.astype(np.float64)).round(digits)

    def encode(self, cases: Floats) -> Floats:
        """Cases × visible units. A gap or an unknown category is NaN in each of its units."""
        binary, real, categorical = self._places.values()
        if self._is_plain and self.width in (len(binary), len(real)):
            return cases
        parts = [self._encode_binary(cases[:, binary]), cases[:, real]]
        for place in categorical:
            is_on = self.columns[place].codes.astype(cases.dtype)[:, None] == cases[:, place]
            parts.append(np.where(is_on.any(axis=0), is_on, np.float32(np.nan)).T)
        return np.ascontiguousarray(np.hstack([*parts, *(run.encode(cases) for run in self.one_hot)]))

    def decode(self, visible: Floats, known: Floats | None = None) -> Floats:
        """The cases that visible units stand for. A column that has `values` takes its likeliest.

        A run of one-hot columns takes the likeliest choice that agrees with the `known` cases.
        """
        cases = np.empty((len(visible), self.width), visible.dtype if self._is_plain else np.float64)
        cases[:, self.unit_columns] = visible
        for place, column in enumerate(self.columns):
            if column.values:
                units = visible[:, self.unit_columns == place]
                chosen = units[:, 0] > 0.5 if column.kind == "binary" else units.argmax(axis=1)
                cases[:, place] = column.codes[chosen.astype(np.intp)]
        for run in self.one_hot:
            units = visible[:, np.isin(self.unit_columns, run.places)]
            chosen = (units if known is None else np.where(run.possible(known), units, -1)).argmax(axis=1)
            cases[:, run.places] = chosen[:, None] == np.arange(len(run.places))
        return cases

    def check(self, cases: Floats, slack: float) -> None:
        """Refuse an infinite number, or one outside 0..1 where that is all a column can hold."""
        binary, is_bad = self._places["binary"], np.isinf(cases)
        is_bad[:, binary] |= np.abs(self._encode_binary(cases[:, binary]) - 0.5) > 0.5 + slack
        if is_bad.any():
            row, place = np.argwhere(is_bad)[0]
            column = self.columns[place]
            wanted = "values from 0 to 1" if np.isfinite(cases[row, place]) else "finite values"
            raise EngineError(
                f"The column {column.name!r} has {cases[row, place]:g}, but takes {wanted}, as in training."
            )

    def unknown(self, cases: Floats) -> Booleans:
        """Whether each cell is a category that training lacked, or lies beyond a column's two values."""
        low, high = self._ends
        found: Booleans = cases < low
        found |= cases > high
        for place, column in enumerate(self.columns):
            if column.is_text or column.kind == "categorical":
                found[:, place] = ~(np.isin(cases[:, place], column.codes) | np.isnan(cases[:, place]))
        for run in self.one_hot:
            found[:, run.places] = ~run.possible(cases).any(axis=1, keepdims=True)
        return found

    @cached_property
    def unit_columns(self) -> Integers:
        """The column of each visible unit. The unit for none of a one-hot run has the run's last."""
        return np.concatenate([self._places["binary"], self._places["real"], *self._groups])

    @cached_property
    def unit_shares(self) -> Floats:
        """The share of its column that each visible unit is."""
        shares: Floats = 1 / np.bincount(self.unit_columns)[self.unit_columns]
        return shares

    @cached_property
    def _groups(self) -> list[list[int]]:
        """For each category, the column of each of its units."""
        groups = [[place] * len(self.columns[place].values) for place in self._places["categorical"]]
        return groups + [[*run.places, *run.places[-1:] * run.may_be_empty] for run in self.one_hot]

    @cached_property
    def _places(self) -> dict[ColumnKind, Integers]:
        """The columns of each kind, apart from the one-hot ones."""
        kinds = np.array([column.kind for column in self.columns])
        kinds[[place for run in self.one_hot for place in run.places]] = ""
        return {kind: np.flatnonzero(kinds == kind) for kind in ("binary", "real", "categorical")}

    @cached_property
    def _has_gap_codes(self) -> bool:
        return any(column.missing for column in self.columns)

    @cached_property
    def _is_plain(self) -> bool:
        return not any(column.values for column in self.columns)

    @cached_property
    def _binary_coding(self) -> Floats:
        """For each binary column: its number for no, and its number for yes."""
        columns = [self.columns[place] for place in self._places["binary"]]
        coding = [column.codes if column.values else (0, 1) for column in columns]
        return np.array(coding, np.float32).reshape(-1, 2).T

    @cached_property
    def _ends(self) -> Floats:
        """For each column, the numbers below and above which a cell counts as a gap.

        Unnamed columns that all lie in 0..1 may be pixels, where 255 means a wrong scale, and is refused.
        """
        ends = np.full((2, self.width), [[-np.inf], [np.inf]], np.float32)
        if self.is_named or any(
            each.kind != "binary" or each.values not in ((), (0, 1)) for each in self.columns
        ):
            for place, column in enumerate(self.columns):
                if column.kind == "binary" and column.values:
                    ends[:, place] = column.codes.min() - _STRAY, column.codes.max() + _STRAY
        return ends

    def _encode_binary(self, numbers: Floats) -> Floats:
        (no, yes), (low, high) = self._binary_coding, self._ends[:, self._places["binary"]]
        units: Floats = (numbers - no) / (yes - no)
        units[(numbers < low) | (numbers > high)] = np.nan
        return units


Description: TypeAlias = Pictures | Table


def describe(width: int, image_shape: tuple[int, int] | None, real_valued: bool) -> Description:
    """Cases of which only this much is known. Columns with no names go by their numbers, from 1."""
    if image_shape:
        return Pictures((image_shape[0], image_shape[1]), real_valued)
    return Table(tuple(Column(str(n + 1), "real" if real_valued else "binary") for n in range(width)))


def translate(cases: Floats, source: Description, target: Description) -> Floats:
    """The same cases under another description: columns are matched by name, and categories by value."""
    if source == target:
        return cases
    by_name = isinstance(source, Table) and isinstance(target, Table) and source.is_named and target.is_named
    if source.width != target.width and not by_name:
        raise EngineError(
            f"The data has {source.width} values a case, but the model takes {target.width} values. "
            "Use data of the width that it was trained on."
        )
    if isinstance(source, Table) and isinstance(target, Table):
        names = source.names if by_name else target.names
        cases = source.unscaled(cases) if target.real_valued else cases
        columns = dict(zip(names, zip(source.columns, cases.T, strict=True), strict=True))
        if missing := [name for name in target.names if name not in columns]:
            raise EngineError(f"The data lacks the column {missing[0]!r}, which the model needs.")
        cases = np.column_stack([column.translated(*columns[column.name]) for column in target.columns])
        return target.rescaled(cases) if by_name and not source.pixel_range else cases
    # Pictures were rescaled as they were read, and a table's values were not.
    has_text = any(isinstance(each, Table) and each.has_text for each in (source, target))
    if has_text or (isinstance(target, Table) and target.real_valued and not source.real_valued):
        raise EngineError(
            "One of the data and the model is of pictures, and the other of a table. "
            "Read the data again with image_shape set as for the model: none, or its shape."
        )
    return cases


def common_description(descriptions: Sequence[Description]) -> Description:
    """One that covers them all, with every category that any has."""
    _require_one("widths", {str(each.width) for each in descriptions})
    pictures = [each for each in descriptions if isinstance(each, Pictures)]
    tables = [each for each in descriptions if isinstance(each, Table)]
    if pictures:
        _require_one("picture shapes", {str(each.shape) for each in pictures})
        _require_one("scales", {"real-valued" if each.real_valued else "0..1" for each in descriptions})
        return pictures[0]
    first = max(tables, key=lambda table: table.is_named)
    versions: dict[str, list[Column]] = {name: [] for name in first.names}
    for table in tables:
        for name, column in zip(table.names if table.is_named else first.names, table.columns, strict=True):
            if name not in versions:
                raise EngineError(
                    f"Only some of the data sets have the column {name!r}; pool ones that match."
                )
            versions[name].append(replace(column, name=name))
    marks = {table.decimal for table in tables} - {None}
    is_alike = all((table.names, table.one_hot) == (first.names, first.one_hot) for table in tables)
    common = Table(
        tuple(map(_common_column, versions.values())),
        decimal=marks.pop() if len(marks) == 1 else None,
        one_hot=first.one_hot if is_alike else (),
        label=first.label,
    )
    return common if common.real_valued else replace(common, pixel_range=first.pixel_range)


def as_rows(cases: Floats, width: int, name: str) -> Floats:
    """One row or several, of `width` values each."""
    rows = cases[None] if cases.ndim == 1 else cases
    if rows.ndim != 2 or rows.shape[1] != width or not len(rows):
        raise EngineError(f"The {name} have shape {cases.shape}; give one or more rows of {width} values.")
    return rows


def _common_column(versions: list[Column]) -> Column:
    first = versions[0]
    _require_one(f"kinds of {first.name!r}", {"text" if each.is_text else "numbers" for each in versions})
    values = [value for each in versions for value in each.values]
    if first.is_text:
        common = Column.of_texts(first.name, usual_spellings(Counter(map(str, values))).values())
    elif all(each.kind == "categorical" for each in versions):
        common = replace(first, values=tuple(sorted(set(map(float, values)))))
    else:
        common = first if len(set(versions)) == 1 else Column(first.name, "real")
    missing = tuple(dict.fromkeys(code for each in versions for code in each.missing))
    return replace(common, missing=missing, unit=first.unit)


def _require_one(what: str, found: set[str]) -> None:
    if len(found) > 1:
        raise EngineError(
            f"The data sets have different {what} ({' and '.join(sorted(found))}); pool only ones that match."
        )
