"""Stored data sets. Each has a second, small file, which is enough to queue a job or to draw a preview."""

import threading
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from rbm_engine.data.dataset import Dataset
from rbm_engine.datasets import dataset_file
from rbm_engine.training.recipe.statistics import Statistics
from service.errors import ConflictError, not_found
from service.logs import configure_logging
from service.memory import borrowed, reserve
from service.reader_process import in_subprocess
from service.schema import is_reference, new_id
from service.settings import Settings
from service.statistics import Counts, DatasetSummary, dump_statistics, load_statistics
from service.store.built_in import BUILT_INS, BuiltIn
from service.store.database import Database, Page, PageQuery
from service.store.files import FileStore
from service.store.tables import datasets

if TYPE_CHECKING:
    from rbm_engine.reader_training.fields import Fields

Loaded = TypeVar("Loaded")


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
        self._outlining = threading.Lock()

    def list_built_ins(self) -> None:
        rows = [_row(name, name, built_in_summary(built_in)) for name, built_in in BUILT_INS.items()]
        self._database.write(self._database.insert(datasets).values(rows).on_conflict_do_nothing())

    def describe(self, reference: str) -> StoredDataset:
        query = datasets.select().where((datasets.c.id == reference) | (datasets.c.name == reference))
        if is_reference(reference) and (row := self._database.read(query).first()):
            return _stored(row)
        raise not_found("datasets", reference)

    def page(self, query: PageQuery) -> Page[StoredDataset]:
        rows, cursor = self._database.page(datasets.select(), query)
        return Page[StoredDataset](items=[_stored(row) for row in rows], next=cursor)

    def load(self, dataset_id: str) -> Dataset:
        return self._load(dataset_id, dataset_file.loads)

    def load_fields(self, dataset_id: str) -> "Fields":
        from rbm_engine.reader_training import fields  # SciPy is slow to import

        return self._load(dataset_id, fields.loads)

    def _load(self, dataset_id: str, loads: Callable[[bytes], Loaded]) -> Loaded:
        with borrowed() as keep:
            data = self._read_file(dataset_id)
            reserve(len(data))
            keep(len(data))
            return loads(data)

    def statistics(self, dataset_id: str) -> Statistics:
        """Its sample has the first few cases of each class."""
        key = statistics_key(dataset_id)
        if (data := self._files.find(key)) is None:
            with self._outlining:
                data = self._files.read_or_make(key, partial(self._make_statistics, dataset_id))
        return load_statistics(data)

    def add(self, file: Path, statistics: bytes, summary: DatasetSummary, name: str | None) -> StoredDataset:
        """Store a data set's file. If another has the name, it keeps only its id."""
        _protect_built_in(name)
        dataset_id = new_id("dataset")
        files: dict[str, bytes | Path] = {
            dataset_key(dataset_id): file,
            statistics_key(dataset_id): statistics,
        }
        try:
            with self._files.adding(files) as connection:
                if name:
                    connection.execute(datasets.update().filter_by(name=name).values(name=None))
                insertion = datasets.insert().values(_row(dataset_id, name, summary))
                return _stored(connection.execute(insertion.returning(datasets)).one())
        except sa.exc.IntegrityError as error:
            raise ConflictError(
                f"Another upload took the name {name} at the same moment. Try again."
            ) from error

    def delete(self, reference: str) -> None:
        _protect_built_in(reference)
        dataset_id = self.describe(reference).id
        try:
            with self._files.removing([dataset_key(dataset_id), statistics_key(dataset_id)]) as connection:
                connection.execute(datasets.delete().filter_by(id=dataset_id))
        except sa.exc.IntegrityError as error:
            raise ConflictError("A job is using the data set. Wait for it, or cancel it.") from error

    def _make_statistics(self, dataset_id: str) -> bytes:
        """Built-in data, which is small, has none at first. Nor have the first release's uploads."""
        if dataset_id in BUILT_INS:
            return dump_statistics(self.load(dataset_id))
        return in_subprocess(partial(_statistics_of_upload, self._settings, dataset_id), self._settings)

    def _read_file(self, dataset_id: str) -> bytes:
        key, built_in = dataset_key(dataset_id), BUILT_INS.get(dataset_id)
        if built_in is None:
            return self._files.read(key)
        with self._making[dataset_id]:
            return self._files.read_or_make(key, lambda: dataset_file.dumps(built_in.make(self._settings)))


def dataset_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.npz"


def statistics_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.outline.npz"


def _statistics_of_upload(settings: Settings, dataset_id: str) -> bytes:
    configure_logging(settings)
    database = Database(settings)
    try:
        return dump_statistics(
            DatasetStore(database, FileStore(database, settings), settings).load(dataset_id)
        )
    finally:
        database.engine.dispose()  # the reader lives on


def built_in_summary(built_in: BuiltIn) -> DatasetSummary:
    counts = Counts(**built_in.counts)
    return DatasetSummary(
        counts=counts, classes=list(range(10)), width=256, image_shape=(16, 16), credit=built_in.credit
    )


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
