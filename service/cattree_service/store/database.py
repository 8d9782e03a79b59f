"""Connections and transactions, on SQLite or PostgreSQL."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import sqlalchemy as sa

# DBOS imports this later, in a thread, and a query built while it is half imported fails.
import sqlalchemy.orm
from pydantic_core import to_json

from cattree_service.problems import Problem, SetupError, disk_full
from cattree_service.settings import Settings
from cattree_service.store.tables import installation

logger = logging.getLogger(__name__)

# When the caller stops waiting, on the monotonic clock. It has then told its client that the
# write failed, so the write must not commit once the database comes back.
deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}
_POSTGRES_DISK_FULL = "53100"


def unavailable() -> Problem:
    return Problem("database_unavailable", "The database does not answer. Try again shortly.")


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url_of(settings)
        self.is_sqlite = self.url.drivername == "sqlite"
        self._timeout = settings.store_timeout
        self.engine = self.create_engine()

    def create_engine(self) -> sa.Engine:
        """A new pool of connections."""
        engine = sa.create_engine(
            self.url,
            connect_args=self._connect_args(),
            pool_pre_ping=not self.is_sqlite,
            pool_timeout=self._timeout,
            hide_parameters=True,
            json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
        )
        configure = _configure_sqlite if self.is_sqlite else _configure_postgres
        sa.event.listen(engine, "connect", configure)
        return engine

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commit on leaving the block. An outage is raised as a `Problem`."""
        try:
            with self.engine.begin() as connection:
                yield connection
                if time.monotonic() > deadline.get():
                    raise unavailable()
        except sa.exc.TimeoutError as error:
            raise unavailable() from error
        except sa.exc.DBAPIError as error:
            if not (isinstance(error, sa.exc.OperationalError) or error.connection_invalidated):
                raise
            logger.warning("The database failed: %s", error.orig)
            raise (disk_full() if _is_disk_full(error.orig) else unavailable()) from error

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """A transaction that waits for every other of its kind, so its checks hold until it ends.

        Such writes are few and brief, and one lock leaves no race or deadlock to reason about.
        """
        with self.transaction() as connection:
            connection.execute(installation.update().values(revision=installation.c.revision))
            yield connection

    def _connect_args(self) -> dict[str, Any]:
        if self.is_sqlite:
            return {"timeout": self._timeout}
        seconds = math.ceil(self._timeout)
        return {
            "connect_timeout": seconds,
            "keepalives_idle": seconds,
            "tcp_user_timeout": 3000 * seconds,
        }


def _url_of(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "cattree.db"))
    with suppress(sa.exc.ArgumentError, KeyError, ValueError):
        url = sa.make_url(settings.database_url)
        url = url.set(drivername=_DRIVERS[url.drivername.split("+")[0]])
        if url.database not in (None, "", ":memory:"):  # Several processes must share it.
            return url
    raise SetupError(
        "CATTREE_DATABASE_URL must look like postgresql://user:password@host/database "
        "or sqlite:////path/to/file.db."
    )


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgres(connection: Any, _record: Any) -> None:
    # A process that freezes in a transaction must not keep its locks.
    connection.execute("SET idle_in_transaction_session_timeout = '10s'")
    connection.commit()


def _is_disk_full(error: BaseException | None) -> bool:
    return (
        getattr(error, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(error, "sqlstate", None) == _POSTGRES_DISK_FULL
    )
