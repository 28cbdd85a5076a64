"""Alias histories, models' descriptions, tags and data, results in files, and loose files."""

import time

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

FIRST_SHIPPED_MODEL = "model_e02f5196410df6ae"


def upgrade() -> None:
    op.add_column("models", sa.Column("description", sa.String))
    op.add_column("jobs", sa.Column("lane", sa.String, nullable=False, server_default="long"))
    op.add_column("jobs", sa.Column("has_arrays", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("jobs", sa.Column("has_result_file", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "model_tags",
        sa.Column("model_id", sa.String, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("tag", sa.String, primary_key=True),
    )
    op.create_table(
        "alias_moves",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column(
            "name", sa.String, sa.ForeignKey("aliases.name", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("model_id", sa.String, nullable=False),
        sa.Column("cause", sa.String, nullable=False),
        sa.Column("moved_at", sa.Double, nullable=False),
    )
    op.create_table(
        "deleted_jobs",
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("status", sa.String, primary_key=True),
        sa.Column("total", sa.Integer, nullable=False),
    )
    op.create_table(
        "loose_files",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("since", sa.Double, nullable=False),
    )
    op.execute(
        "UPDATE jobs SET has_arrays = TRUE WHERE status IN ('queued', 'running') AND (kind IN ('score', "
        "'inpaint') OR kind = 'log_z' AND id NOT IN (SELECT job_id FROM job_inputs))"
    )
    _start_histories()
    _rename_in_unfinished_jobs()
    _identify_training_data()


def _start_histories() -> None:
    """`shipped` is now the service's own name. `default` was never moved if it names the shipped model."""
    op.execute("UPDATE aliases SET name = 'shipped.before-upgrade' WHERE name = 'shipped'")
    start = sa.text(
        "INSERT INTO alias_moves (name, model_id, moved_at, cause) SELECT name, model_id, :now, "
        "CASE WHEN name = 'default' AND model_id = :shipped THEN 'release' ELSE 'request' END FROM aliases"
    )
    op.execute(start.bindparams(now=time.time(), shipped=FIRST_SHIPPED_MODEL))


def _rename_in_unfinished_jobs() -> None:
    """A job would fail at its very end if its model could no longer take its name."""
    connection = op.get_bind()
    jobs = sa.table("jobs", sa.column("id"), sa.column("request", sa.JSON), sa.column("finished_at"))
    for job_id, request, _ in connection.execute(jobs.select().where(jobs.c.finished_at.is_(None))).all():
        name = request.get("name")
        if name == "shipped" or (name == "default" and not request["classifier"]):
            renamed = request | {"name": f"{name}.before-upgrade"}
            connection.execute(jobs.update().where(jobs.c.id == job_id).values(request=renamed))


def _identify_training_data() -> None:
    """Names move only to new uploads, so one that is older than a job is the one that the job meant."""
    connection = op.get_bind()
    models = sa.table("models", sa.column("id"), sa.column("summary", sa.JSON))
    queued_at: dict[str, float] = dict(connection.execute(sa.text("SELECT id, created_at FROM jobs")).all())
    datasets = connection.execute(sa.text("SELECT id, name, created_at FROM datasets")).all()
    by_reference = {reference: row for row in datasets for reference in (row.id, row.name)}
    for model_id, summary in connection.execute(models.select()).all():
        if (then := queued_at.get(model_id.replace("model", "job"))) is None:
            continue
        asked = summary["request"]["dataset"]
        found = [by_reference.get(name) for name in ([asked] if isinstance(asked, str) else asked)]
        ids = [row.id for row in found if row and row.created_at <= then]
        if len(ids) == len(found):
            summary["datasets"] = ids
            connection.execute(models.update().where(models.c.id == model_id).values(summary=summary))
