"""A job's stage, and whether it may run beside a longer one. Batches and their parts.

The job's columns may be null, as a replica of release 0.1.0 that is still running writes neither.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("stage", sa.String))
    op.add_column("jobs", sa.Column("on_side_queue", sa.Boolean))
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
