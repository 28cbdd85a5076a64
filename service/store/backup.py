"""Copying all that one store holds into an empty one, which is both backup and restore.

The rows are those of one moment. DBOS's tables are left out: a worker queues each unfinished job again.
The copy has the source's schema revision, so that a backup from before an upgrade is a way back.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from service.errors import DamagedFileError, ServiceError
from service.settings import Settings
from service.store import Store
from service.store.built_in import BUILT_INS
from service.store.database import Database
from service.store.datasets import dataset_key, statistics_key
from service.store.jobs import UNFINISHED, job_file
from service.store.models import model_key
from service.store.tables import datasets, jobs, loose_files, metadata, models, workers

ROWS_AT_ONCE = 200


def in_folder(folder: Path) -> Settings:
    """A backup is an ordinary data folder."""
    return Settings(data_dir=folder, database_url=None, storage_url=None)


def copy_store(source_settings: Settings, target_settings: Settings) -> None:
    """The source may be in use. If it lacks a file, the rest is copied before that is raised."""
    if not (source_settings.database_url or source_settings.sqlite_file.exists()):
        raise ServiceError(f"There is no database in {source_settings.data_dir}. Check the folder.")
    with Store(source_settings) as source, Store(target_settings) as target:
        _prepare(target.database, source.database.revision())
        copied: set[str] = set()
        lost: set[str] = set()
        while True:
            with target.database.transaction() as connection:
                _copy_rows(source, connection)
                failed = _copy_files(source, target, dict(_keys(connection)), copied)
                if failed <= lost:
                    break
                # A file may have been deleted, with its row, since the rows were read.
                lost |= failed
                connection.rollback()
    if failed:
        raise DamagedFileError(
            f"All is copied but these missing or damaged files: {', '.join(sorted(failed))}."
        )


def _prepare(target: Database, revision: str | None) -> None:
    """Give the target this revision's schema. One that is refused is left as it was."""
    if revision is None:
        raise ServiceError("The service has never used this database. Check RBM_DATABASE_URL or the folder.")
    if found := target.revision():
        if target.read(sa.select(models.c.id).limit(1)).first():
            raise ServiceError("The destination already holds models. Choose an empty folder or database.")
        if found != revision:
            raise ServiceError("The destination is another release's. Choose an empty folder or database.")
    target.migrate(revision)


def _columns(connection: sa.Connection, table: sa.Table) -> list[sa.Column[Any]]:
    """Those that this revision has. The target numbers the rows, which keeps PostgreSQL's sequences right."""
    inspector = sa.inspect(connection)
    found = inspector.get_columns(table.name) if inspector.has_table(table.name) else []
    return [table.c[column["name"]] for column in found if column["name"] != "position"]


def _copy_rows(source: Store, target: sa.Connection) -> None:
    with source.database.snapshot() as snapshot:
        for table in metadata.sorted_tables:
            if table not in (loose_files, workers) and (columns := _columns(target, table)):
                query = sa.select(*columns).order_by(*table.primary_key)
                for rows in snapshot.execute(query.execution_options(yield_per=ROWS_AT_ONCE)).partitions():
                    target.execute(table.insert(), [row._asdict() for row in rows])


def _keys(connection: sa.Connection) -> Iterator[tuple[str, bool]]:
    """Each file that the rows refer to, and whether it is needed. The others can be made again."""
    for model_id in connection.scalars(sa.select(models.c.id)):
        yield model_key(model_id), True
    for dataset_id in connection.scalars(sa.select(datasets.c.id)):
        yield dataset_key(dataset_id), dataset_id not in BUILT_INS
        yield statistics_key(dataset_id), False
    columns = [column for column in _columns(connection, jobs) if not isinstance(column.type, sa.JSON)]
    for job in connection.execute(sa.select(*columns)).mappings():
        if job.get("has_result_file"):
            yield job_file(job["id"], "result"), True
        if job["status"] in UNFINISHED:
            yield job_file(job["id"], "arrays"), job.get("has_arrays", False)
            yield job_file(job["id"], "checkpoint"), False


def _copy_files(source: Store, target: Store, keys: dict[str, bool], copied: set[str]) -> set[str]:
    """Adds to `copied`, and returns the needed files that could not be read."""
    failed = set()
    # Jobs' files come first, since they are the ones that do not last.
    for key in sorted(keys.keys() - copied, key=lambda key: not key.startswith("jobs/")):
        try:
            target.files.write(key, source.files.read(key))
            copied.add(key)
        except DamagedFileError:
            if keys[key]:
                failed.add(key)
    return failed
