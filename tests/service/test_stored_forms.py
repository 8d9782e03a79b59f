"""What earlier releases stored must open in this one. Never regenerate a released fixture."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cattree_service.formats import Format
from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store import Store, tables
from tests.support.server import Server

INSTALLATIONS = Path(__file__).with_name("installations")


def unpack(name, folder):
    """Returns what the release that made the installation answered."""
    with tarfile.open(INSTALLATIONS / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", ["0001"])
def test_a_stored_installation_serves_and_runs_its_queued_jobs(tmp_path, name):
    folder = tmp_path / "data"
    expected = unpack(name, folder)

    # The fixture's finished job must not expire as the years pass.
    with Server(folder, job_retention=10**10) as server:
        for path, answer in expected["answers"].items():
            assert server.http.get(path).json().items() >= answer.items()
        details = server.http.get("/models/churn/versions/1").json()
        assert (details["time"], details["group"]) == (None, None)
        assert "held-out rows" in server.http.get("/models/churn/versions/1/report").text
        assert [server.finished(job)["version"] for job in expected["queued"]] == [2, 3]
        prediction = server.predict("churn", expected["rows"])
        for key in ("version", "predictions", "classes", "probabilities"):
            assert prediction[key] == expected["prediction"][key]


def test_jobs_from_before_stages_have_one_and_a_later_format_is_refused(tmp_path):
    folder = tmp_path / "data"
    first, second = unpack("0001", folder)["queued"]
    with closing(sqlite3.connect(folder / "cattree.db")) as db, db:
        db.execute("UPDATE jobs SET format = 99 WHERE id = ?", [first])
    with Server(folder, "serve", "--no-worker") as api:
        jobs = api.http.get("/jobs").json()["items"]
        assert [job["stage"] for job in jobs] == ["waiting", "waiting", None]
        with Server(folder, "worker"):
            assert "format 99, from a later release" in api.finished(first)["error"]["detail"]
            assert api.finished(second)["version"] == 2


def test_an_old_format_goes_through_each_later_upgrade_in_order():
    third = Format("The text", [lambda text: f"{text} 2", lambda text: f"{text} 3"])
    assert [third.upgrade(str(n), n) for n in (1, 2, third.current)] == ["1 2 3", "2 3", "3"]
    with pytest.raises(Problem, match="The text has format 4"):
        third.upgrade("4", 4)


@pytest.mark.parametrize("name", [None, "0001"])
def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path, name):
    ours = {}
    if name:  # An installation has DBOS's tables too.
        unpack(name, tmp_path)
        ours["include_name"] = lambda name, kind, _: (
            kind != "table" or name in tables.metadata.tables
        )
    store = Store(Settings(data_dir=tmp_path, database_url=None, storage_url=None))
    store.prepare()
    with store.database.transaction() as connection:
        differences = compare_metadata(
            MigrationContext.configure(connection, opts=ours), tables.metadata
        )
    assert differences == []
    store.database.engine.dispose()
