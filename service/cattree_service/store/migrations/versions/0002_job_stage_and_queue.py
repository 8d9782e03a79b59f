"""The tables of release 0.2.0: jobs' stages, batches, counts for drift, and models' histories.

A column that is added to a table may be null, as a replica of release 0.1.0 that is still running
does not write it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Locks are taken in the order that running replicas take them, so that none deadlocks.
    op.execute("UPDATE installation SET revision = revision")
    op.add_column("jobs", sa.Column("stage", sa.String))
    op.add_column("jobs", sa.Column("on_side_queue", sa.Boolean))
    op.add_column("jobs", sa.Column("request_id", sa.String))
    op.add_column("versions", sa.Column("metadata", sa.JSON))
    op.add_column("versions", sa.Column("source", sa.JSON))
    op.add_column("aliases", sa.Column("threshold", sa.Float))
    op.create_table(
        "batches",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("model", sa.String, nullable=False, index=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("dataset", sa.String, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("request_sha256", sa.String, nullable=False),
        sa.Column("idempotency_key", sa.String, unique=True),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("progress", sa.Float, nullable=False),
        sa.Column("result", sa.JSON),
        sa.Column("error", sa.JSON),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("started_at", sa.DateTime),
        sa.Column("finished_at", sa.DateTime),
    )
    op.create_table(
        "batch_parts",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("batch", sa.String, sa.ForeignKey("batches.id"), nullable=False, index=True),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("stop", sa.BigInteger, nullable=False),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("owner", sa.String),
        sa.Column("file_key", sa.String),
        sa.Column("file_sha256", sa.String),
        sa.Column("file_size", sa.BigInteger),
        sa.Column("result", sa.JSON),
    )
    op.create_table(
        "drift_counts",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True),
        sa.Column("hour", sa.BigInteger, primary_key=True, index=True),
        sa.Column("writer", sa.String, primary_key=True),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("counts", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"], ["versions.model", "versions.number"], ondelete="CASCADE"
        ),
    )
    _add_history()


def _add_history() -> None:
    op.create_table(
        "events",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("model", sa.String, nullable=False, index=True),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("version", sa.BigInteger),
        sa.Column("alias", sa.String),
        sa.Column("previous_version", sa.BigInteger),
        sa.Column("threshold", sa.Float),
        sa.Column("previous_threshold", sa.Float),
        sa.Column("job", sa.String),
        sa.Column("request_id", sa.String),
    )
    # When each version was added is known. When an alias moved is not.
    op.execute(
        "INSERT INTO events (model, type, created_at, version, job) "
        "SELECT model, CASE WHEN job IS NULL THEN 'version_imported' ELSE 'version_created' END, "
        "created_at, number, job FROM versions ORDER BY model, number"
    )
    versions = sa.table("versions", sa.column("job"), sa.column("source", sa.JSON))
    from_datasets = sa.text(
        "SELECT jobs.id, jobs.dataset, datasets.n_rows FROM jobs "
        "LEFT JOIN datasets ON datasets.id = jobs.dataset "
        "WHERE jobs.status = 'succeeded' AND jobs.dataset IS NOT NULL"
    )
    for job, dataset, rows in op.get_bind().execute(from_datasets).all():
        source = {"job": job, "dataset": dataset, "rows": rows, "release": "0.1.0"}
        op.execute(versions.update().where(versions.c.job == job).values(source=source))
