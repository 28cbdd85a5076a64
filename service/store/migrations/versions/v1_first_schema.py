"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    _create_listed_table(
        "datasets", sa.Column("name", sa.String, unique=True), sa.Column("summary", sa.JSON, nullable=False)
    )
    _create_listed_table("models", sa.Column("summary", sa.JSON, nullable=False), sa.Column("log_z", sa.JSON))
    op.create_table(
        "aliases",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("model_id", sa.String, sa.ForeignKey("models.id"), nullable=False, index=True),
    )
    _create_listed_table(
        "jobs",
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("progress", sa.JSON, nullable=False),
        sa.Column("result", sa.JSON),
        sa.Column("error", sa.String),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("idempotency_key", sa.String, unique=True),
        sa.Column("fingerprint", sa.String),
        sa.Column("worker_id", sa.String),
        sa.Column("tries", sa.Integer, nullable=False),
    )
    op.create_table(
        "job_inputs",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id"), nullable=False, index=True),
        sa.Column("dataset_id", sa.String, sa.ForeignKey("datasets.id")),
        sa.Column("model_id", sa.String, sa.ForeignKey("models.id")),
    )
    op.create_table(
        "job_epochs",
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("record", sa.JSON, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
    )


def _create_listed_table(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
        *columns,
    )
