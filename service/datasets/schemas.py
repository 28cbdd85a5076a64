"""A stored data set, as callers see it."""

from datetime import datetime
from typing import Annotated

from fastapi import Path, UploadFile
from pydantic import BaseModel, Field

from rbm_engine.dataset import Dataset
from rbm_engine.io.datasets import Reading, ReadOptions
from service.names import Name
from service.schema import ImageShape

DatasetReference = Annotated[
    str, Path(alias="dataset", description="A data set's id or name", examples=["mnist-5k"])
]


class Counts(BaseModel):
    train: int
    validation: int = 0
    test: int = 0


class DatasetSummary(BaseModel):
    counts: Counts
    classes: list[int] | list[str]
    width: int = Field(description="Numbers in one case")
    image_shape: ImageShape | None
    reading: Reading | None = Field(None, description="How an uploaded file was read")
    credit: str | None = Field(None, description="Who made a built-in data set")

    @classmethod
    def of(cls, dataset: Dataset, reading: Reading) -> "DatasetSummary":
        return cls(
            counts=Counts(**{name: len(split) for name, split in dataset.splits.items()}),
            classes=dataset.classes,
            width=dataset.width,
            image_shape=dataset.image_shape,
            reading=reading,
        )


class _Identity(BaseModel):
    id: str
    name: str | None
    created_at: datetime


class StoredDataset(DatasetSummary, _Identity):
    pass


class _Files(BaseModel):
    file: UploadFile = Field(description="The cases, usually with their labels")
    test: UploadFile | None = Field(None, description="Test cases, in the same form")
    labels: UploadFile | None = Field(None, description="Labels, if `file` has none")
    test_labels: UploadFile | None = Field(None, description="Labels, if `test` has none")
    name: Name | None = Field(None, description="A name to give it, or to move to it")


class DatasetUpload(ReadOptions, _Files):
    def options(self) -> ReadOptions:
        return ReadOptions(**self.model_dump(include=set(ReadOptions.model_fields), exclude_unset=True))
