"""What request schemas have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Seed = Annotated[int, Field(ge=0, lt=2**32, description="The same seed gives the same result")]
ImageShape = Annotated[list[int], Field(min_length=2, max_length=2, description="Rows and columns")]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ScaleQuery(Schema):
    scale: int = Field(2, ge=1, le=16, description="Screen pixels for each pixel of an image")
