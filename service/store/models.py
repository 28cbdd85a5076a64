"""Stored models and their names. A file is written before its row and deleted after it."""

import hashlib
import time
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from rbm_engine import model_file
from rbm_engine.errors import ModelFileError
from rbm_engine.model import Model
from rbm_engine.shipped import SHIPPED_MODEL
from service.errors import ConflictError, NotFoundError, UnavailableError, not_found
from service.schema import ImageShape, is_reference, new_id
from service.store.database import Database, Page, PageQuery, fetch_page
from service.store.files import FileStore
from service.store.tables import aliases, models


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


DEFAULT_NAME = "default"


def model_key(model_id: str) -> str:
    return f"models/{model_id}.npz"


class ModelStore:
    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files

    def resolve_all(self, references: Collection[str]) -> dict[str, str]:
        """The id behind each id or name that exists."""
        by_name = sa.select(aliases.c.name, aliases.c.model_id).where(aliases.c.name.in_(references))
        by_id = sa.select(models.c.id, models.c.id).where(models.c.id.in_(references))
        with self._database.transaction() as connection:
            return dict(connection.execute(sa.union_all(by_name, by_id)).all())

    def resolve(self, reference: str) -> str:
        if is_reference(reference) and (found := self.resolve_all([reference])):
            return found[reference]
        raise not_found("models", reference)

    def describe(self, reference: str) -> StoredModel:
        query = models.select().where(models.c.id == self.resolve(reference))
        with self._database.transaction() as connection:
            if found := _with_names(connection, connection.execute(query).all()):
                return found[0]
        raise not_found("models", reference)

    def page(self, query: PageQuery) -> Page[StoredModel]:
        with self._database.transaction() as connection:
            rows, cursor = fetch_page(connection, models.select(), query)
            return Page[StoredModel](items=_with_names(connection, rows), next=cursor)

    def read_file(self, model_id: str) -> bytes:
        return self._files.read(model_key(model_id))

    def load(self, model_id: str) -> Model:
        try:
            return model_file.loads(self.read_file(model_id))
        except ModelFileError as error:
            raise UnavailableError(f"The stored file of {model_id} cannot be used. {error}") from error

    def add(self, data: bytes, name: str | None, model_id: str | None = None) -> str:
        """Check and store a model file, and return its id."""
        model, model_id = model_file.loads(data), model_id or new_id("model")
        self._files.write(model_key(model_id), data)
        with self._database.transaction() as connection:
            self.record(connection, model_id, model, name)
        return model_id

    def record(self, connection: sa.Connection, model_id: str, model: Model, name: str | None) -> None:
        """List a model whose file is already stored."""
        row = {"id": model_id, "created_at": time.time(), "summary": ModelSummary.of(model).model_dump()}
        connection.execute(self._database.insert(models).values(row).on_conflict_do_nothing())
        if name:
            self._point(connection, name, model_id)

    def install_shipped_model(self) -> None:
        """At the first start only. Processes that start together arrive at the same id."""
        if not self.resolve_all([DEFAULT_NAME]):
            data = SHIPPED_MODEL.read_bytes()
            self.add(data, DEFAULT_NAME, f"model_{hashlib.sha256(data).hexdigest()[:16]}")

    def delete(self, reference: str) -> None:
        """Delete a model, and the name that it was asked for by. Any other use of it prevents this."""
        _protect_default(reference)
        model = self.describe(reference)
        if others := [name for name in model.names if name != reference]:
            raise ConflictError(
                f"The model is still named {', '.join(others)}. Move or delete that alias first."
            )
        try:
            with self._database.transaction() as connection:
                connection.execute(aliases.delete().filter_by(name=reference, model_id=model.id))
                connection.execute(models.delete().filter_by(id=model.id))
        except sa.exc.IntegrityError as error:
            raise ConflictError("A job is using the model. Wait for it, or cancel it.") from error
        self._files.delete(model_key(model.id))

    def set_alias(self, name: str, reference: str) -> str:
        model_id = self.resolve(reference)
        try:
            with self._database.transaction() as connection:
                self._point(connection, name, model_id)
        except sa.exc.IntegrityError as error:
            raise not_found("models", reference) from error
        return model_id

    def delete_alias(self, name: str) -> None:
        _protect_default(name)
        with self._database.transaction() as connection:
            if not connection.execute(aliases.delete().filter_by(name=name)).rowcount:
                raise NotFoundError(f"There is no alias {name!r}; GET /v1/models shows each model's names.")

    def known_log_z(self, model_id: str) -> dict[str, Any] | None:
        with self._database.transaction() as connection:
            kept: dict[str, Any] | None = connection.scalar(sa.select(models.c.log_z).filter_by(id=model_id))
        return kept

    def keep_log_z(self, model_id: str, log_z: dict[str, Any]) -> None:
        with self._database.transaction() as connection:
            connection.execute(models.update().filter_by(id=model_id).values(log_z=log_z))

    def _point(self, connection: sa.Connection, name: str, model_id: str) -> None:
        insertion = self._database.insert(aliases).values(name=name, model_id=model_id)
        connection.execute(
            insertion.on_conflict_do_update(index_elements=["name"], set_={"model_id": model_id})
        )


def _with_names(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[StoredModel]:
    names: dict[str, list[str]] = {row.id: [] for row in rows}
    for alias in connection.execute(aliases.select().where(aliases.c.model_id.in_(names)).order_by("name")):
        names[alias.model_id].append(alias.name)
    return [
        StoredModel(id=row.id, names=names[row.id], created_at=row.created_at, **row.summary) for row in rows
    ]


def _protect_default(name: str) -> None:
    if name == DEFAULT_NAME:
        raise ConflictError(
            "`default` must always name a model. PUT /v1/aliases/default moves it to another."
        )
