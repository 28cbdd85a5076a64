"""Models' names, and the history of each."""

import time
from datetime import datetime
from typing import Literal, TypeAlias

import sqlalchemy as sa
from pydantic import BaseModel, Field

from rbm_engine.errors import UnsupportedError
from service.errors import ConflictError, NotFoundError
from service.store.database import Database
from service.store.tables import alias_moves, aliases, models

DEFAULT_NAME = "default"
SHIPPED_NAME = "shipped"

Cause: TypeAlias = Literal["release", "request", "training", "import", "rollback"]


class Move(BaseModel):
    model: str = Field(description="The id that the name moved to; the model may have been deleted since")
    cause: Cause = Field(description="`release` if the service moved it to its shipped model")
    moved_at: datetime


class Alias(BaseModel):
    name: str
    model: str
    history: list[Move] = Field(description="Every move, newest first")


class AliasStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> Alias:
        with self._database.transaction() as connection:
            return _alias(connection, name)

    def set(self, name: str, model_id: str) -> Alias:
        try:
            with self._database.transaction() as connection:
                self.move(connection, name, model_id, "request")
                return _alias(connection, name)
        except sa.exc.IntegrityError as error:
            raise _deleted(model_id) from error

    def previous(self, name: str) -> str:
        """The model that `roll_back` would move the name to."""
        with self._database.transaction() as connection:
            return _previous(connection, name)

    def roll_back(self, name: str) -> Alias:
        with self._database.transaction() as connection:
            _lock(connection, name)
            self.move(connection, name, _previous(connection, name), "rollback")
            return _alias(connection, name)

    def delete(self, name: str) -> None:
        check_removable(name)
        if not self._database.write(aliases.delete().filter_by(name=name)):
            raise _missing(name)

    def move(self, connection: sa.Connection, name: str, model_id: str, cause: Cause) -> None:
        if cause != "release":
            summary = connection.scalar(sa.select(models.c.summary).filter_by(id=model_id))
            if summary is None:
                raise _deleted(model_id)
            check_name(name, can_predict=bool(summary["classes"] or summary.get("label_kind")))
        insertion = self._database.insert(aliases).values(name=name, model_id=model_id)
        connection.execute(
            insertion.on_conflict_do_update(index_elements=["name"], set_={"model_id": model_id})
        )
        last = connection.execute(_moves(name).limit(1)).first()
        if last is None or (last.model_id, last.cause) != (model_id, cause):
            row = {"name": name, "model_id": model_id, "cause": cause, "moved_at": time.time()}
            connection.execute(alias_moves.insert().values(row))

    def follow_release(self, connection: sa.Connection, model_id: str) -> None:
        """Point `shipped` at this model, and `default` too unless the user has ever moved it."""
        self.move(connection, SHIPPED_NAME, model_id, "release")
        _lock(connection, DEFAULT_NAME)
        if all(move.cause == "release" for move in connection.execute(_moves(DEFAULT_NAME))):
            self.move(connection, DEFAULT_NAME, model_id, "release")


def check_name(name: str | None, can_predict: bool) -> None:
    """Refuse a name that a user cannot give to such a model."""
    if name == SHIPPED_NAME:
        raise ConflictError("`shipped` always names the model that came with this release. Use another name.")
    if name == DEFAULT_NAME and not can_predict:
        raise UnsupportedError("`default` must predict, and this model has no classifier. Use another name.")


def check_removable(name: str) -> None:
    if name in (DEFAULT_NAME, SHIPPED_NAME):
        raise ConflictError(f"`{name}` must always name a model. PUT /v1/aliases/default moves `default`.")


def _moves(name: str) -> sa.Select[tuple[object, ...]]:
    return alias_moves.select().filter_by(name=name).order_by(alias_moves.c.position.desc())


def _lock(connection: sa.Connection, name: str) -> None:
    """SQLite has no SELECT FOR UPDATE."""
    connection.execute(aliases.update().filter_by(name=name).values(model_id=aliases.c.model_id))


def _alias(connection: sa.Connection, name: str) -> Alias:
    rows = connection.execute(_moves(name))
    history = [Move(model=row.model_id, cause=row.cause, moved_at=row.moved_at) for row in rows]
    if not history:
        raise _missing(name)
    return Alias(name=name, model=history[0].model, history=history)


def _previous(connection: sa.Connection, name: str) -> str:
    """The name's last model before this one, but for those that were rolled back or deleted."""
    trail: list[str] = []
    for move in reversed(_alias(connection, name).history):
        if move.cause == "rollback":
            trail.pop()
            while trail[-1] != move.model:
                trail.pop()
        else:
            trail.append(move.model)
    for model_id in reversed(trail):
        if model_id != trail[-1] and connection.scalar(sa.select(models.c.id).filter_by(id=model_id)):
            return model_id
    raise ConflictError(f"`{name}` has no earlier model to go back to.")


def _missing(name: str) -> NotFoundError:
    return NotFoundError(f"There is no alias {name!r}; GET /v1/models shows each model's names.")


def _deleted(model_id: str) -> ConflictError:
    return ConflictError(f"{model_id} has been deleted. Point the name at another model.")
