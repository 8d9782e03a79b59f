"""A database or storage that is stopped or frozen, and a worker that wakes up too late."""

import signal

import psutil
import psycopg
import pytest

from tests.service.helpers import (
    assert_problem,
    churn_rows,
    fitting_process,
    start_job,
    submit,
    suspended,
    upload,
    wait_for_status,
)
from tests.support.server import Server, wait_until

ROWS = churn_rows()


@pytest.fixture(scope="module")
def remote(tmp_path_factory, postgres, s3):
    settings = {"database_url": postgres.create_database(), "env": s3.create_folder()}
    with Server(tmp_path_factory.mktemp("remote"), store_timeout=3, **settings) as server:
        server.train("loaded", ROWS)
        server.train("cold", ROWS)
        server.predict("loaded", [{}])
        yield server


def assert_still_serving(server):
    assert server.predict("loaded", [{"plan": "free"}])["predictions"] == [True]
    assert server.is_ready()


def wait_for_recovery(server):
    wait_until(lambda: server.http.get("/models").status_code == 200)


def test_a_frozen_database_fails_writes_for_good_and_no_prediction(remote, postgres):
    pid = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
    postmaster = psutil.Process(pid)
    with suspended(postmaster), suspended(*postmaster.children()):
        moved = remote.http.put("/models/loaded/aliases/staging", json={"version": 1})
        assert_problem(moved, 503, "database_unavailable")
        assert_still_serving(remote)
    wait_for_recovery(remote)
    remote.train("thawed", ROWS)
    assert remote.http.get("/models/loaded").json()["aliases"] == {}


def test_a_job_outlasts_a_stopped_database_and_so_does_a_starting_server(
    remote, postgres, tmp_path
):
    with suspended(fitting_process(remote)):
        job_id = start_job(remote, "patient")
        wait_for_status(remote, job_id, "running")
        postgres.stop()
    latecomer = Server(tmp_path / "data", env=remote.env | {"CATTREE_DATA_DIR": str(tmp_path)})
    try:
        try:
            assert_problem(submit(remote, "refused"), 503, "database_unavailable")
            assert_problem(upload(remote), 503, "database_unavailable")
            assert_still_serving(remote)
            latecomer.start(wait=False)
            wait_until(lambda: "The worker is waiting for the database" in latecomer.log)
            assert not latecomer.is_ready()
        finally:
            postgres.start()
        wait_for_recovery(remote)
        assert remote.finished(job_id)["version"] == 1
        wait_until(lambda: latecomer.is_ready() and "is taking jobs" in latecomer.log)
        assert latecomer.predict("patient", [{}])["version"] == 1
    finally:
        latecomer.stop()


def test_a_job_outlasts_a_read_only_database_and_the_pools_reconnect(remote):
    """A session that began read-only stays so, as one to the old primary does after a failover."""
    url = remote.env["CATTREE_DATABASE_URL"]
    end_other_sessions = (
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    with psycopg.connect(url, autocommit=True) as admin:
        setting = f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = "
        with suspended(fitting_process(remote)):
            job_id = start_job(remote, "failed-over")
            wait_for_status(remote, job_id, "running")
            admin.execute(f"{setting} on")
            admin.execute(end_other_sessions)
        try:
            moved = remote.http.put("/models/loaded/aliases/moved", json={"version": 1})
            assert_problem(moved, 503, "database_unavailable", "read-only")
            assert_problem(submit(remote, "refused"), 503, "database_unavailable", "read-only")
            assert_still_serving(remote)
            assert remote.http.get(f"/jobs/{job_id}?wait=2").json()["status"] == "running"
        finally:
            admin.execute(f"{setting} off")
    assert remote.finished(job_id)["version"] == 1
    wait_until(lambda: submit(remote, "failed-over").status_code == 202)
    wait_until(lambda: remote.http.get("/models/failed-over").json()["latest"] == 2)


def test_frozen_storage_fails_writes_and_only_the_models_that_are_not_loaded(remote, s3):
    remote.train("switching", ROWS)
    remote.http.put("/models/switching/aliases/production", json={"version": 1})
    remote.train("switching", ROWS)
    remote.predict("switching", [{}])
    with s3.frozen():
        remote.http.delete("/models/switching/aliases/production")  # The default is now 2.
        assert_problem(submit(remote, "refused"), 503, "storage_unavailable")
        heavy = remote.predict("switching", ROWS * 300)
        assert (heavy["version"], heavy["warnings"][0]["code"]) == (1, "version_not_loaded")
        cold = remote.http.post("/predict", json={"model": "cold", "rows": [{}]})
        assert_problem(cold, 503, "storage_unavailable")
        assert_still_serving(remote)
    wait_until(lambda: remote.predict("switching", [{}])["version"] == 2)
    assert remote.predict("cold", [{}])["version"] == 1
    assert remote.http.get("/jobs", params={"model": "refused"}).json()["items"] == []


def test_a_worker_that_was_taken_for_dead_adds_no_second_version(tmp_path, postgres):
    folder = tmp_path / "data"
    settings = {"database_url": postgres.create_database(), "worker_timeout": 2}
    with (
        Server(folder, "serve", "--no-worker", **settings) as api,
        Server(folder, "worker", **settings) as sleeper,
    ):
        fitting_process(sleeper).suspend()
        job_id = start_job(api, "contested")
        wait_for_status(api, job_id, "running")
        sleeper.send_signal(signal.SIGSTOP)
        with Server(folder, "worker", **settings) as rescuer:
            assert api.finished(job_id)["version"] == 1
            assert rescuer.stop() == 0
        sleeper.send_signal(signal.SIGCONT)
        assert api.train("contested", ROWS)["version"] == 2
        assert api.http.get("/models/contested").json()["versions"] == [1, 2]
