"""A stored model, as callers see it."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, UploadFile
from pydantic import BaseModel, Field

from rbm_engine.model import Model
from service.names import Name
from service.schema import ImageShape, Schema

ModelReference = Annotated[str, Path(alias="model", description="A model's id or name", examples=["default"])]


class ModelSummary(BaseModel):
    width: int = Field(description="Numbers in one input")
    image_shape: ImageShape | None
    hidden_units: list[int]
    classes: list[int] | list[str]
    request: dict[str, Any] = Field(description="The training request, with every default filled in")
    metrics: dict[str, Any] = Field(description="`loss` and `error_rate` on each split, and any warnings")

    @classmethod
    def of(cls, model: Model) -> "ModelSummary":
        shared = {name: getattr(model, name) for name in cls.model_fields.keys() - {"hidden_units"}}
        return cls(**shared, hidden_units=[rbm.hidden_units for rbm in model.rbms])


class _Identity(BaseModel):
    id: str
    names: list[str]
    created_at: datetime


class StoredModel(ModelSummary, _Identity):
    pass


class History(BaseModel):
    model: str
    epochs: list[dict[str, Any]] = Field(description="One record for each epoch of each stage")


class ModelUpload(Schema):
    file: UploadFile = Field(description="A model file, as exported")
    name: Name | None = Field(None, description="A name to give it, or to move to it")


class AliasTarget(Schema):
    model: str = Field(description="A model's id or name")


class Alias(BaseModel):
    name: str
    model: str
