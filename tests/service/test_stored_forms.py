"""What earlier releases stored must open in this one. Never regenerate a released fixture."""

import json
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cattree_service.batches.options import BATCH_FORMAT
from cattree_service.cli import archive
from cattree_service.formats import Format
from cattree_service.jobs.request import REQUEST_FORMAT
from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store import Store, tables
from cattree_service.store.migrations import REVISIONS
from cattree_service.tables import stored
from tests.service.helpers import assert_problem
from tests.service.make_installation import INSTALLATIONS
from tests.support.command import cattree, output_of
from tests.support.server import PATIENCE, Server


def unpack(name, folder):
    """Returns what the release that made the installation answered."""
    with tarfile.open(INSTALLATIONS / f"{name}.tar.gz") as packed:
        packed.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


def test_every_format_of_the_service_has_a_stored_sample(tmp_path):
    tests = INSTALLATIONS.parents[1]
    requests, batches = set(), set()
    for name in REVISIONS:
        unpack(name, tmp_path / name)
        with closing(sqlite3.connect(tmp_path / name / "cattree.db")) as db:
            assert db.execute("SELECT version_num FROM alembic_version").fetchall() == [(name,)]
            waiting = "SELECT format FROM {} WHERE status = 'queued'"
            requests.update(*db.execute(waiting.format("jobs")))
            batches.update(*db.execute(waiting.format("batches")) if name > "0001" else ())

    def formats_in(*archives):
        return {
            json.loads(zipfile.Path(it, "manifest.json").read_text())["format"] for it in archives
        }

    for kind, found in [
        (REQUEST_FORMAT, requests),
        (BATCH_FORMAT, batches),
        (archive.FORMAT, formats_in(*tests.glob("client/*.zip"), *tmp_path.glob("*/export.zip"))),
        (stored.FORMAT, formats_in(*tests.glob("data/fixtures/dataset-*.zip"))),
    ]:
        assert found == set(range(1, kind.current + 1)), kind.subject


@pytest.mark.parametrize("name", REVISIONS)
def test_a_stored_installation_serves_and_runs_its_queued_jobs(tmp_path, name):
    folder = tmp_path / "data"
    expected = unpack(name, folder)

    # Nothing in the fixture may expire as the years pass.
    for_ever = {"job_retention": 10**10, "batch_retention": 10**10}
    with Server(folder, "serve", "--no-worker", **for_ever) as server:
        for path, answer in expected["answers"].items():
            assert server.http.get(path).json().items() >= answer.items()
        details = server.http.get("/models/churn/versions/1").json()
        assert (details["time"], details["group"]) == (None, None)
        assert "held-out rows" in server.http.get("/models/churn/versions/1/report").text
        if name == "0001":
            sent = server.http.post("/drift", json={"model": "churn", "rows": expected["rows"]})
            for answer in (sent, server.http.get("/models/churn/versions/1/drift")):
                assert_problem(answer, 422, "no_profile", "Train it again")
        with Server(folder, "worker", **for_ever):
            assert [server.finished(job)["version"] for job in expected["queued"]] == [2, 3]
            for batch in expected.get("batches", ()):
                server.http.get(f"/batches/{batch}", params={"wait": PATIENCE})
                assert server.http.get(f"/batches/{batch}/result").text == expected["result"]
        prediction = server.predict("churn", expected["rows"])
        for key in ("version", "predictions", "classes", "probabilities"):
            assert prediction[key] == expected["prediction"][key]
        assert prediction.get("threshold") == expected["prediction"].get("threshold")

        events = server.http.get("/models/churn/history").json()["items"]
        assert [e["version"] for e in events if e["type"] == "version_created"] == [3, 2, 1]
        release = {"0001": "0.1.0", "0002": "0.2.0"}[name]
        assert (details["source"]["job"], details["source"]["release"]) == (details["job"], release)
        if (export := folder / "export.zip").exists():
            flags = ["--model", "copy", "--alias", "production"]
            output_of(cattree("import", export, *flags, env={"CATTREE_DATA_DIR": folder}))
            copy = server.http.get("/models/copy/versions/1").json()
            assert (copy["metadata"], copy["source"]) == (details["metadata"], details["source"])
            assert server.predict("copy", expected["rows"]) == prediction | {"model": "copy"}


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


@pytest.mark.parametrize("name", [None, *REVISIONS])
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
