"""Connections and transactions, on SQLite or PostgreSQL."""

import logging
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import sqlalchemy as sa

# DBOS imports this later, in a thread, and a query built while it is half imported fails.
import sqlalchemy.orm
from pydantic_core import to_json

from cattree_service.problems import Problem, SetupError, disk_full
from cattree_service.settings import Settings
from cattree_service.store.reserve import DiskReserve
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
_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"


def unavailable(fault: str = "does not answer") -> Problem:
    return Problem("database_unavailable", f"The database {fault}. Try again shortly.")


def sqlstate_of(error: BaseException | None) -> str | None:
    """PostgreSQL's code for an error of its driver."""
    return getattr(error, "sqlstate", None)


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url_of(settings)
        self.is_sqlite = self.url.drivername == "sqlite"
        self._timeout = settings.store_timeout
        if self.is_sqlite and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise SetupError(
                f"This Python has SQLite {sqlite3.sqlite_version} and cattree needs 3.35 or later, "
                "so use a newer Python, or name PostgreSQL in CATTREE_DATABASE_URL."
            )
        self.engine = self.create_engine()
        self._reserve = DiskReserve(Path(str(self.url.database))) if self.is_sqlite else None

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
        if self.is_sqlite:
            sa.event.listen(engine, "connect", _configure_sqlite)
        else:
            sa.event.listen(engine, "begin", _limit_idle_time)
            sa.event.listen(engine, "handle_error", _reconnect_if_read_only)
        return engine

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commit on leaving the block. An outage is raised as a `Problem`."""
        with self.outage_as_problem(), self.engine.begin() as connection:
            yield connection
            if time.monotonic() > deadline.get():
                raise unavailable()

    @contextmanager
    def exclusive(self, *, use_reserve: bool = True) -> Iterator[sa.Connection]:
        """A transaction that waits for every other of its kind, so its checks hold until it ends.

        Such writes are few and brief, and one lock leaves no race or deadlock to reason about.
        They include every deletion that a user asks for, so they may use the disk's reserve.
        """
        reserve = self.using_reserve() if use_reserve else nullcontext()
        with reserve, self.transaction() as connection:
            connection.execute(installation.update().values(revision=installation.c.revision))
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """For a query that is polled. With no transaction it takes two round trips, not five."""
        with self.outage_as_problem(), self.engine.connect() as connection:
            if not self.is_sqlite:  # SQLite's driver opens none to read.
                connection.execution_options(isolation_level="AUTOCOMMIT")
            yield connection

    def wait_for_row(self, query: sa.CompoundSelect[Any], interval: float, timeout: float) -> None:
        """Repeat a query until it finds a row, fails, or the time is up.

        This asks the driver directly and opens no transaction, which takes a fifth of the CPU time.
        """
        text = str(query.compile(self.engine, compile_kwargs={"literal_binds": True}))
        end = time.monotonic() + timeout
        with self.reading() as connection:
            try:
                cursor = connection.connection.cursor()
                while time.monotonic() < end:
                    time.sleep(interval)
                    cursor.execute(text)
                    if cursor.fetchall():
                        return
            except self.engine.dialect.loaded_dbapi.Error:
                connection.invalidate()  # The caller's next query reports a fault that lasts.

    @contextmanager
    def outage_as_problem(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.TimeoutError as error:
            raise unavailable() from error
        except sa.exc.DBAPIError as error:
            problem = _problem_of(error)
            if problem is None:
                raise
            logger.warning("The database failed: %s", error.orig)
            raise problem from error

    def using_reserve(self) -> AbstractContextManager[None]:
        """Within the block, SQLite has room to write even if its disk is full."""
        return self._reserve.lent(self._checkpoint) if self._reserve else nullcontext()

    def _checkpoint(self) -> None:
        """Let SQLite write its log from the start again, over space that the log already has."""
        with suppress(Problem), self.transaction() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(RESTART)").all()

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
            return _choosing_the_primary(url)
    raise SetupError(
        "CATTREE_DATABASE_URL must look like postgresql://user:password@host/database "
        "or sqlite:////path/to/file.db."
    )


def _choosing_the_primary(url: sa.URL) -> sa.URL:
    """Of several hosts, libpq would take the first that answers, even if it is read-only."""
    hosts = ",".join(url.normalized_query.get("host", [url.host or ""]))
    if "," in hosts and "target_session_attrs" not in url.query:
        return url.update_query_dict({"target_session_attrs": "read-write"})
    return url


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


@sa.event.listens_for(sa.Pool, "connect")
def _prepare_no_statements(connection: Any, _record: Any) -> None:
    """Behind a transaction pooler, a prepared statement stays on a connection that others get.

    This is for every pool of the process, since DBOS migrates through one of its own.
    """
    if hasattr(connection, "prepare_threshold"):
        connection.prepare_threshold = None


def _limit_idle_time(connection: sa.Connection) -> None:
    """A process that freezes in a transaction must not keep its locks.

    The setting is the transaction's, as behind a transaction pooler a session is not ours.
    """
    if not getattr(connection.connection.dbapi_connection, "autocommit", False):
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")


def _reconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """After a failover, the pool's connections may all lead to the node that was the primary."""
    if sqlstate_of(context.original_exception) == _POSTGRES_READ_ONLY:
        context.is_disconnect = True


def _problem_of(error: sa.exc.DBAPIError) -> Problem | None:
    if getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL":
        return disk_full()
    if sqlstate_of(error.orig) == _POSTGRES_DISK_FULL:
        return Problem("storage_full", "No space is left on PostgreSQL's disk. Enlarge it.")
    if sqlstate_of(error.orig) == _POSTGRES_READ_ONLY:
        return unavailable("is read-only, as during a failover")
    if isinstance(error, sa.exc.OperationalError) or error.connection_invalidated:
        return unavailable()
    return None
