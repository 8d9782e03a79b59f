"""Alembic migrations. A revision's id is the number that starts its file's name."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from cattree_service.problems import SetupError
from cattree_service.store.database import Database, sqlstate_of

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name.split("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
_ADVISORY_LOCK = int.from_bytes(b"cattree")
_QUEUE_ADVISORY_LOCK = _ADVISORY_LOCK + 1
_LOCK_RETRY_INTERVAL = 0.1
_POSTGRES_MISSING_RIGHT = "42501"
_MAY_HAVE_QUEUE_SCHEMA = sa.text(
    "SELECT to_regnamespace('dbos') IS NOT NULL "
    "OR has_database_privilege(current_database(), 'CREATE')"
)


def migrate(database: Database) -> None:
    """Bring the schema up to date. Any number of processes may do so at once."""
    with _missing_right_as_sentence():
        _migrate(database)


@contextmanager
def queue_migration(database: Database) -> Iterator[None]:
    """Let one process at a time create or upgrade DBOS's tables.

    DBOS takes a session's lock for that, which locks nothing behind a transaction pooler.
    """
    while True:
        # The holder's CREATE INDEX CONCURRENTLY waits for other transactions, so none may wait.
        with _missing_right_as_sentence(), database.transaction() as connection:
            if database.is_sqlite or _takes_queue_lock(connection):
                yield
                return
        time.sleep(_LOCK_RETRY_INTERVAL)


def _takes_queue_lock(connection: sa.Connection) -> bool:
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    attempt = sa.text(f"SELECT pg_try_advisory_xact_lock({_QUEUE_ADVISORY_LOCK})")
    return bool(connection.scalar(attempt))


@contextmanager
def _missing_right_as_sentence() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        if sqlstate_of(error.orig) != _POSTGRES_MISSING_RIGHT:
            raise
        refusal = str(error.orig).partition("\n")[0]
        raise SetupError(
            f"PostgreSQL said '{refusal}': cattree's user must be able to create tables in its "
            "default schema and in the schema dbos, and must own those that exist."
        ) from None


def _migrate(database: Database) -> None:
    with database.transaction() as connection:
        if not database.is_sqlite and not connection.scalar(_MAY_HAVE_QUEUE_SCHEMA):
            raise SetupError(
                "cattree's PostgreSQL user may not create the schema dbos for the job queue, so "
                "GRANT CREATE ON DATABASE to that user, or CREATE SCHEMA dbos AUTHORIZATION it."
            )
        revision = _revision_of(connection)
    if revision == REVISIONS[-1]:
        return
    if revision is not None and revision not in REVISIONS:
        raise SetupError(
            f"The database has format {revision}, and this release reads up to "
            f"{REVISIONS[-1]}. Upgrade cattree."
        )

    # Alembic is slow to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    with database.transaction() as connection:
        if database.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", f"{__name__}:.")
        command.upgrade(config, "head")


def _revision_of(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision
