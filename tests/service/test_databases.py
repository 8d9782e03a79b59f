"""What the store assumes of PostgreSQL, PgBouncer and SQLite."""

import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
import sqlalchemy as sa

from cattree_service.jobs.queue import JobQueue
from cattree_service.problems import Problem, SetupError
from cattree_service.settings import Settings
from cattree_service.store import Store
from cattree_service.store.files import StoredFile
from cattree_service.store.jobs import Submission
from cattree_service.store.migrations import queue_migration
from cattree_service.store.models import NewVersion
from tests.service.helpers import churn_rows, start_job
from tests.support.pgbouncer import running_pgbouncer
from tests.support.postgres import running_postgres
from tests.support.server import PATIENCE, Server, wait_until


@pytest.fixture
def open_store(tmp_path):
    """Opens a database as a starting process does."""
    with ExitStack() as stack:

        def open_store(url):
            store = Store(Settings(data_dir=tmp_path, database_url=url, storage_url=None))
            stack.callback(store.database.engine.dispose)
            store.prepare()
            JobQueue(store)
            return store

        yield open_store


def add_version(store, tmp_path):
    (tmp_path / "model").touch()
    return store.import_version("m", tmp_path / "model", NewVersion({}))


def test_of_two_hosts_the_primary_is_used_before_and_after_a_failover(open_store, tmp_path):
    with running_postgres() as primary:
        name = sa.make_url(primary.create_database()).database
        with running_postgres(primary) as standby:
            hosts = f"host=127.0.0.1,127.0.0.1&port={standby.port},{primary.port}"
            store = open_store(f"postgresql://cattree@/{name}?{hosts}")
            assert add_version(store, tmp_path) == 1

            on_standby = f"postgresql://cattree@127.0.0.1:{standby.port}/{name}"
            with psycopg.connect(on_standby, autocommit=True) as connection:
                tables = "SELECT to_regclass('versions')"
                wait_until(lambda: connection.execute(tables).fetchone()[0])
                wait_until(lambda: connection.execute("SELECT * FROM versions").fetchall())
            with pytest.raises(Problem, match="read-only") as refusal:
                add_version(open_store(on_standby), tmp_path)
            assert refusal.value.is_outage

            primary.stop()
            standby.promote()
            try:
                assert add_version(store, tmp_path) == 2
            finally:
                primary.start()


@pytest.mark.parametrize(
    ("grants", "words"),
    [
        (["GRANT CREATE ON SCHEMA public TO {user}"], "GRANT CREATE ON DATABASE"),
        (["GRANT CREATE ON DATABASE {database} TO {user}"], "denied for schema public"),
        (["GRANT CREATE ON SCHEMA public TO {user}", "CREATE SCHEMA dbos"], "the schema dbos"),
    ],
)
def test_a_missing_right_is_one_sentence(postgres, open_store, grants, words):
    with pytest.raises(SetupError, match=words) as refusal:
        open_store(url_of_a_user_with(postgres, grants))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "remedy",
    ["GRANT CREATE ON DATABASE {database} TO {user}", "CREATE SCHEMA dbos AUTHORIZATION {user}"],
)
def test_each_remedy_that_the_sentence_names_is_enough(postgres, open_store, tmp_path, remedy):
    url = url_of_a_user_with(postgres, ["GRANT CREATE ON SCHEMA public TO {user}", remedy])
    assert add_version(open_store(url), tmp_path) == 1


def test_a_process_that_waits_to_migrate_keeps_no_transaction_open(postgres, open_store):
    """The migrating one builds indexes concurrently, which would wait for that transaction."""
    url = postgres.create_database()
    store = open_store(url)
    begun_before = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND xact_start < %s"
    )
    with psycopg.connect(url, autocommit=True) as watcher, ThreadPoolExecutor() as pool:
        with queue_migration(store.database):
            waiting = pool.submit(JobQueue, store)
            time.sleep(0.3)
            now = watcher.execute("SELECT now()").fetchone()
            wait_until(lambda: watcher.execute(begun_before, now).fetchone() == (1,))
            assert not waiting.done()
        waiting.result()


def url_of_a_user_with(postgres, grants):
    url, user = postgres.create_database(), f"user_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in (
            "CREATE USER {user}",
            "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
            *grants,
        ):
            connection.execute(statement.format(user=user, database=connection.info.dbname))
    return url.replace("cattree@", f"{user}@")


def test_a_server_starts_and_trains_behind_pgbouncer_in_transaction_mode(postgres, tmp_path):
    with running_pgbouncer(postgres) as port:
        url = postgres.create_database().replace(f":{postgres.port}/", f":{port}/")
        with Server(tmp_path / "data", database_url=url) as server, ThreadPoolExecutor(8) as pool:
            jobs = [start_job(server, "pooled", churn_rows(20)) for _ in range(8)]
            # psycopg would prepare a statement on its sixth use.
            listings = pool.map(server.http.get, ["/models"] * 60)
            assert {answer.status_code for answer in listings} == {200}
            assert [server.finished(job)["version"] for job in jobs] == list(range(1, 9))
            assert server.predict("pooled", [{"plan": "free"}])["version"] == 8
            assert '"ERROR"' not in server.log.upper()


@pytest.mark.parametrize("on_postgres", [False, True])
def test_a_wait_for_a_job_ends_with_its_time_or_with_a_new_job(postgres, tmp_path, on_postgres):
    url = postgres.create_database() if on_postgres else None
    store = Store(Settings(data_dir=tmp_path, database_url=url, storage_url=None))
    store.prepare()
    store.wait_for_work(0.01, 0.05)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(store.wait_for_work, 0.01, PATIENCE)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        job = Submission("job", "m", StoredFile("key", "sha256", 0), 1, None, None, None, False)
        store.jobs.add(job, lambda *_: None)
        waiting.result(PATIENCE / 2)
    store.database.engine.dispose()


def test_an_old_sqlite_is_one_sentence(open_store, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(SetupError, match=r"needs 3\.35"):
        open_store(None)
