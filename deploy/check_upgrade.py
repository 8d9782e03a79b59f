"""Upgrades an installation of an earlier release under load, by the steps in docs/deployment.md.

python -m deploy.check_upgrade [--commit COMMIT | --program PATH] [SCENARIO ...]

The earlier release is installed from its commit, unless `--program` names its `cattree` command.
It needs nginx, PostgreSQL and SeaweedFS, as the tests do.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

import httpx

from deploy.check_install import ROOT, install
from tests.service.helpers import job_of, noise_rows, start_job, upload, wait_for_status
from tests.support.churn import churn_rows
from tests.support.nginx import running_nginx
from tests.support.postgres import running_postgres
from tests.support.s3 import running_s3
from tests.support.server import PATIENCE, Server, wait_until

RELEASE = "96f03da"  # 0.1.0
API = ("serve", "--no-worker")
ROWS = churn_rows(2000)
PROBE = [*ROWS[:40], {"plan": "unseen", "zip": None}]
SLOW = {"algorithm": "boosting", "n_trees": 3000, "early_stopping_rounds": 0, "learning_rate": 0.01}
ANSWERED = ("version", "predictions", "classes", "probabilities", "model_version", "outputs")
PLANS = {"name": "plan", "shape": [2], "datatype": "BYTES", "data": ["free", "team"]}
REQUESTS = [
    ("/predict", {"model": "churn", "rows": PROBE[:1]}),
    ("/predict", {"model": "churn", "rows": PROBE}),
    ("/predict", {"model": "churn", "rows": PROBE, "version": "staging", "threshold": 0.3}),
    ("/predict", {"model": "age", "rows": ROWS[:1000]}),
    ("/predict", {"model": "zip", "rows": PROBE}),
    ("/v2/models/churn/infer", {"inputs": [PLANS]}),
]


class Site:
    """Starts processes of either release, which all share one database and one storage."""

    def __init__(self, folder, program, env, **settings):
        self.folder, self.processes = folder, []
        self._program, self._env, self._settings = program, env, settings

    def old(self, *arguments):
        kernels = self.folder.parent / "kernels"
        outside = ["env", "-C", self.folder, "-uPYTHONPATH", f"CATTREE_CACHE_DIR={kernels}"]
        return self.new(*arguments, launcher=outside, program=self._program)

    def new(self, *arguments, **options):
        server = Server(
            self.folder / "data", *arguments, env=self._env, **options, **self._settings
        )
        self.processes.append(server)
        return server.start()

    def errors(self):
        lines = {line for server in self.processes for line in server.log.splitlines()}
        return [line for line in lines if '"level":"error"' in line or "Traceback" in line]


@contextmanager
def site_on(database, folder, program):
    with ExitStack() as running:
        if database == "postgres":
            url = running.enter_context(running_postgres()).create_database()
            storage = running.enter_context(running_s3()).create_folder()
            site = Site(folder, program, storage, database_url=url)
        else:
            site = Site(folder, program, {})
        running.callback(lambda: [server.kill() for server in site.processes])
        yield site
        assert not site.errors(), site.errors()


def call(server, method, path, body=None):
    answer = server.http.request(method, path, json=body)
    assert answer.is_success, f"{method} {path}: {answer.text}"
    return answer.json() if answer.content else None


def stored(server, rows):
    return upload(server, json.dumps(rows), "application/json").raise_for_status().json()["id"]


def answered(answer):
    fields = answer.json() if answer.status_code == 200 else {"version": answer.text}
    return {name: fields.get(name) for name in ANSWERED}


@contextmanager
def load(url, expected):
    """Yields whether each answer so far was the expected one. Nothing is retried."""
    outcomes, faults, done = [], [], threading.Event()

    def ask():
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            for (path, body), wanted in cycle(zip(REQUESTS, expected, strict=True)):
                if done.wait(0.02):
                    return
                answer = http.post(path, json=body)
                outcomes.append(is_same := answered(answer) == wanted)
                if not is_same:
                    faults.append(f"{path}: {answer.status_code} {answer.text[:300]}")

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(ask) for _ in range(4)]
        try:
            yield outcomes
        finally:
            done.set()
    for caller in callers:
        caller.result()
    assert not faults, f"{len(faults)} predictions failed or changed, such as {faults[0]}"


def fill(api):
    """Returns a dataset's id, and the answer of each route that must outlive the upgrade."""
    dataset = stored(api, ROWS)
    jobs = [
        api.train("churn", ROWS),
        api.train("churn", dataset=dataset, params={"algorithm": "boosting"}),
        api.train("age", ROWS, target="age", params={"algorithm": "boosting"}),
        api.train("zip", ROWS, target="zip", params={"max_depth": 3}),
        *(api.train("spare", ROWS[:100]) for _ in range(3)),
    ]
    for alias, version in {"production": 1, "staging": 2}.items():
        call(api, "PUT", f"/models/churn/aliases/{alias}", {"version": version})
    paths = [f"/datasets/{dataset}", "/models/age", *(f"/jobs/{job['id']}" for job in jobs)]
    paths += [f"/models/churn/versions/{alias}" for alias in ("production", "staging")]
    return dataset, {path: call(api, "GET", path) for path in paths}


def assert_kept(api, records):
    for path, record in records.items():
        assert call(api, "GET", path).items() >= record.items(), path


def use_both_releases(old, new, dataset):
    """Each replica meets what the other writes. Returns the jobs that they queue."""
    fresh = stored(new, ROWS[:500])
    scores = [
        call(api, "POST", "/evaluate", {"model": "churn", "dataset": fresh})["metrics"]["accuracy"]
        for api in (old, new)
    ]
    assert scores[0] == scores[1]

    # The old replica leaves no threshold behind on another version, and can still delete.
    call(new, "PUT", "/models/spare/aliases/production", {"version": 1, "threshold": 0.2})
    call(old, "PUT", "/models/spare/aliases/production", {"version": 2})
    call(old, "DELETE", "/models/spare/versions/1")
    listing = call(new, "GET", "/models/spare")
    assert (listing["versions"], listing["aliases"]) == ([2, 3], {"production": 2})
    assert "threshold" not in new.predict("spare", PROBE)

    nested = stored(new, [row | {"tags": [row["zip"]]} for row in ROWS[:300]])
    jobs = [
        start_job(old, "churn", dataset=fresh),
        start_job(old, "nested", dataset=nested),
        start_job(new, "grouped", dataset=dataset, group="age", metadata={"ticket": 7}),
    ]
    assert {job["id"] for job in call(old, "GET", "/jobs")["items"]} > set(jobs)
    return jobs


def upgrade(site):
    apis, worker = [site.old(*API), site.old(*API)], site.old("worker")
    dataset, records = fill(apis[0])
    assert_kept(apis[1], records)  # It has then heard of the aliases too.
    expected = [answered(apis[0].http.post(p, json=b).raise_for_status()) for p, b in REQUESTS]
    gateway = running_nginx(site.folder, *(api.port for api in apis))
    with gateway as url, load(url, expected) as outcomes:

        def step(text):
            before = len(outcomes)
            wait_until(lambda: len(outcomes) > before + 100)
            print(f"  {text}: {len(outcomes):,} predictions so far", flush=True)

        def replace(api):
            assert api.stop() in (0, -15)
            return site.new(*API, port=api.port)

        step("Serving")
        jobs = [start_job(apis[0], "slow", noise_rows(5000), params=SLOW)]
        jobs.append(start_job(apis[1], "churn", dataset=dataset))
        wait_for_status(apis[0], jobs[0], "running")
        worker.stop()
        assert [job_of(apis[0], job)["status"] for job in jobs] == ["queued", "queued"]
        step("1. The old worker is stopped, and has handed a job back")

        apis[0] = replace(apis[0])
        for api in apis:
            assert_kept(api, records)
        jobs += use_both_releases(apis[1], apis[0], dataset)
        step("2. One replica is replaced, and has migrated the database")
        apis[1] = replace(apis[1])
        step("2. The other is replaced")

        site.new("worker")
        ended = [apis[1].finished(job) for job in jobs]
        assert [job["version"] for job in ended] == [1, 3, 4, 1, 1], ended
        for api in apis:
            assert_kept(api, records)
            for job in ended:
                api.predict(job["model"], PROBE, version=job["version"])
        assert call(apis[0], "GET", "/models/churn/versions/2")["source"]["dataset"] == dataset
        history = call(apis[0], "GET", "/models/churn/history")["items"]
        assert [event["version"] for event in history] == [4, 3, 2, 1]
        step(f"3. The new worker has finished all {len(jobs)} jobs")
    print(f"  None of {len(outcomes):,} predictions failed or changed")


def forgotten_worker(site):
    """An old worker that was left running takes no part of a batch, as it could not score one."""
    site.old("worker")
    api = site.new(*API)
    dataset = stored(api, ROWS)
    api.train("churn", dataset=dataset)
    site.new("worker").stop()  # It has declared the queue of parts.
    batch = call(api, "POST", "/batches", {"model": "churn", "dataset": dataset})["id"]
    time.sleep(15)  # Longer than any other queue waits.
    api.train("churn", ROWS)
    assert call(api, "GET", f"/batches/{batch}")["status"] == "queued"
    site.new("worker")
    assert call(api, "GET", f"/batches/{batch}?wait={PATIENCE}")["status"] == "succeeded"
    print("  It trained two models, and left the batch to a new worker")


SCENARIOS = {
    "postgres": ("postgres", upgrade),
    "sqlite": ("sqlite", upgrade),
    "forgotten-worker": ("postgres", forgotten_worker),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"Of {', '.join(SCENARIOS)}. Default: all")
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--program", type=os.path.abspath)
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - SCENARIOS.keys():
        parser.error(f"no scenario is named {unknown.pop()}")
    os.chdir(ROOT)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        program = arguments.program or install(arguments.commit, sys.executable, Path(scratch))
        for name in arguments.scenarios or SCENARIOS:
            print(name, flush=True)
            database, scenario = SCENARIOS[name]
            (folder := Path(scratch, name)).mkdir()
            with site_on(database, folder, program) as site:
                scenario(site)


if __name__ == "__main__":
    main()
