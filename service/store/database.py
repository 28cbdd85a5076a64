"""Connecting, migrating and paging. All that differs between SQLite and PostgreSQL is here."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import alembic.command
import alembic.config
import orjson
import sqlalchemy as sa
import structlog
from alembic.migration import MigrationContext
from alembic.util import CommandError
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.dialects import postgresql, sqlite

from service.errors import DatabaseUnavailableError, ServiceError
from service.serialising import to_json
from service.settings import Settings

log = structlog.get_logger()

MIGRATION_LOCK = 0x52424D  # "RBM"
UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5
READ_ONLY_TRANSACTION = "25006"
RESERVE_BYTES = 2**20
"""Deleting a row writes to SQLite's log, so this much of the disk is held back for the day that it fills."""
POSTGRES_ARGUMENTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000}


@sa.event.listens_for(sa.Engine, "do_connect")
def _prepare_nothing(dialect: sa.Dialect, _record: object, _args: object, options: dict[str, Any]) -> None:
    """PgBouncer's transaction mode loses prepared statements. DBOS migrates with an engine of its own."""
    if dialect.driver == "psycopg":
        options["prepare_threshold"] = None


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        self._reserve = Path(f"{self.url.database}-reserve") if self._is_sqlite else None
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": 20} if self._is_sqlite else POSTGRES_ARGUMENTS,
            pool_pre_ping=not self._is_sqlite,
            pool_timeout=10,
            hide_parameters=True,
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=orjson.loads,
        )
        if self._is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            sa.event.listen(self.engine, "handle_error", _reconnect_if_read_only)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.explained(), self.engine.begin() as connection:
            yield connection

    def read(self, query: sa.Executable) -> sa.Result[*tuple[Any, ...]]:
        """Run one query, in a transaction of its own."""
        with self.transaction() as connection:
            return connection.execute(query).freeze()()

    def write(self, statement: sa.Executable) -> int:
        """Run one statement, in a transaction of its own. Gives the number of rows that it changed."""
        with self.transaction() as connection:
            return connection.execute(statement).rowcount

    def page(self, query: sa.Select[Any], page: "PageQuery") -> tuple[Sequence[sa.Row[Any]], str | None]:
        """One page of a query that selects `position`, and the cursor that follows it."""
        position = query.selected_columns.position
        if page.cursor is not None:
            query = query.where(position < int(page.cursor))
        rows = self.read(query.order_by(position.desc()).limit(page.limit + 1)).all()
        shown = rows[: page.limit]
        return shown, str(shown[-1].position) if len(rows) > page.limit else None

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A transaction whose reads all see the same moment."""
        with self.transaction() as connection:
            begin = "BEGIN" if self._is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the faults that can pass into DatabaseUnavailableError."""
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            passing = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
            if not (isinstance(error, passing) or error.connection_invalidated):
                raise
            cause = str(getattr(error, "orig", error))
            log.error("database failed", cause=cause)
            if "disk is full" in cause or "No space left" in cause:
                state = "database's disk is full. Free some space"
            elif "read-only" in cause or "readonly" in cause:
                state = "database is read-only. Make it writable"
            else:
                state = "database is out of reach. See the service's log"
            raise DatabaseUnavailableError(f"The {state}, then try again.") from error

    def keep_reserve(self) -> None:
        if self._reserve and not (self._reserve.exists() or is_full(self._reserve.parent)):
            with suppress(OSError):
                self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros might be compressed away

    def make_room(self) -> None:
        if self._reserve and is_full(self._reserve.parent):
            self._reserve.unlink(missing_ok=True)

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    def clock(self) -> sa.ColumnElement[float]:
        """Seconds since 1970 by the database's clock, the only one that all machines share."""
        if self._is_sqlite:
            return (sa.func.julianday("now", type_=sa.Double) - UNIX_EPOCH_AS_JULIAN_DAY) * 86400
        return sa.cast(sa.extract("epoch", sa.func.now()), sa.Double)

    @contextmanager
    def migration_lock(self) -> Iterator[None]:
        """Makes processes that start together take turns at PostgreSQL."""
        # A statement that waited for the lock would block the holder's CREATE INDEX CONCURRENTLY.
        attempt = f"SELECT pg_try_advisory_xact_lock({MIGRATION_LOCK})"
        while True:
            with self.transaction() as connection:
                if self._is_sqlite or connection.exec_driver_sql(attempt).scalar():
                    yield
                    return
            time.sleep(0.05)

    def migrate(self, revision: str = "head") -> None:
        config = alembic.config.Config()
        config.set_main_option("script_location", "service.store:migrations")
        with self.migration_lock(), self.transaction() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            try:
                alembic.command.upgrade(config, revision)
            except CommandError as error:
                raise ServiceError(f"The database is a later release's; install that. {error}") from error

    def revision(self) -> str | None:
        """None until the first migration."""
        with self.transaction() as connection:
            return MigrationContext.configure(connection).get_current_revision()


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < 2 * RESERVE_BYTES


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        try:
            settings.data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ServiceError(
                f"Cannot make {settings.data_dir}: {error.strerror}. Set RBM_DATA_DIR to a writable folder."
            ) from error
        return sa.URL.create("sqlite", database=str(settings.sqlite_file))
    url = sa.make_url(settings.database_url.get_secret_value())
    return url.set(drivername="postgresql+psycopg") if url.drivername.startswith("postgres") else url


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # A writer takes the lock at once, so it waits its turn and cannot deadlock; readers never wait.
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA fullfsync=ON")  # on macOS
    connection.execute("PRAGMA foreign_keys=ON")


def _reconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """After a failover, open connections lead to a standby. DBOS too retries once they count as lost."""
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY_TRANSACTION:
        context.is_disconnect = True


Item = TypeVar("Item")


class PageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="`next` from the page before")
    limit: int = Field(50, ge=1, le=500, description="Most items in the page")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page, or null on the last")
