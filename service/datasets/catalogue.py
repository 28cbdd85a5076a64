"""Stored data sets. A file is written before its row and deleted after it."""

import threading
import time
from typing import Any
from zipfile import BadZipFile

import sqlalchemy as sa

from rbm_engine.dataset import Dataset
from service.database.connection import Database
from service.database.paging import Page, PageQuery, fetch_page
from service.database.tables import datasets
from service.datasets import dataset_file
from service.datasets.built_in import BUILT_INS
from service.datasets.schemas import DatasetSummary, StoredDataset
from service.errors import ConflictError, NotFoundError, UnavailableError
from service.names import is_reference, new_id
from service.settings import Settings
from service.storage import Storage


class Catalogue:
    def __init__(self, database: Database, storage: Storage, settings: Settings) -> None:
        self._database = database
        self._storage = storage
        self._settings = settings
        self._making = {name: threading.Lock() for name in BUILT_INS}

    def list_built_ins(self) -> None:
        rows = [_row(name, name, built_in.summary) for name, built_in in BUILT_INS.items()]
        with self._database.transaction() as connection:
            connection.execute(self._database.insert(datasets).on_conflict_do_nothing(), rows)

    def describe(self, reference: str) -> StoredDataset:
        if is_reference(reference):
            query = datasets.select().where((datasets.c.id == reference) | (datasets.c.name == reference))
            with self._database.transaction() as connection:
                if row := connection.execute(query).first():
                    return _stored(row)
        raise NotFoundError(f"There is no data set {reference[:64]!r}; GET /v1/datasets lists them.")

    def page(self, query: PageQuery) -> Page[StoredDataset]:
        with self._database.transaction() as connection:
            rows, cursor = fetch_page(connection, datasets.select(), query)
        return Page[StoredDataset](items=[_stored(row) for row in rows], next=cursor)

    def load(self, dataset_id: str) -> Dataset:
        data = self._built_in(dataset_id) if dataset_id in BUILT_INS else self._storage.read(_key(dataset_id))
        try:
            return dataset_file.loads(data)
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise UnavailableError(
                f"The file {_key(dataset_id)} is damaged. Restore it from a backup."
            ) from error

    def add(self, data: bytes, summary: DatasetSummary, name: str | None) -> StoredDataset:
        """Store a data set's file. If another has the name, it keeps only its id."""
        _protect_built_in(name)
        dataset_id = new_id("dataset")
        self._storage.write(_key(dataset_id), data)
        try:
            with self._database.transaction() as connection:
                if name:
                    connection.execute(datasets.update().filter_by(name=name).values(name=None))
                insertion = datasets.insert().values(_row(dataset_id, name, summary))
                return _stored(connection.execute(insertion.returning(datasets)).one())
        except sa.exc.IntegrityError as error:
            self._storage.delete(_key(dataset_id))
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
        self._storage.delete(_key(dataset_id))

    def _built_in(self, name: str) -> bytes:
        with self._making[name]:
            data = self._storage.find(_key(name))
            if data is None:
                data = dataset_file.dumps(BUILT_INS[name].make(self._settings))
                self._storage.write(_key(name), data)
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
