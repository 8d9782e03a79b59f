"""Threads change no result, stay within the cores, and end with the work that started them."""

import signal
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import cattree
from cattree.runtime import threads as threads_module
from cattree.runtime.threads import map_ahead, map_in_threads, stop_if_abandoned
from cattree.tree import grower
from cattree.tree.main_loop import PAUSED
from cattree.tree.sums import GINI, Rules, Targets
from tests.engine.helpers import FEW_TREES, WHOLE_TREE, binned_table, file_of, fit, make_table

TREE = {**WHOLE_TREE, "max_bins": 1000, "max_depth": 7}
BOOSTING = {**FEW_TREES, "colsample": 1, "encoding": WHOLE_TREE["encoding"]}


@pytest.fixture(scope="module")
def large_table():
    """Enough cells for three threads in the grower, in narrow and wide columns."""
    return make_table(0, 10_000, 3, levels=(3, 12, 300) * 5, numbers=(9, 999) * 8, missing=0.02)


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(threads_module, "available_threads", lambda: 3)


@pytest.fixture
def calls(monkeypatch):
    """For each call of the grower's kernel: whether a helper made it, and its status."""
    made, split_nodes = [], grower.split_nodes

    def recorded(workspace, is_helper):
        made.append((is_helper, status := split_nodes(workspace, is_helper)))
        return status

    monkeypatch.setattr(grower, "split_nodes", recorded)
    return made


@pytest.mark.parametrize("params", [TREE, BOOSTING])
def test_the_growers_helpers_change_no_result(large_table, calls, params):
    alone = file_of(fit(large_table, {**params, "threads": 1}))
    assert not any(is_helper for is_helper, _ in calls)
    assert file_of(fit(large_table, {**params, "threads": 3})) == alone
    assert any(is_helper for is_helper, _ in calls)


@pytest.mark.parametrize(("n_classes", "weight"), [(0, "w"), (2, None), (3, None)])
def test_threads_that_divide_rows_give_the_same_file(monkeypatch, n_classes, weight):
    random, n_rows = np.random.default_rng(n_classes), 70_000
    table = {f"x{at}": random.integers(5 + 9 * at, size=n_rows) for at in range(12)}
    y = table["x1"] / 9 + table["x11"] % 5 + random.standard_t(3, n_rows)
    table |= {"y": (y // 2).astype(int) % n_classes if n_classes else y, "w": random.random(n_rows)}
    split_nodes, n_parts = grower.split_nodes, set()

    def recorded(workspace, is_helper):
        if is_helper:
            return split_nodes(workspace, is_helper)
        workspace.pool.partial[:] = 0
        status = split_nodes(workspace, is_helper)
        filled = workspace.pool.partial.any(axis=(1, 2)).sum()
        n_parts.add(min(filled, np.count_nonzero(workspace.n_left)))
        return status

    def trained(threads):
        params = {**BOOSTING, "n_trees": 3, "max_leaves": 8, "subsample": 0.9, "threads": threads}
        task = "classification" if n_classes else "regression"
        return cattree.train(table, target="y", task=task, weight=weight, params=params)

    monkeypatch.setattr(grower, "split_nodes", recorded)
    monkeypatch.setattr(threads_module, "available_threads", lambda: 8)
    assert file_of(trained(1)) == file_of(trained(2)) == file_of(trained(8))
    assert n_parts == {0, 2, 8}


@pytest.mark.parametrize("params", [TREE, BOOSTING])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_ctrl_c_around_the_kernel_leaves_no_thread(large_table, monkeypatch, params, moment):
    split_nodes, before = grower.split_nodes, set(threading.enumerate())

    def interrupted(workspace, is_helper):
        if is_helper:
            return split_nodes(workspace, is_helper)
        if moment == "after":
            split_nodes(workspace, is_helper)
        return signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(grower, "split_nodes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(large_table, {**params, "threads": 3})
    assert set(threading.enumerate()) <= before


def test_ctrl_c_stops_the_work_of_nested_threads(request):
    signal.siginterrupt(signal.SIGINT, False)  # as importing Polars does
    request.addfinalizer(lambda: signal.siginterrupt(signal.SIGINT, True))
    all_working, stopped = threading.Barrier(4), []

    def work_until_stopped(_):
        if all_working.wait() == 0:
            # Python can miss a signal that comes just as the main thread starts to wait.
            threading.Event().wait(0.5)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            for _ in range(3000):
                stop_if_abandoned()
                threading.Event().wait(0.01)
        except CancelledError:
            stopped.append(True)

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(lambda _: map_in_threads(work_until_stopped, range(2), 2), range(2), 2)
    assert len(stopped) == 4


def test_a_long_growth_returns_to_python_and_goes_on(calls):
    """Alternating labels make a tree that sheds one row a level."""
    rows = np.arange(1500, dtype=np.uint32)
    table = binned_table([rows, *[np.ones(len(rows))] * 300], 1500)
    targets = Targets(np.column_stack([np.ones((len(rows), 3)), rows % 2]), np.empty(0, np.int32))
    growing = grower.Grower(table, Rules(GINI, 1), len(table.columns), 1, shared=False)
    with growing.team:
        growing.grow(table.columns, targets, rows, Rules(GINI, 1))
    assert (False, PAUSED) in calls
    assert len(growing.result()[0]) == 2 * len(rows) - 1


def test_prediction_takes_no_more_threads_than_there_are_cores(monkeypatch):
    table, asked = make_table(0, 2100), []
    model = fit(table, {**TREE, "max_depth": 2})

    def recorded(function, items, threads):
        asked.append(threads)
        return map_in_threads(function, items, threads)

    monkeypatch.setattr("cattree.scoring.predictor.map_in_threads", recorded)
    model.predict(table, threads=500)
    assert asked == [3]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_results_come_in_order(size, threads):
    assert list(map_ahead(str, range(size), threads)) == [str(item) for item in range(size)]


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_waits_for_its_turn(threads):
    results = map_ahead(int, ["1", "two", "three"], threads)
    assert next(results) == 1
    with pytest.raises(ValueError, match="two"):
        next(results)
