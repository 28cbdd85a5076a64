"""Uploading, listing and previewing data sets."""

import shutil
from functools import partial
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Form, Path, Query, Request, Response, UploadFile
from pydantic import BaseModel, Field
from starlette import datastructures

from rbm_engine.data.dataset import Dataset
from rbm_engine.datasets import DatasetFiles, ReadOptions
from rbm_engine.drawing.grid import labelled_grid
from rbm_engine.training.recipe.statistics import strata
from service.api.http.offload import offload
from service.api.http.openapi import PNG_REPLY
from service.api.http.replies import Scale, png_reply
from service.api.http.routing import CheckedRoute
from service.api.http.state import StoreDependency
from service.reader_process import in_subprocess
from service.schema import Name
from service.scratch import scratch_folder
from service.statistics import read_upload
from service.store import Store
from service.store.database import Page, PageQuery
from service.store.datasets import StoredDataset

DatasetReference = Annotated[
    str, Path(alias="dataset", description="A data set's id or name", examples=["mnist-5k"])
]


class _Files(BaseModel):
    file: UploadFile = Field(description="The cases, usually with their labels")
    test: UploadFile | None = Field(None, description="Test cases, in the same form")
    labels: UploadFile | None = Field(None, description="Labels, if `file` has none")
    test_labels: UploadFile | None = Field(None, description="Labels, if `test` has none")
    name: Name | None = Field(None, description="A name to give it, or to move to it")


class DatasetUpload(ReadOptions, _Files):
    pass


router = APIRouter(prefix="/v1/datasets", tags=["data sets"], route_class=CheckedRoute)


@router.post("", status_code=201)
async def upload_dataset(
    store: StoreDependency,
    upload: Annotated[DatasetUpload, Form(media_type="multipart/form-data")],
    response: Response,
) -> StoredDataset:
    """Store a data set. The format is told from the content; options are only for ambiguous files."""
    stored = await offload(_store_upload, store, upload)
    response.headers["Location"] = f"/v1/datasets/{stored.id}"
    return stored


def _store_upload(store: Store, upload: DatasetUpload) -> StoredDataset:
    options = ReadOptions(**upload.model_dump(include=set(ReadOptions.model_fields), exclude_unset=True))
    with scratch_folder() as folder:
        paths = {
            field: folder / field for field, part in upload if isinstance(part, datastructures.UploadFile)
        }
        for field, path in paths.items():
            with path.open("wb") as target:
                shutil.copyfileobj(getattr(upload, field).file, target)
        read = partial(read_upload, DatasetFiles(**paths), options, store.settings)
        return store.datasets.add(*in_subprocess(read, store.settings), upload.name)


@router.get("")
def list_datasets(store: StoreDependency, query: Annotated[PageQuery, Query()]) -> Page[StoredDataset]:
    """List data sets, newest first, ending with the built-in ones."""
    return store.datasets.page(query)


@router.get("/{dataset}")
def show_dataset(store: StoreDependency, reference: DatasetReference) -> StoredDataset:
    """A data set's size and classes, and how its file was read."""
    return store.datasets.describe(reference)


@router.delete("/{dataset}", status_code=204)
def delete_dataset(store: StoreDependency, reference: DatasetReference) -> None:
    """Delete an uploaded data set. Refused while a job needs it."""
    store.datasets.delete(reference)


@router.get("/{dataset}/preview.png", response_class=Response, responses=PNG_REPLY)
def preview_dataset(
    request: Request, store: StoreDependency, reference: DatasetReference, query: Scale
) -> Response:
    """A labelled row of training cases for each class."""
    dataset_id = store.datasets.describe(reference).id
    return png_reply(
        request, dataset_id, lambda: _draw(store.datasets.statistics(dataset_id).sample, query.scale)
    )


def _draw(sample: Dataset, scale: int) -> bytes:
    names, groups = ["no label", *(sample.classes or ["labelled"])], strata(sample.train.labels)
    rows = {
        str(names[group]): np.nan_to_num(sample.train.inputs[groups == group])
        for group in dict.fromkeys(groups)
    }
    return labelled_grid(rows, sample.image_shape, scale)
