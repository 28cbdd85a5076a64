"""What the schemas share: ids, which the service makes; names, which users choose; common fields."""

import re
import secrets
from typing import Annotated, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from rbm_engine.inputs import Column, Description, Table

Seed = Annotated[int, Field(ge=0, lt=2**32, description="The same seed gives the same result")]
ImageShape = Annotated[list[int], Field(min_length=2, max_length=2, description="Rows and columns")]
Columns = Annotated[list[Column] | None, Field(description="A table's inputs, in order; null for pictures")]


def table_columns(description: Description) -> list[Column] | None:
    return list(description.columns) if isinstance(description, Table) else None


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ScaleQuery(Schema):
    scale: int = Field(2, ge=1, le=16, description="Screen pixels for each pixel of an image")


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
ID_PATTERN = r"(model|dataset|job|worker)_[0-9a-f]{16}"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def is_reference(text: str) -> bool:
    """Whether `text` could be an id or a name. Nothing else needs looking up."""
    return re.fullmatch(NAME_PATTERN, text) is not None


def _check_name(name: str) -> str:
    if not is_reference(name):
        raise ValueError(
            "a name is 1 to 64 letters, digits, dots, dashes or underscores, starting with a letter or digit"
        )
    if re.fullmatch(ID_PATTERN, name):
        raise ValueError("a name cannot have the form of an id")
    return name


Name = Annotated[str, AfterValidator(_check_name), Field(json_schema_extra={"pattern": NAME_PATTERN})]


Rows: TypeAlias = list[list[float]]


class Reply(BaseModel):
    model: str = Field(description="The id of the model that answered")


class Images(Reply):
    images: Rows
