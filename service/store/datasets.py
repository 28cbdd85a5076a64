"""Stored data sets. A file is written before its row and deleted after it."""

import json
import threading
import time
from datetime import datetime
from typing import Any
from zipfile import BadZipFile

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from rbm_engine.dataset import Dataset, Split
from rbm_engine.io.datasets import Reading
from service.errors import ConflictError, UnavailableError, not_found
from service.schema import ImageShape, is_reference, new_id
from service.serialising import pack_arrays, unpack_arrays
from service.settings import Settings
from service.store.built_in import BUILT_INS, BuiltIn
from service.store.database import Database, Page, PageQuery, fetch_page
from service.store.files import FileStore
from service.store.tables import datasets

FORMAT_VERSION = 1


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

    @classmethod
    def of_built_in(cls, built_in: BuiltIn) -> "DatasetSummary":
        counts = Counts(**built_in.counts)
        return cls(
            counts=counts, classes=list(range(10)), width=256, image_shape=(16, 16), credit=built_in.credit
        )


class _Identity(BaseModel):
    id: str
    name: str | None
    created_at: datetime


class StoredDataset(DatasetSummary, _Identity):
    pass


class DatasetStore:
    def __init__(self, database: Database, files: FileStore, settings: Settings) -> None:
        self._database = database
        self._files = files
        self._settings = settings
        self._making = {name: threading.Lock() for name in BUILT_INS}

    def list_built_ins(self) -> None:
        rows = [
            _row(name, name, DatasetSummary.of_built_in(built_in)) for name, built_in in BUILT_INS.items()
        ]
        with self._database.transaction() as connection:
            connection.execute(self._database.insert(datasets).on_conflict_do_nothing(), rows)

    def describe(self, reference: str) -> StoredDataset:
        if is_reference(reference):
            query = datasets.select().where((datasets.c.id == reference) | (datasets.c.name == reference))
            with self._database.transaction() as connection:
                if row := connection.execute(query).first():
                    return _stored(row)
        raise not_found("datasets", reference)

    def page(self, query: PageQuery) -> Page[StoredDataset]:
        with self._database.transaction() as connection:
            rows, cursor = fetch_page(connection, datasets.select(), query)
        return Page[StoredDataset](items=[_stored(row) for row in rows], next=cursor)

    def load(self, dataset_id: str) -> Dataset:
        data = self._built_in(dataset_id) if dataset_id in BUILT_INS else self._files.read(_key(dataset_id))
        try:
            return _load_dataset(data)
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise UnavailableError(
                f"The file {_key(dataset_id)} is damaged. Restore it from a backup."
            ) from error

    def add(self, data: bytes, summary: DatasetSummary, name: str | None) -> StoredDataset:
        """Store a data set's file. If another has the name, it keeps only its id."""
        _protect_built_in(name)
        dataset_id = new_id("dataset")
        self._files.write(_key(dataset_id), data)
        try:
            with self._database.transaction() as connection:
                if name:
                    connection.execute(datasets.update().filter_by(name=name).values(name=None))
                insertion = datasets.insert().values(_row(dataset_id, name, summary))
                return _stored(connection.execute(insertion.returning(datasets)).one())
        except sa.exc.IntegrityError as error:
            self._files.delete(_key(dataset_id))
            raise ConflictError(
                f"Another upload took the name {name} at the same moment. Try again."
            ) from error

    def delete(self, reference: str) -> None:
        _protect_built_in(reference)
        dataset_id = self.describe(reference).id
        try:
            with self._database.transaction() as connection:
                connection.execute(datasets.delete().filter_by(id=dataset_id))
        except sa.exc.IntegrityError as error:
            raise ConflictError("A job is using the data set. Wait for it, or cancel it.") from error
        self._files.delete(_key(dataset_id))

    def _built_in(self, name: str) -> bytes:
        with self._making[name]:
            data = self._files.find(_key(name))
            if data is None:
                data = dump_dataset(BUILT_INS[name].make(self._settings))
                self._files.write(_key(name), data)
        return data


def _key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.npz"


def _row(dataset_id: str, name: str | None, summary: DatasetSummary) -> dict[str, Any]:
    return {
        "id": dataset_id,
        "name": name,
        "created_at": time.time(),
        "summary": summary.model_dump(mode="json"),
    }


def _stored(row: sa.Row[Any]) -> StoredDataset:
    return StoredDataset(id=row.id, name=row.name, created_at=row.created_at, **row.summary)


def _protect_built_in(name: str | None) -> None:
    if name in BUILT_INS:
        raise ConflictError(f"`{name}` is built in, so it cannot be replaced or deleted. Use another name.")


def dump_dataset(dataset: Dataset) -> bytes:
    meta = {
        "format_version": FORMAT_VERSION,
        "splits": list(dataset.splits),
        "classes": dataset.classes,
        "image_shape": dataset.image_shape,
        "real_valued": dataset.real_valued,
    }
    arrays = {"meta": np.array(json.dumps(meta))}
    for name, split in dataset.splits.items():
        arrays |= {f"{name}_inputs": split.inputs, f"{name}_labels": split.labels}
    return pack_arrays(arrays)


def _load_dataset(data: bytes) -> Dataset:
    arrays = unpack_arrays(data)
    meta = json.loads(arrays["meta"].item())
    return Dataset(
        **{name: Split(arrays[f"{name}_inputs"], arrays[f"{name}_labels"]) for name in meta["splits"]},
        classes=tuple(meta["classes"]),
        image_shape=meta["image_shape"] and tuple(meta["image_shape"]),
        real_valued=meta["real_valued"],
        description=None,
    )
