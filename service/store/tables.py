"""The schema. A change here needs a migration in `migrations/versions`."""

import sqlalchemy as sa

metadata = sa.MetaData()


def _listed_columns() -> list[sa.schema.SchemaItem]:
    """`position` orders the lists and is their cursor. Times are seconds since 1970."""
    return [
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
    ]


datasets = sa.Table(
    "datasets",
    metadata,
    *_listed_columns(),
    sa.Column("name", sa.String, unique=True),
    sa.Column("summary", sa.JSON, nullable=False),
)

models = sa.Table(
    "models",
    metadata,
    *_listed_columns(),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("log_z", sa.JSON),
    sa.Column("description", sa.String),
)

model_tags = sa.Table(
    "model_tags",
    metadata,
    sa.Column("model_id", sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("tag", sa.String, primary_key=True),
)

aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("model_id", sa.ForeignKey("models.id"), nullable=False, index=True),
)

# A name's history outlasts the models in it.
alias_moves = sa.Table(
    "alias_moves",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.ForeignKey("aliases.name", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("model_id", sa.String, nullable=False),
    sa.Column("cause", sa.String, nullable=False),
    sa.Column("moved_at", sa.Double, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    *_listed_columns(),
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
    sa.Column("tries", sa.Integer, nullable=False),  # since the last checkpoint
    sa.Column("lane", sa.String, nullable=False, server_default="long"),
    sa.Column("has_arrays", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("has_result_file", sa.Boolean, nullable=False, server_default=sa.false()),
)

# Prometheus takes a counter that falls for one that restarted, so deleted jobs still count.
deleted_jobs = sa.Table(
    "deleted_jobs",
    metadata,
    sa.Column("kind", sa.String, primary_key=True),
    sa.Column("status", sa.String, primary_key=True),
    sa.Column("total", sa.Integer, nullable=False),
)

# What an unfinished job reads. The foreign keys stop it from being deleted meanwhile.
job_inputs = sa.Table(
    "job_inputs",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False, index=True),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id")),
    sa.Column("model_id", sa.ForeignKey("models.id")),
)

job_epochs = sa.Table(
    "job_epochs",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("record", sa.JSON, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
)


# Files that may exist and that no row needs.
loose_files = sa.Table(
    "loose_files",
    metadata,
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("since", sa.Double, nullable=False),
)
