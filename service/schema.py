"""What the schemas share: ids, which the service makes; names, which users choose; common fields."""

import re
import secrets
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from rbm_engine.data.dataset import LabelKind
from rbm_engine.data.inputs import Description, Table
from rbm_engine.tables.cells import Cell
from rbm_engine.tables.columns import Column

Seed = Annotated[int, Field(ge=0, lt=2**32, description="The same seed gives the same result")]
ImageShape = Annotated[list[int], Field(min_length=2, max_length=2, description="Rows and columns")]
Columns = Annotated[list[Column] | None, Field(description="A table's inputs, in order; null for pictures")]
Gaps = Annotated[dict[str, int], Field(description="The empty cells in each column that has any")]


def table_columns(description: Description) -> list[Column] | None:
    return list(description.columns) if isinstance(description, Table) else None


class Labelled(BaseModel):
    classes: list[int] | list[str]
    label_kind: LabelKind | Literal["text"] | None = Field(
        default_factory=lambda fields: "class" if fields.get("classes") else None,
        description="A `class`, a `number` or the `text` of a keyed field; null if there is no label",
    )


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ScaleQuery(Schema):
    scale: int = Field(2, ge=1, le=16, description="Screen pixels for each pixel of an image")


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
NAME_RULE = "1 to 64 letters, digits, dots, dashes or underscores, starting with a letter or digit"
ID_PATTERN = r"(model|dataset|job|worker)_[0-9a-f]{16}"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def is_reference(text: str) -> bool:
    """Whether `text` could be an id or a name. Nothing else needs looking up."""
    return re.fullmatch(NAME_PATTERN, text) is not None


def _check_name(name: str) -> str:
    if not is_reference(name):
        raise ValueError(f"a name is {NAME_RULE}")
    if re.fullmatch(ID_PATTERN, name):
        raise ValueError("a name cannot have the form of an id")
    return name


# The page says `x-rule` to whoever types something that does not match the pattern.
_NAME_SCHEMA = Field(json_schema_extra={"pattern": NAME_PATTERN, "x-rule": NAME_RULE})
Name = Annotated[str, AfterValidator(_check_name), _NAME_SCHEMA]


Rows: TypeAlias = list[list[float]]


class Reply(BaseModel):
    model: str = Field(description="The id of the model that answered")


class CaseReply(Reply):
    """An answer for each case. These fields come only from a table's model, and only if they apply."""

    id_column: str | None = Field(None, description="The name of the rows' id column")
    ids: list[Any] | None = Field(None, description="Each row's id")
    notes: list[str] | None = Field(None, description="How the rows were read, and what was left out")


class Images(CaseReply):
    images: list[list[Cell]] | None = Field(None, description="A list of cells for each case")
    rows: list[dict[str, Cell]] | None = Field(None, description="A table's cells by name")
