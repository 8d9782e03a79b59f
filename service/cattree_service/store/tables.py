"""The registry's tables as they are today. A change here needs a migration."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Timestamp(sa.TypeDecorator[datetime]):
    """UTC on both databases, though SQLite stores no zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()

# One row. `revision` counts changes to versions and aliases, so a replica polls one number.
installation = sa.Table(
    "installation",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
)

# A row outlives the model's deletion, so that no version number is used twice.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("last_version", sa.BigInteger, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.String, sa.ForeignKey("models.name"), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("job", sa.String, unique=True),
    sa.Column("file_key", sa.String, nullable=False),
    sa.Column("file_sha256", sa.String, nullable=False),
    sa.Column("file_size", sa.BigInteger, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("created_at", Timestamp, nullable=False),
    sa.Column("metadata", sa.JSON),
    sa.Column("source", sa.JSON),
)

# Release 0.1.0 moves an alias by replacing its row, so it leaves no threshold of another version.
aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("model", sa.String, primary_key=True),
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("threshold", sa.Float),
    sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.number"]),
)

# A model's history, which outlives its versions and its jobs.
events = sa.Table(
    "events",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("model", sa.String, nullable=False, index=True),
    sa.Column("type", sa.String, nullable=False),
    sa.Column("created_at", Timestamp, nullable=False),
    sa.Column("version", sa.BigInteger),
    sa.Column("alias", sa.String),
    sa.Column("previous_version", sa.BigInteger),
    sa.Column("threshold", sa.Float),
    sa.Column("previous_threshold", sa.Float),
    sa.Column("job", sa.String),
    sa.Column("request_id", sa.String),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.String, nullable=False, unique=True),
    sa.Column("file_key", sa.String, nullable=False),
    sa.Column("file_sha256", sa.String, nullable=False),
    sa.Column("file_size", sa.BigInteger, nullable=False),
    sa.Column("n_rows", sa.BigInteger, nullable=False),
    sa.Column("column_types", sa.JSON, nullable=False),
    sa.Column("created_at", Timestamp, nullable=False),
)

# The file is the training request, in the form that `format` numbers.
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.String, nullable=False, unique=True),
    sa.Column("model", sa.String, nullable=False, index=True),
    sa.Column("status", sa.String, nullable=False, index=True),
    sa.Column("progress", sa.Float, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("file_key", sa.String, nullable=False),
    sa.Column("file_sha256", sa.String, nullable=False),
    sa.Column("file_size", sa.BigInteger, nullable=False),
    sa.Column("dataset", sa.String),
    sa.Column("validation_dataset", sa.String),
    sa.Column("idempotency_key", sa.String, unique=True),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("owner", sa.String),
    sa.Column("result", sa.JSON),
    sa.Column("error", sa.JSON),
    sa.Column("created_at", Timestamp, nullable=False),
    sa.Column("started_at", Timestamp),
    sa.Column("finished_at", Timestamp),
    sa.Column("stage", sa.String),
    sa.Column("on_side_queue", sa.Boolean),
    sa.Column("request_id", sa.String),
)

# `options` are the request's. A succeeded batch's `result` has its counts and its columns' types.
batches = sa.Table(
    "batches",
    metadata,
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
    sa.Column("created_at", Timestamp, nullable=False),
    sa.Column("started_at", Timestamp),
    sa.Column("finished_at", Timestamp),
)

# One step of a batch, for the rows from `start` up to `stop`. The file is what it made.
batch_parts = sa.Table(
    "batch_parts",
    metadata,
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

# What one writer has counted of a version's predictions in an hour. The database itself deletes
# these with their version, as a replica of release 0.1.0 would not.
drift_counts = sa.Table(
    "drift_counts",
    metadata,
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

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("beats", sa.BigInteger, nullable=False),
)

LIVE_STATUSES = ("queued", "running")
job_is_live = jobs.c.status.in_(LIVE_STATUSES)
batch_is_live = batches.c.status.in_(LIVE_STATUSES)
