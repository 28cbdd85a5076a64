"""Connecting, migrating and paging. All that differs between SQLite and PostgreSQL is here."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import alembic.command
import alembic.config
import orjson
import sqlalchemy as sa
import structlog
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.dialects import postgresql, sqlite

from service.errors import DatabaseUnavailableError
from service.serialising import to_json
from service.settings import Settings

log = structlog.get_logger()

MIGRATION_LOCK = 0x52424D  # "RBM"
UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": 20}
            if self._is_sqlite
            else {"connect_timeout": 3, "tcp_user_timeout": 10_000},
            pool_pre_ping=not self._is_sqlite,
            pool_timeout=10,
            hide_parameters=True,
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=orjson.loads,
        )
        if self._is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error))
            log.error("database failed", cause=cause)
            full = "disk is full" in cause or "No space left" in cause
            state = (
                "disk is full. Free some space" if full else "server is out of reach. See the service's log"
            )
            raise DatabaseUnavailableError(f"The database's {state}, then try again.") from error

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    def clock(self) -> sa.ColumnElement[float]:
        """Seconds since 1970 by the database's clock, the only one that all machines share."""
        if self._is_sqlite:
            return (sa.func.julianday("now", type_=sa.Double) - UNIX_EPOCH_AS_JULIAN_DAY) * 86400
        return sa.cast(sa.extract("epoch", sa.func.now()), sa.Double)

    def migrate(self) -> None:
        """Bring the schema up to date. Processes that start together take turns."""
        config = alembic.config.Config()
        config.set_main_option(
            "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
        )
        with self.transaction() as connection:
            lock = "BEGIN IMMEDIATE" if self._is_sqlite else f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
            connection.exec_driver_sql(lock)
            config.attributes["connection"] = connection
            alembic.command.upgrade(config, "head")


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "rbm.sqlite"))
    url = sa.make_url(settings.database_url.get_secret_value())
    return url.set(drivername="postgresql+psycopg") if url.drivername.startswith("postgres") else url


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # A writer takes the lock at once, so it waits its turn and cannot deadlock; readers never wait.
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA foreign_keys=ON")


Item = TypeVar("Item")


class PageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="`next` from the page before")
    limit: int = Field(50, ge=1, le=500, description="Most items in the page")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page, or null on the last")


def fetch_page(
    connection: sa.Connection, query: sa.Select[Any], page: PageQuery
) -> tuple[Sequence[sa.Row[Any]], str | None]:
    """One page of a query that selects `position`, and the cursor that follows it."""
    position = query.selected_columns.position
    if page.cursor is not None:
        query = query.where(position < int(page.cursor))
    rows = connection.execute(query.order_by(position.desc()).limit(page.limit + 1)).all()
    shown = rows[: page.limit]
    return shown, str(shown[-1].position) if len(rows) > page.limit else None
