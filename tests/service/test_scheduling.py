"""Which job runs when, what it says that it is doing, and what waiting for it costs."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat

import pytest
import sqlalchemy as sa

from cattree_service.jobs.child import Child, Stopped
from cattree_service.jobs.pool import ChildPool
from cattree_service.jobs.queue import JobQueue
from cattree_service.jobs.request import Envelope
from cattree_service.serving.job_watcher import JobWatcher
from cattree_service.serving.store_access import StoreAccess
from cattree_service.settings import MIB, Settings
from cattree_service.store import Store, new_id
from cattree_service.store.files import StoredFile
from tests.service.helpers import ENDLESS, churn_rows, job_of, noise_rows, start_job
from tests.support.command import cattree, output_of
from tests.support.server import PATIENCE, Server, wait_until

ROWS = churn_rows(100)
SLOW = ENDLESS | {"threads": 1}
SMALL, LARGE = 100, 10**6


@pytest.fixture
def store(tmp_path):
    store = Store(Settings(data_dir=tmp_path, database_url=None, storage_url=None))
    store.prepare()
    yield store
    store.database.engine.dispose()


def submit(queue, model, cells, size=0, n_trees=None):
    envelope = Envelope(model, None, None, cells, n_trees)
    return queue.submit(new_id(), StoredFile("key", "sha256", size), envelope, None)


def test_a_small_job_runs_beside_a_long_one_but_not_before_an_earlier_one_of_its_model(tmp_path):
    # Without word from the server, the worker would take no job in the test's time.
    with Server(tmp_path / "data", queue_poll_interval=3600) as server:
        long = start_job(server, "long", noise_rows(5000), params=SLOW)
        later = [start_job(server, "long", ROWS) for _ in range(3)]
        wait_until(lambda: job_of(server, long)["progress"] > 0)

        assert [server.train("small", ROWS)["version"] for _ in range(2)] == [1, 2]
        stages = [job_of(server, job)["stage"] for job in (long, *later)]
        assert stages == ["measuring", "waiting", "waiting", "waiting"]
        assert "measuring, " in server.http.get("/").text
        assert "measuring, " in output_of(cattree("jobs", "--url", server.url))

        assert server.http.post(f"/jobs/{long}/cancel").json()["stage"] is None
        assert [server.finished(job)["version"] for job in later] == [1, 2, 3]


def test_a_small_job_takes_the_side_queue_only_while_the_main_one_is_in_use(store):
    queue = JobQueue(store)
    sizes = [("a", SMALL), ("b", SMALL), ("c", LARGE), ("c", SMALL)]
    jobs = [submit(queue, model, cells) for model, cells in sizes]
    queues = {found.workflow_id: found.queue_name for found in queue.client.list_workflows()}
    assert [queues.get(job.id) for job in jobs] == ["training", "side-training", "training", None]


def test_many_bytes_or_trees_make_a_job_of_few_cells_large(store):
    queue = JobQueue(store)
    submit(queue, "first", LARGE)
    assert submit(queue, "small", SMALL).on_side_queue
    assert not submit(queue, "long-texts", SMALL, size=10**8).on_side_queue
    assert not submit(queue, "many-trees", SMALL, n_trees=10**5).on_side_queue


def fit_arguments(folder, name, rows, params):
    request = folder / f"{name}.json"
    request.write_text(json.dumps({"model": name, "target": "y", "rows": rows, "params": params}))
    return "train", {
        "request": request,
        "request_format": 1,
        "dataset": None,
        "validation_dataset": None,
        "destination": folder / f"{name}.joblib",
    }


def test_a_fit_reports_its_stages_in_order(tmp_path):
    child, seen = Child(Settings(job_niceness=0)), []
    try:
        arguments = fit_arguments(tmp_path, "m", churn_rows(400), {})
        child.run(arguments, threading.Event(), lambda *report: seen.append(report))
    finally:
        child.kill()
    stages = dict.fromkeys(stage for stage, _ in seen if stage not in ("waiting", "compiling"))
    assert list(stages) == ["reading", "measuring", "fitting", "saving"]
    shares = [share for _, share in seen]
    assert shares == sorted(shares)


def test_a_child_is_replaced_for_its_growth_but_not_for_its_libraries(tmp_path, monkeypatch):
    child = Child(Settings(job_niceness=0))

    def is_kept_at(size):
        """The child is first measured before it has loaded anything."""
        before = child._process
        sizes = chain([] if child._first_size else [40 * MIB], repeat(size))
        monkeypatch.setattr(Child, "size", property(lambda _: next(sizes)))
        child.run(fit_arguments(tmp_path, "m", ROWS, {}), threading.Event(), lambda *_: None)
        return child._process is before

    try:
        assert is_kept_at(300 * MIB)
        assert not is_kept_at(500 * MIB)
    finally:
        child.kill()


def test_compiling_is_a_stage_and_no_part_of_the_time_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("CATTREE_CACHE_DIR", str(tmp_path / "no-kernels"))
    child, stop, moments = Child(Settings(job_niceness=0, job_timeout=1)), threading.Event(), []

    def on_progress(stage, share):
        if stage == "compiling":
            moments.append(time.monotonic())
            if moments[-1] > moments[0] + 2:
                stop.set()

    try:
        with pytest.raises(Stopped):
            child.run(fit_arguments(tmp_path, "m", ROWS[:6], {}), stop, on_progress)
    finally:
        child.kill()


def test_of_two_fits_past_the_memory_limit_the_later_waits_and_neither_fails(tmp_path, monkeypatch):
    # Real sizes vary too much to put a limit between one child's and two.
    monkeypatch.setattr(Child, "size", 600)
    children = ChildPool(Settings(job_memory=1000, job_niceness=0))
    stop_long, stop_small, long_has_begun, stages = *(threading.Event() for _ in range(3)), []
    with ThreadPoolExecutor() as threads:
        try:
            arguments = fit_arguments(tmp_path, "long", noise_rows(5000), SLOW)
            long = threads.submit(
                children.run, arguments, stop_long, lambda *_: long_has_begun.set()
            )
            assert long_has_begun.wait(PATIENCE)
            arguments = fit_arguments(tmp_path, "small", ROWS, {})
            small = threads.submit(
                children.run, arguments, stop_small, lambda s, _: stages.append(s)
            )
            wait_until(lambda: stages)
            with pytest.raises(TimeoutError):
                small.result(1)
            assert stages == ["waiting"] and not long.done()

            stop_long.set()
            assert isinstance(long.exception(PATIENCE), Stopped)
            assert small.result(PATIENCE)["summary"]["task"] == "classification"
        finally:
            stop_long.set()
            stop_small.set()
    children.kill()


def test_one_query_answers_all_the_waiters_of_a_process(store):
    queue = JobQueue(store)
    jobs = [submit(queue, f"m{n}", SMALL) for n in range(5)]
    for job in jobs:
        store.jobs.cancel(job.id)
    queries = []

    async def wait_for_all():
        access = StoreAccess(store, timeout=PATIENCE)
        await access.open(lambda: None)
        watcher = JobWatcher(store.jobs, access, refresh_models=None)
        sa.event.listen(store.database.engine, "before_execute", lambda *call: queries.append(call))

        async def wait(job):
            async with watcher.watch(job) as watch:
                assert (watcher.awaited(job.id, 60), watcher.awaited(job.id, 0.1)) == (job, None)
                await watch.over.wait()
                return watch.job.status

        watching = asyncio.create_task(watcher.run())
        statuses = await asyncio.gather(*map(wait, jobs * 100))
        await asyncio.sleep(0.1)  # With no waiter left, it asks no more.
        watching.cancel()
        return statuses

    assert asyncio.run(wait_for_all()) == ["cancelled"] * 500
    assert len(queries) == 1
