"""A job, as callers see it."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from service.database.paging import PageQuery

Kind: TypeAlias = Literal["training", "log_z", "score", "evaluate", "sample", "inpaint"]
Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class JobProgress(BaseModel):
    stage: str = Field(description="What the job is doing")
    fraction: float = Field(description="Share of the whole job that is done, from 0 to 1")
    eta_seconds: float | None = Field(None, description="Estimated time left")


class Job(BaseModel):
    id: str
    kind: Kind
    status: Status
    progress: JobProgress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    request: dict[str, Any] = Field(description="What was asked, with every default filled in")
    result: dict[str, Any] | None = Field(
        description="For training, `{model, metrics, seconds}`; else what a 200 would have held"
    )
    error: str | None = Field(description="Why the job failed")


class JobQuery(PageQuery):
    status: Status | None = Field(None, description="Only jobs in this state")
    kind: Kind | None = Field(None, description="Only jobs of this kind")
