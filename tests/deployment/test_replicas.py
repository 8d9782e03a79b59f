"""Two API processes and two workers behind nginx, on PostgreSQL and S3-compatible storage."""

import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from cattree_service.client import Client
from tests.support.churn import churn_rows
from tests.support.nginx import running_nginx
from tests.support.server import PATIENCE, Server, wait_until

ROWS = churn_rows()
PROBE = ROWS[:5]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres, s3):
    folder = tmp_path_factory.mktemp("stack")
    settings = {
        "env": s3.create_folder(),
        "database_url": postgres.create_database(),
        "worker_timeout": 3,
        "store_timeout": 4,
        "job_attempts": 100,
    }
    apis = [Server(folder / f"api-{n}", "serve", "--no-worker", **settings) for n in (1, 2)]
    workers = [Server(folder / f"worker-{n}", "worker", **settings) for n in (1, 2)]
    with ExitStack() as running:
        for process in apis + workers:  # All at once, so that they race to make the tables.
            running.callback(process.start(wait=False).kill)
        url = running.enter_context(running_nginx(folder, *(api.port for api in apis)))
        for process in apis + workers:
            wait_until(process.is_ready)
        client = running.enter_context(Client(url, retries=12))
        yield SimpleNamespace(apis=apis, workers=workers, url=url, client=client)


@contextmanager
def steady_predictions(url, model):
    """Yields the growing list of answers. Nothing is retried, and any failure fails the block."""
    answers, done = [], threading.Event()

    def predict():
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            while not done.wait(0.01):
                answers.append(http.post("/predict", json={"model": model, "rows": PROBE}))

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(predict) for _ in range(3)]
        try:
            yield answers
        finally:
            done.set()
    for caller in callers:
        caller.result()
    assert [answer.text for answer in answers if answer.status_code != 200] == []


def wait_for_more(answers):
    count = len(answers)
    wait_until(lambda: len(answers) > count + 20)


def promote(stack, model, version):
    stack.client.set_alias(model, "production", version)
    for api in stack.apis:
        wait_until(lambda api=api: api.predict(model, PROBE)["version"] == version)


def test_one_replica_trains_and_the_other_predicts(stack):
    first, second = stack.apis
    first.train("shared", ROWS)
    assert second.predict("shared", PROBE) == first.predict("shared", PROBE)
    assert stack.client.predict("shared", PROBE) == first.predict("shared", PROBE)
    metrics = "".join(worker.http.get("/metrics").text for worker in stack.workers)
    assert 'cattree_job_duration_seconds_count{outcome="succeeded"}' in metrics


def test_an_idempotency_key_holds_across_replicas(stack):
    def submit(api):
        body = {"model": "once", "target": "y", "rows": ROWS}
        return api.http.post("/train", json=body, headers={"Idempotency-Key": "k"}).json()["id"]

    with ThreadPoolExecutor() as pool:
        (job,) = set(pool.map(submit, stack.apis * 3))
    assert stack.client.wait(job)["version"] == 1


def test_the_gateway_carries_links_uploads_and_request_ids(stack, tmp_path):
    file = tmp_path / "past-nginxs-default-limit.csv"
    file.write_text("plan,y\n" + "free,true\npro,false\n" * 100_000)
    body = {"model": "linked", "target": "y", "dataset": stack.client.upload(file)["id"]}
    with httpx.Client(base_url=stack.url, timeout=PATIENCE, trust_env=False) as http:
        origin = stack.url.removesuffix("/cattree")
        answer = http.post("/train", json=body, headers={"Origin": origin, "X-Request-ID": "mine"})
        assert answer.headers["X-Request-ID"] == "mine"
        job = http.get(answer.url.join(answer.headers["Location"]), params={"wait": PATIENCE})
        assert job.json()["status"] == "succeeded"
        assert "/cattree/openapi.json" in http.get("/docs").text
        assert http.get("/v2/models/linked/ready").json()["ready"] is True


def test_no_prediction_fails_while_an_alias_moves_and_the_stores_go_down(stack, postgres, s3):
    for depth in (1, 4):
        stack.client.train("steady", ROWS, target="y", params={"max_depth": depth})
    expected = {v: stack.apis[0].predict("steady", PROBE, version=v) for v in (1, 2)}
    assert expected[1]["probabilities"] != expected[2]["probabilities"]

    def check_outage(code):
        for api in stack.apis:
            answer = api.http.post("/train", json={"model": "steady", "target": "y", "rows": ROWS})
            assert (answer.status_code, answer.json()["code"]) == (503, code)
            assert "Retry-After" in answer.headers
            assert api.is_ready()
        wait_for_more(answers)

    with steady_predictions(stack.url, "steady") as answers:
        for version in (1, 2, 1):
            promote(stack, "steady", version)
            wait_for_more(answers)
        postgres.stop()
        try:
            check_outage("database_unavailable")
            assert "cattree_database_up 0.0" in stack.apis[0].http.get("/metrics").text
        finally:
            postgres.start()
        promote(stack, "steady", 2)
        with s3.frozen():
            check_outage("storage_unavailable")
        promote(stack, "steady", 1)

    served = [answer.json() for answer in answers]
    assert {answer["version"] for answer in served} == {1, 2}
    assert all(answer == expected[answer["version"]] for answer in served)
    assert stack.client.train("steady", ROWS, target="y")["version"] == 3


def test_no_prediction_fails_while_a_replica_is_killed_and_returns(stack):
    stack.client.train("rolling", ROWS, target="y")
    with steady_predictions(stack.url, "rolling") as answers:
        wait_for_more(answers)
        stack.apis[0].kill()
        wait_for_more(answers)
        stack.apis[0].start()
        wait_for_more(answers)


def test_twenty_jobs_give_twenty_versions_while_processes_are_killed(stack):
    chance = random.Random(6)
    rows = churn_rows(2000)
    params = {"algorithm": "boosting", "n_trees": 300, "early_stopping_rounds": 0}

    def submit_and_wait(seed, delay):
        time.sleep(delay)
        job = stack.client.submit("survivor", rows, target="y", params=params | {"seed": seed})
        return stack.client.wait(job["id"], timeout=PATIENCE)

    with ThreadPoolExecutor(20) as pool:
        delays = [chance.uniform(0, 10) for _ in range(20)]
        results = pool.map(submit_and_wait, range(20), delays)
        for victim in chance.sample(stack.apis + stack.workers * 2, 6):
            time.sleep(chance.uniform(0.5, 3))
            victim.kill()
            victim.start(wait=False)
        jobs = list(results)

    for process in stack.apis + stack.workers:
        wait_until(process.is_ready)
    assert len(list(stack.client.jobs(model="survivor"))) == 20
    (listing,) = (model for model in stack.client.models() if model["name"] == "survivor")
    assert listing["versions"] == sorted(job["version"] for job in jobs) == list(range(1, 21))
    for seed, job in enumerate(jobs):
        assert stack.client.version("survivor", job["version"])["params"]["seed"] == seed
        first, second = (a.predict("survivor", PROBE, version=job["version"]) for a in stack.apis)
        assert first == second


def test_both_workers_score_a_batch_and_one_that_is_killed_costs_no_row(stack, tmp_path):
    client, file = stack.client, tmp_path / "rows.csv"
    lines = (f"{n:07},p{n * n % 11},{18 + n % 50}\n" for n in range(40_000))
    file.write_text("id,plan,age\n" + "".join(lines))
    encoding = {"columns": ["plan"], "encoders": [{"type": "Counter"}]}
    client.train("scored", ROWS, target="y", params={"encoding": encoding})
    dataset = client.upload(file)["id"]
    fields = {"keep": ["id"], "reasons": 1, "counter_mode": "PrefixTest"}

    def result_of(batch):
        client.download_batch(client.wait_batch(batch)["id"], tmp_path / "result.csv")
        return (tmp_path / "result.csv").read_text().splitlines()

    victim, survivor = stack.workers
    batch = client.submit_batch("scored", dataset, **fields)["id"]
    # With its child frozen, the victim stays in the middle of its next part.
    wait_until(lambda: re.search(rf"{batch}-\S+ succeeded", victim.log), interval=0.01)
    for process in victim.descendants():
        process.suspend()
    for _ in range(20):
        if held := unfinished_parts(victim, settle=0.5):
            break
        batch = client.submit_batch("scored", dataset, **fields)["id"]
    victim.kill()
    try:
        (part,) = held
        interrupted = result_of(part.partition("-")[0])
        assert f"{part} started, attempt 2" in survivor.log
    finally:
        victim.start()
    assert [line[:7] for line in interrupted[1:]] == [f"{n:07}" for n in range(40_000)]
    assert interrupted == result_of(client.submit_batch("scored", dataset, **fields)["id"])


def unfinished_parts(worker, settle):
    time.sleep(settle)
    started, ended = (set(re.findall(rf"Part (\S+) {w}", worker.log)) for w in ("started", "succ"))
    return started - ended
