"""What earlier releases stored must open in this one. Never regenerate a released fixture."""

import json
import tarfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cattree_service.settings import Settings
from cattree_service.store import Store, tables
from tests.support.server import Server

INSTALLATIONS = Path(__file__).with_name("installations")


@pytest.mark.parametrize("name", ["0001"])
def test_a_stored_installation_serves_and_runs_its_queued_jobs(tmp_path, name):
    folder = tmp_path / "data"
    with tarfile.open(INSTALLATIONS / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    expected = json.loads((folder / "expected.json").read_text())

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


def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path):
    store = Store(Settings(data_dir=tmp_path, database_url=None, storage_url=None))
    store.prepare()
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    store.database.engine.dispose()
