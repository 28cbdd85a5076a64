"""Lists, newest first, a page at a time."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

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
