"""What a caller gives the data set reader, and what it hears back."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field, field_validator

from rbm_engine.data.dataset import LabelKind
from rbm_engine.data.picture_shape import picture_shape, square_shape
from rbm_engine.data.pixel_ranges import PixelRange
from rbm_engine.files.formats import Compression, Format, PathLike
from rbm_engine.files.limits import Limits
from rbm_engine.tables.columns import ColumnKind
from rbm_engine.tables.options import TableOptions, TextOption, as_text
from rbm_engine.tables.sheet import LinesLeftOut, Sheet

Orientation: TypeAlias = Literal["rows", "columns"]
PixelOrder: TypeAlias = Literal["row_major", "column_major"]

_SHAPE = re.compile(r"\[?\s*([1-9]\d{0,3})\s*[x×,]\s*([1-9]\d{0,3})\s*\]?")


_RangeInForm: TypeAlias = Annotated[
    PixelRange | None,
    BeforeValidator(lambda value: as_text(value) or None, json_schema_input_type=str | None),
]


@dataclass(frozen=True)
class DatasetFiles:
    file: PathLike
    test: PathLike | None = None
    labels: PathLike | None = None
    test_labels: PathLike | None = None


class ReadOptions(TableOptions):
    """Each option settles something that a file can leave open. One left out is worked out from the file."""

    label_column: TextOption = Field(
        None,
        description="Where the labels are: first, last, none, a column's name, its number from 1, "
        "or a run of one-hot columns such as 257-266",
    )
    label_kind: LabelKind | None = Field(
        None, description="Whether labels that are numbers name classes, or are a number to predict"
    )
    categorical_columns: TextOption = Field(
        None, description="Columns of categories that look like numbers or like free text, with commas"
    )
    unlabelled: TextOption = Field(
        None, description="The label that marks an unlabelled row, or none. An empty label always does"
    )
    labels_1_to_10: Literal["subtract_one", "ten_is_zero", "keep"] | None = Field(
        None, description="What labels 1..10 mean: the digit plus one (LIBSVM), 10 for 0 (MATLAB), or 1..10"
    )
    pixel_range: _RangeInForm = Field(
        None, description="The values of paper and of ink, such as 0,255 or -1,1, or 255,0 for dark ink"
    )
    real_valued: bool | None = Field(None, description="True keeps the values as measurements, unscaled")
    image_shape: TextOption = Field(
        None, description="Height and width of one picture, such as 16x16, or none"
    )
    orientation: Orientation | None = Field(None, description="Whether the cases are rows or columns")
    pixel_order: PixelOrder | None = Field(
        None, description="Whether a picture's values run along its rows or down its columns"
    )
    array: str | None = Field(None, description="The array that holds the cases, such as X or train/data")
    labels_array: str | None = Field(None, description="The array that holds the labels, or none")
    first_index: int | None = Field(None, ge=0, le=1, description="Where a LIBSVM file's indices start")

    @field_validator("image_shape")
    @classmethod
    def _check_shape(cls, text: str | None) -> str | None:
        if text and text != "none" and not _SHAPE.fullmatch(text):
            raise ValueError("give a height and a width, such as 16x16, or none")
        return text or None

    @property
    def height_and_width(self) -> tuple[int, int] | None:
        found = _SHAPE.fullmatch(self.image_shape or "")
        return (int(found[1]), int(found[2])) if found else None


class ColumnReading(BaseModel):
    """What was made of one of a file's columns."""

    number: int = Field(description="Its place in the file, from 1")
    name: str = Field(description="Its heading, or else its number")
    kind: Literal[ColumnKind, "label", "left_out"]
    gaps: int = Field(0, description="Its cells that are empty or unusable, in the training split")
    examples: list[str] = Field(description="Its first few different cells")
    remark: str | None = Field(None, description="Why it was left out, or its unit and what marks its gaps")


class Reading(BaseModel):
    """How a data set's file was read."""

    format: Format = Field(description="The format, recognised from the content")
    compression: Compression | None = Field(None, description="What the file was packed with")
    label_column: str | None = Field(None, description="Where the labels were; null if there were none")
    label_kind: LabelKind | None = Field(None, description="Whether they are classes or a number to predict")
    columns: list[ColumnReading] = Field([], description="A table's first 1,000 columns, in the file's order")
    lines_left_out: list[LinesLeftOut] = Field([], description="The lines that are no rows of the table")
    pixel_range: tuple[float, float] | None = Field(
        None, description="The file's values for paper and ink, now 0 and 1; null if they kept their scale"
    )
    orientation: Orientation = Field("rows", description="Whether the file's cases were rows or columns")
    pixel_order: PixelOrder | None = Field(None, description="How pixels were stored; null if not pictures")
    splits: dict[str, str] = Field(default_factory=dict, description="Where each split came from")
    notes: list[str] = Field(default_factory=list, description="Whatever else was decided or left out")


@dataclass(frozen=True)
class Cases:
    """`inputs` is cases × width. `labels` has a number or a text for each case."""

    inputs: NDArray[Any]
    source: str
    labels: NDArray[Any] | None = None
    label_source: str | None = None
    image_shape: tuple[int, int] | None = None
    orientation: Orientation = "rows"
    pixel_order: PixelOrder = "row_major"
    pixel_range: PixelRange | None = None  # if the source knows it
    # Where the inputs and labels stand among a table's or a matrix's columns.
    sheet: Sheet | None = None
    columns: Sequence[int] = ()
    label_columns: Sequence[int] = ()

    @property
    def origin(self) -> tuple[Sheet, Sequence[int]]:
        return (Sheet(self.inputs), range(self.width)) if self.sheet is None else (self.sheet, self.columns)

    @property
    def width(self) -> int:
        return int(self.inputs.shape[1])


@dataclass
class Context:
    """What every step of reading one data set shares. `training` is set once that split has been read."""

    options: ReadOptions
    limits: Limits
    training: Cases | None = None
    is_matlab: bool = False  # of the file being read; its users often put the cases on the last axis
    first_index: int | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, *texts: str) -> None:
        self.notes += [text for text in texts if text not in self.notes]

    def known_width(self) -> int | None:
        if self.training:
            return self.training.width
        shape = self.options.height_and_width
        return math.prod(shape) if shape else None

    def is_whole_case(self, values: NDArray[Any]) -> bool:
        """Whether these columns are known to be inputs, with no label among them."""
        if known := self.known_width():
            return bool(values.shape[1] == known)
        return square_shape(values.shape[1]) is not None and picture_shape(values) is not None
