"""Processes that die or are told to stop, with the default SQLite database."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.service.helpers import (
    ENDLESS,
    churn_rows,
    fitting_process,
    has_ended,
    job_of,
    noise_rows,
    process_running,
    start_job,
    suspended,
    wait_for_status,
)
from tests.support.server import PATIENCE, Server, wait_until

ROWS = churn_rows()


def test_twenty_jobs_through_random_kills_make_one_version_each(tmp_path):
    draw = random.Random(0)
    kills = set(draw.sample(range(20), 4))
    params = {"algorithm": "boosting", "n_trees": 40}
    with Server(tmp_path / "data", worker_timeout=2) as server:
        server.train("steady", ROWS, params=params)
        probe = [{"plan": plan, "age": 25} for plan in ("free", "pro", "new", None)]
        before = server.predict("steady", probe)
        ids = []
        for n in range(20):
            ids.append(start_job(server, "battered", noise_rows(500, n), params=params))
            if n in kills:
                wait_until(
                    lambda: server.http.get("/jobs?status=running").json()["items"] or idle(server)
                )
                time.sleep(draw.uniform(0, 0.3))
                server.kill()
                server.start()

        jobs = [server.finished(job_id) for job_id in ids]
        assert [job["status"] for job in jobs] == ["succeeded"] * 20
        assert sorted(job["version"] for job in jobs) == list(range(1, 21))
        assert server.http.get("/models/battered").json()["versions"] == list(range(1, 21))
        for job in jobs:
            assert server.predict("battered", [{}], version=job["version"])["predictions"]
        assert server.predict("steady", probe) == before


def idle(server):
    return not server.http.get("/jobs?status=queued").json()["items"]


def test_sigterm_answers_waiting_requests_and_hands_the_job_back(tmp_path):
    # Neither a takeover nor a second attempt could finish the job.
    with Server(tmp_path / "data", fresh=True, job_attempts=1, worker_timeout=3600) as server:
        fit = fitting_process(server)
        fit.suspend()
        processes = server.descendants()
        body = {"model": "stopped", "target": "y", "rows": ROWS}
        with ThreadPoolExecutor() as pool:
            url = f"{server.url}/train?wait={PATIENCE}"
            waiting = pool.submit(httpx.post, url, json=body, timeout=PATIENCE, trust_env=False)
            wait_until(lambda: server.http.get("/jobs?status=running").json()["items"])
            server.process.terminate()
            assert server.process.wait(PATIENCE) == 0
            assert waiting.result().status_code == 202
        wait_until(lambda: all(map(has_ended, processes)))

        server.kill()
        server.start()
        assert server.finished(waiting.result().json()["id"])["version"] == 1


def test_a_dead_fit_or_worker_is_replaced_until_a_job_has_used_its_attempts(tmp_path):
    with Server(tmp_path / "data", job_attempts=2, worker_timeout=2) as server:
        fit = fitting_process(server)
        with suspended(fit):
            job_id = start_job(server, "retried")
            wait_for_status(server, job_id, "running")
            process_running(server, "cattree_service.jobs.embedded").kill()
        wait_until(lambda: has_ended(fit))
        assert server.finished(job_id)["version"] == 1

        job_id = start_job(server, "retried", noise_rows(15_000), params=ENDLESS)
        for _ in range(2):
            wait_until(lambda: job_of(server, job_id)["progress"] > 0)
            fit = fitting_process(server)
            fit.kill()
            wait_until(lambda: job_of(server, job_id)["progress"] == 0)
        assert server.finished(job_id)["error"]["code"] == "worker_lost"

        processes = server.descendants()
        server.process.kill()
        wait_until(lambda: all(map(has_ended, processes)))
