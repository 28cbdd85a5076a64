"""What a caller can tell the table reader."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from rbm_engine.tables.cells import Decimal


def as_text(value: Any) -> Any:
    """Form fields arrive as text; a caller in Python may give a number or a list."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value) if type(value) in (int, float) else value


TextOption: TypeAlias = Annotated[str | None, BeforeValidator(as_text)]


def entries(option: str | None) -> list[str]:
    return [entry.strip() for entry in (option or "").split(",") if entry.strip()]


class TableOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    delimiter: Literal["comma", "semicolon", "tab", "space", "pipe"] | None = Field(
        None, description="What separates a table's cells"
    )
    decimal: Decimal | None = Field(None, description="A table's decimal mark")
    encoding: str | None = Field(
        None, description="A text file's encoding, such as cp1251, if not UTF-8, UTF-16 or Windows-1252"
    )
    header: bool | None = Field(None, description="Whether a table has a line of column names")
    sheet: str | None = Field(None, description="A workbook's sheet, by name; by default the largest")
    ignore_columns: TextOption = Field(
        None, description="Columns to leave out: names or numbers, with commas. With none, ids are kept too"
    )
    missing_values: TextOption = Field(
        None, description="Cells that mark a gap, such as -999,n.d. With none, no number is taken for a gap"
    )

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("give the name of a text encoding, such as cp1251 or shift_jis") from None
        return name


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read, from a model, a training file or the options."""

    names: Collection[str] = ()  # folded; these show a header
    categories: Collection[str] = ()  # these show a row of data
    decimal: Decimal | None = None  # the training file's
    is_query: bool = False  # each row will be answered, so an empty one keeps its place
    is_exact: bool = False  # a float32 would lose digits that matter
