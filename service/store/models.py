"""Stored models."""

import hashlib
import io
import re
import time
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache
from typing import Annotated, Any
from zipfile import ZipFile

import sqlalchemy as sa
from pydantic import BaseModel, Field, StringConstraints

from rbm_engine import model_file
from rbm_engine.errors import ModelFileError
from rbm_engine.model import Model
from rbm_engine.shipped import SHIPPED_MODEL
from service.errors import ConflictError, DamagedFileError, not_found
from service.memory import reserve
from service.schema import (
    ID_PATTERN,
    Columns,
    ImageShape,
    Labelled,
    Schema,
    is_reference,
    new_id,
    table_columns,
)
from service.store.aliases import AliasStore, Cause, check_name, check_removable
from service.store.built_in import BUILT_INS
from service.store.database import Database, Page, PageQuery
from service.store.files import FileStore
from service.store.tables import aliases, model_tags, models

Description = Annotated[str, StringConstraints(max_length=2000, pattern=r"^[^\x00]*$")]
Tag = Annotated[str, StringConstraints(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]*$")]


class Notes(Schema):
    """What users write about a model. Unlike the rest, it can change."""

    description: Description | None = Field(None, description="What the model is for")
    tags: list[Tag] = Field([], max_length=32, description="Words to find it by")


class ModelQuery(PageQuery):
    tag: list[Tag] = Field([], max_length=32, description="Only models with this tag; may be repeated")
    description: Description | None = Field(None, description="Only those whose description has this text")


class ModelSummary(Labelled):
    width: int = Field(description="Numbers in one input")
    image_shape: ImageShape | None
    columns: Columns = None
    label: str | None = Field(None, description="The name of a table's label column, if known")
    hidden_units: list[int]
    datasets: list[str] | None = Field(None, description="The ids of the data that it learnt from, if known")
    parent: str | None = Field(None, description="The id of the model that it started from, if known")
    request: dict[str, Any] = Field(description="The training request, with every default filled in")
    metrics: dict[str, Any] = Field(description="The errors on each split, any `gaps` and warnings")

    @classmethod
    def of(cls, model: Model) -> "ModelSummary":
        asked, parent = model.request.get("dataset"), model.request.get("start_from")
        datasets = asked if isinstance(asked, list) else [asked]
        return cls(
            width=model.width,
            image_shape=model.image_shape,
            columns=table_columns(model.description),
            hidden_units=[rbm.hidden_units for rbm in model.rbms],
            classes=model.classes,
            label=getattr(model.description, "label", None),
            label_kind="number" if model.regressor else "class" if model.classifier else None,
            datasets=datasets if all(map(_is_id, datasets)) else None,
            parent=parent if _is_id(parent) else None,
            request=model.request,
            metrics=model.metrics,
        )


class _Identity(BaseModel):
    id: str
    names: list[str]
    description: str | None
    tags: list[str]
    created_at: datetime


class StoredModel(ModelSummary, _Identity):
    pass


def model_key(model_id: str) -> str:
    return f"models/{model_id}.npz"


@cache
def shipped_id() -> str:
    """Processes that start together arrive at the same id, and a new release's model at another."""
    return f"model_{hashlib.sha256(SHIPPED_MODEL.read_bytes()).hexdigest()[:16]}"


class ModelStore:
    def __init__(self, database: Database, files: FileStore, names: AliasStore) -> None:
        self._database = database
        self._files = files
        self._aliases = names

    def resolve_all(self, references: Collection[str]) -> dict[str, str]:
        """The id behind each id or name that exists."""
        by_name = sa.select(aliases.c.name, aliases.c.model_id).where(aliases.c.name.in_(references))
        by_id = sa.select(models.c.id, models.c.id).where(models.c.id.in_(references))
        return dict(self._database.read(sa.union_all(by_name, by_id)).all())

    def resolve(self, reference: str) -> str:
        if is_reference(reference) and (found := self.resolve_all([reference])):
            return found[reference]
        raise not_found("models", reference)

    def describe(self, reference: str) -> StoredModel:
        query = models.select().filter_by(id=self.resolve(reference))
        if found := self._stored(self._database.read(query).all()):
            return found[0]
        raise not_found("models", reference)

    def page(self, query: ModelQuery) -> Page[StoredModel]:
        selection = models.select()
        for tag in set(query.tag):
            selection = selection.where(models.c.id.in_(sa.select(model_tags.c.model_id).filter_by(tag=tag)))
        if query.description:
            selection = selection.where(models.c.description.icontains(query.description, autoescape=True))
        rows, cursor = self._database.page(selection, query)
        return Page[StoredModel](items=self._stored(rows), next=cursor)

    def read_file(self, model_id: str) -> bytes:
        if model_id == shipped_id():
            return self._files.read_or_make(model_key(model_id), SHIPPED_MODEL.read_bytes)
        return self._files.read(model_key(model_id))

    def load(self, model_id: str) -> Model:
        try:
            return _unpack(self.read_file(model_id))
        except ModelFileError as error:
            raise DamagedFileError(f"The stored file of {model_id} cannot be used. {error}") from error

    def add(self, data: bytes, name: str | None, notes: Notes) -> str:
        """Check and store a model file, and return its id."""
        summary, model_id = ModelSummary.of(_unpack(data)), new_id("model")
        check_name(name, can_predict=bool(summary.label_kind))
        with self._files.adding({model_key(model_id): data}) as connection:
            self.record(connection, model_id, summary, notes, name, "import")
        return model_id

    def record(
        self,
        connection: sa.Connection,
        model_id: str,
        summary: ModelSummary,
        notes: Notes,
        name: str | None = None,
        cause: Cause = "training",
    ) -> None:
        """List a model whose file is already stored, unless it is listed."""
        row = {"id": model_id, "created_at": time.time(), "summary": summary.model_dump()}
        insertion = self._database.insert(models).values(row).on_conflict_do_nothing()
        if connection.scalar(insertion.returning(models.c.id)):
            _annotate(connection, model_id, notes)
        if name:
            self._aliases.move(connection, name, model_id, cause)

    def install_shipped_model(self) -> None:
        """Store or repair this release's model. An earlier release's stays under its id."""
        model_id, data = shipped_id(), self.read_file(shipped_id())
        summary = None if self.resolve_all([model_id]) else ModelSummary.of(model_file.loads(data))
        with self._database.transaction() as connection:
            if summary:
                self.record(connection, model_id, summary, Notes(description="Came with the service"))
            self._aliases.follow_release(connection, model_id)

    def annotate(self, reference: str, notes: Notes) -> StoredModel:
        model_id = self.resolve(reference)
        with self._database.transaction() as connection:
            _annotate(connection, model_id, notes)
        return self.describe(model_id)

    def delete(self, reference: str, with_all_names: bool = False) -> None:
        """Delete a model, and the name that it was asked for by. Any other use of it prevents this."""
        model = self.describe(reference)
        names = model.names if with_all_names else [reference]
        for name in names:
            check_removable(name)
        if others := [name for name in model.names if name not in names]:
            raise ConflictError(
                f"The model is still named {', '.join(others)}. Move or delete that alias first."
            )
        try:
            with self._files.removing([model_key(model.id)]) as connection:
                connection.execute(
                    aliases.delete().where(aliases.c.name.in_(names)).filter_by(model_id=model.id)
                )
                connection.execute(models.delete().filter_by(id=model.id))
        except sa.exc.IntegrityError as error:
            raise ConflictError("A job is using the model. Wait for it, or cancel it.") from error

    def known_log_z(self, model_id: str) -> dict[str, Any] | None:
        return self._database.read(sa.select(models.c.log_z).filter_by(id=model_id)).scalar()

    def keep_log_z(self, model_id: str, log_z: dict[str, Any]) -> None:
        self._database.write(models.update().filter_by(id=model_id).values(log_z=log_z))

    def _stored(self, rows: Sequence[sa.Row[Any]]) -> list[StoredModel]:
        found = {row.id: row._asdict() | row.summary | {"names": [], "tags": []} for row in rows}
        for field, column in (("names", aliases.c.name), ("tags", model_tags.c.tag)):
            owner = column.table.c.model_id
            for value, model_id in sorted(
                self._database.read(sa.select(column, owner).where(owner.in_(found)))
            ):
                found[model_id][field].append(value)
        return [StoredModel(**fields) for fields in found.values()]


def _unpack(data: bytes) -> Model:
    """A small file may hold a large model. Arrays are copied as they are checked, and JSON swells more."""
    with ZipFile(io.BytesIO(data)) as archive:
        reserve(
            sum(each.file_size * (8 if each.filename == "meta.npy" else 3) for each in archive.infolist())
        )
    return model_file.loads(data)


def _is_id(reference: object) -> bool:
    """The first release recorded names, and an imported file may record anything."""
    return isinstance(reference, str) and bool(reference in BUILT_INS or re.fullmatch(ID_PATTERN, reference))


def _annotate(connection: sa.Connection, model_id: str, notes: Notes) -> None:
    """Change what `notes` sets. The update comes first in any case, to lock the row."""
    description = notes.description if "description" in notes.model_fields_set else models.c.description
    exists = connection.execute(
        models.update().filter_by(id=model_id).values(description=description)
    ).rowcount
    if exists and "tags" in notes.model_fields_set:
        connection.execute(model_tags.delete().filter_by(model_id=model_id))
        for tag in set(notes.tags):
            connection.execute(model_tags.insert().values(model_id=model_id, tag=tag))
