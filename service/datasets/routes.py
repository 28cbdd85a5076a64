"""Uploading, listing and previewing data sets."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from rbm_engine.io.datasets import DatasetFiles, read_dataset
from service.database.paging import Page, PageQuery
from service.datasets import dataset_file
from service.datasets.preview import draw_preview
from service.datasets.schemas import DatasetReference, DatasetSummary, DatasetUpload, StoredDataset
from service.http.replies import PNG_REPLY, png_reply
from service.http.routing import BackendDependency, CheckedRoute
from service.http.uploads import read_apart, saved
from service.schema import ScaleQuery

router = APIRouter(prefix="/v1/datasets", tags=["data sets"], route_class=CheckedRoute)


@router.post("", status_code=201)
async def upload_dataset(
    backend: BackendDependency,
    upload: Annotated[DatasetUpload, Form(media_type="multipart/form-data")],
    response: Response,
) -> StoredDataset:
    """Store a data set. The format is told from the content; options are only for ambiguous files."""
    async with saved(
        file=upload.file, test=upload.test, labels=upload.labels, test_labels=upload.test_labels
    ) as paths:
        dataset, reading = await read_apart(
            read_dataset, DatasetFiles(**paths), upload.options(), backend.settings
        )
    data = await run_in_threadpool(dataset_file.dumps, dataset)
    stored = await run_in_threadpool(
        backend.datasets.add, data, DatasetSummary.of(dataset, reading), upload.name
    )
    response.headers["Location"] = f"/v1/datasets/{stored.id}"
    return stored


@router.get("")
def list_datasets(backend: BackendDependency, query: Annotated[PageQuery, Query()]) -> Page[StoredDataset]:
    """List data sets, newest first, ending with the built-in ones."""
    return backend.datasets.page(query)


@router.get("/{dataset}")
def show_dataset(backend: BackendDependency, reference: DatasetReference) -> StoredDataset:
    """A data set's size and classes, and how its file was read."""
    return backend.datasets.describe(reference)


@router.delete("/{dataset}", status_code=204)
def delete_dataset(backend: BackendDependency, reference: DatasetReference) -> None:
    """Delete an uploaded data set. Refused while a job needs it."""
    backend.datasets.delete(reference)


@router.get("/{dataset}/preview.png", response_class=Response, responses=PNG_REPLY)
def preview_dataset(
    request: Request,
    backend: BackendDependency,
    reference: DatasetReference,
    query: Annotated[ScaleQuery, Query()],
) -> Response:
    """A labelled row of training cases for each class."""
    dataset_id = backend.datasets.describe(reference).id
    return png_reply(
        request, dataset_id, lambda: draw_preview(backend.datasets.load(dataset_id), query.scale)
    )
