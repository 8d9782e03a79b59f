"""Jobs that run out of time, memory, disk or room in the queue, and what is cleared away."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.helpers import (
    ENDLESS,
    assert_problem,
    churn_rows,
    fitting_process,
    job_of,
    model_files,
    noise_rows,
    start_job,
    submit,
    suspended,
    upload,
    wait_for_status,
)
from tests.support.server import Server, wait_until

ROWS = churn_rows()


def assert_failed(job, code, word):
    assert (job["status"], job["version"]) == ("failed", None)
    assert job["error"]["code"] == code, job
    assert word in job["error"]["detail"]


def test_a_job_past_its_memory_fails_and_the_next_succeeds(tmp_path):
    # Each row gets 8 numbers for each of 900 classes, over a gigabyte in all.
    rows = [{"c": f"c{i % 3000}", "y": f"class {i % 900}"} for i in range(27_000)]
    encoders = [{"type": "Buckets", "prior": prior / 8} for prior in range(8)]
    params = {"encoding": {"columns": ["c"], "encoders": encoders}, "threads": 1}
    with Server(tmp_path / "data", job_memory="600MiB") as server:
        server.train("kept", ROWS)
        job = server.finished(start_job(server, "hungry", rows, params=params))
        assert_failed(job, "memory_limit_exceeded", "CATTREE_JOB_MEMORY")
        assert server.train("hungry", ROWS)["version"] == 1
        assert server.predict("kept", [{"plan": "free"}])["predictions"] == [True]


def test_a_job_past_its_time_fails_and_the_next_succeeds(tmp_path):
    with Server(tmp_path / "data", job_timeout=4) as server:
        job = server.finished(start_job(server, "slow", noise_rows(15_000), params=ENDLESS))
        assert_failed(job, "time_limit_exceeded", "CATTREE_JOB_TIMEOUT")
        assert server.train("slow", ROWS)["version"] == 1


def test_a_full_queue_refuses_new_jobs_but_not_repeats(tmp_path):
    with Server(tmp_path / "data", "serve", "--no-worker", max_waiting_jobs=2, max_wait=0.2) as api:
        first = start_job(api, "queued")
        key = {"Idempotency-Key": "k"}
        second = submit(api, "queued", headers=key).json()

        assert_problem(submit(api, "queued"), 429, "queue_full", "CATTREE_MAX_WAITING_JOBS")
        assert submit(api, "queued", headers=key).json() == second
        assert api.http.get(f"/jobs/{first}?wait=9999").status_code == 202  # Cut to MAX_WAIT.
        api.http.post(f"/jobs/{first}/cancel")
        assert submit(api, "queued").status_code == 202


def on_a_small_disk(folder):
    """A launcher that gives its command, and nothing else, a disk of 16 MiB at `folder`."""
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    try:
        subprocess.run([*launcher, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system does not let a process mount a private tmpfs")
    return launcher


def fill_up(ballast):
    with ballast.open("ab", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(4096))


def test_a_full_disk_fails_new_writes_with_a_reason_but_no_deletion_or_alias(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    with Server(disk, launcher=on_a_small_disk(disk)) as server:
        for _ in range(3):
            server.train("kept", ROWS)
        dataset = upload(server).json()["id"]
        ballast = Path(f"/proc/{server.process.pid}/root{disk}/ballast")
        with suspended(fitting_process(server)):
            job_id = start_job(server, "squeezed")
            wait_for_status(server, job_id, "running")
            fill_up(ballast)
            assert_problem(submit(server, "squeezed"), 507, "storage_full", "disk")
            assert_problem(upload(server), 507, "storage_full", "disk")
            assert server.predict("kept", [{"plan": "free"}])["predictions"] == [True]
        wait_until(lambda: "failed: storage_full" in server.log)

        for method, path, body in [
            *[
                ("PUT", "/models/kept/aliases/production", {"version": n % 3 + 1})
                for n in range(30)
            ],
            ("DELETE", "/models/kept/aliases/production", None),
            ("DELETE", "/models/kept/versions/1", None),
            ("DELETE", f"/datasets/{dataset}", None),
            ("DELETE", "/models/kept", None),
        ]:
            fill_up(ballast)
            answer = server.http.request(method, path, json=body)
            assert answer.is_success, answer.text
        ballast.unlink()

        assert_failed(server.finished(job_id), "storage_full", "disk")
        assert server.train("squeezed", ROWS)["version"] == 1


OPEN_ON_A_FULL_DISK = """
import contextlib, pathlib, sys
from cattree_service.settings import Settings
from cattree_service.store import Store
from cattree_service.store.models import NewVersion

disk = pathlib.Path(sys.argv[1])
store = Store(Settings(data_dir=disk, database_url=None, storage_url=None))
store.prepare()
(disk / "model").touch()
store.import_version("old", disk / "model", NewVersion({}))
store.database.engine.dispose()
with contextlib.suppress(OSError):
    (disk / "ballast").write_bytes(bytes(2**24))
store.prepare()
store.models.delete("old")
"""


def test_a_database_opens_on_a_disk_that_filled_while_it_was_closed(tmp_path):
    command = [*on_a_small_disk(tmp_path), sys.executable, "-c", OPEN_ON_A_FULL_DISK, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_old_jobs_and_orphaned_files_are_cleared_away_and_nothing_else(tmp_path):
    with Server(tmp_path / "data", job_retention=1) as server:
        dataset = upload(server).json()["id"]
        job_id = start_job(server, "kept")
        wait_until(lambda: server.http.get("/models/kept").status_code == 200)
        (model,) = model_files(server)
        with suspended(fitting_process(server)):
            waiting = start_job(server, "kept", dataset=dataset)
            installation = model.name.partition("-")[0]
            orphan, partial, recent, foreign = (
                model.with_name(name)
                for name in (
                    f"{installation}-old-0.joblib",
                    f"{installation}-old-1.joblib#1",
                    f"{installation}-new-0.joblib",
                    "another-installation-0.joblib",
                )
            )
            abandoned = server.data_dir / "spool/abandoned"
            needed = list(server.data_dir.glob("files/*/*"))
            abandoned.mkdir()
            for path in (orphan, partial, recent, foreign):
                path.touch()
            for path in (*needed, foreign, orphan, partial, abandoned):
                if path.exists():
                    os.utime(path, (0, 0))
            wait_until(lambda: not any(path.exists() for path in (orphan, partial, abandoned)))
            wait_until(lambda: job_of(server, job_id).get("code") == "unknown_job")

        assert recent.exists() and foreign.exists()
        wait_until(lambda: server.http.get("/models/kept").json()["versions"] == [1, 2])
        assert server.http.get("/models/kept/versions/2").json()["job"] == waiting
        assert server.predict("kept", [{"plan": "free"}], version=1)["predictions"] == [True]
