"""Narrow columns, blocks of rows and the file on disk give what plain float64 arrays give."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx

import cattree
from cattree.boosting import chain
from cattree.data import cells, code_table, heap, narrow
from cattree.data.code_table import CodeTable
from cattree.data.float32 import widen
from cattree.data.narrow import ColumnStore
from cattree.learning import recount, training_table

N_ROWS = 700
BOOSTING = {"algorithm": "boosting", "n_trees": 6, "early_stopping_rounds": 3}


def as_if_long(monkeypatch, *, on_disk):
    monkeypatch.setattr(narrow, "_CELLS_TO_NARROW", 1)
    monkeypatch.setattr(narrow, "_CELLS_ON_DISK", 1 if on_disk else np.inf)
    monkeypatch.setattr(narrow, "BLOCK_ROWS", 97)
    monkeypatch.setattr(code_table, "BLOCK_ROWS", 97)
    monkeypatch.setattr(cells, "_KEYS_AT_ONCE", 233)
    monkeypatch.setattr(training_table, "_VALIDATION_ROWS", 31)
    monkeypatch.setattr(heap, "LONG_TABLE", 1)
    monkeypatch.setattr(chain, "LONG_TABLE", 1)


def columns_and_sizes():
    """Columns of codes, each with the bytes that a value should take."""
    random = np.random.default_rng(0)
    normal, gaps = random.normal(size=N_ROWS), np.where(random.random(N_ROWS) < 0.2, np.nan, 0)
    steps = np.arange(N_ROWS, dtype=float)
    return [
        (steps % 255 - 100 + gaps, 1),
        (steps % 256 + gaps, 2),
        (1.7e9 + steps * 86_400, 4),
        (np.full(N_ROWS, np.nan), 1),
        (np.append(steps[1:], 0.1), 4),
        (widen(normal.astype(np.float32)) + gaps, 4),
        ((normal * 100).round(2), 4),
        (normal + gaps, 8),
        (2.0**53 + 2 * steps, 8),
        (normal * 1e300, 8),
    ]


@pytest.mark.kernel
@pytest.mark.parametrize("on_disk", [False, True])
def test_narrow_columns_give_back_the_same_numbers(monkeypatch, on_disk):
    as_if_long(monkeypatch, on_disk=on_disk)
    columns, sizes = zip(*columns_and_sizes(), strict=True)
    store, matrix = ColumnStore(1, N_ROWS), np.array(columns)
    stored = [store.put(values) for values in columns]
    assert tuple(column.array.dtype.itemsize for column in stored) == sizes
    codes, random = CodeTable.of_columns(store, N_ROWS, stored), np.random.default_rng(1)
    for rows in (np.flatnonzero(random.random(N_ROWS) < 0.8), random.permutation(500), [7, 7, 3]):
        added = random.normal(size=len(rows))
        codes = codes.take(np.array(rows)).extended([added])
        matrix = np.vstack([matrix[:, rows], added])
        np.testing.assert_array_equal(list(codes), matrix)
        np.testing.assert_array_equal(codes.matrix(2, 300), matrix[:, 2:300])
        np.testing.assert_array_equal(codes.at(0, np.array([2, 0])), matrix[0, [2, 0]])
        assert codes.count_missing() == np.isnan(matrix).sum()
        for feature, values in enumerate(matrix):
            ordered = codes.summarised(feature, lambda ordered, _: ordered, 0)
            np.testing.assert_array_equal(ordered, np.sort(values[~np.isnan(values)]))


def test_float32_is_read_where_it_is_unless_reading_changed_it(monkeypatch):
    as_if_long(monkeypatch, on_disk=False)
    source = np.random.default_rng(0).normal(size=N_ROWS).astype(np.float32)
    given, values = source.copy(), widen(source)
    assert np.shares_memory(ColumnStore(1, N_ROWS).put(values, source).array, source)
    values[-1] = np.nan
    column = ColumnStore(1, N_ROWS).put(values, source)
    np.testing.assert_array_equal(column.decode(column.array), values)
    np.testing.assert_array_equal(source, given)


def mixed_table():
    random = np.random.default_rng(2)
    shop, size = random.integers(250, size=N_ROWS), random.normal(size=N_ROWS)
    return {
        "shop": [f"s{code}" if code else None for code in shop],
        "plan": [f"p{code % 3}" for code in range(N_ROWS)],
        "size": size.astype(np.float32),
        "count": np.where(size > 1, np.nan, random.poisson(3, N_ROWS)),
        "day": random.integers(60, size=N_ROWS),
        "owner": random.integers(90, size=N_ROWS),
        "y": size + shop % 2 + random.normal(size=N_ROWS) > 0.5,
    }


@pytest.mark.parametrize(
    ("on_disk", "roles", "params"),
    [
        (False, {}, BOOSTING),
        (True, {"time": "day", "group": "owner"}, BOOSTING),
        (True, {}, {"ccp_alpha": 0.001, "smoothing": 1}),
    ],
)
def test_how_a_table_is_held_changes_no_model(monkeypatch, tmp_path, on_disk, roles, params):
    def saved():
        encoding = {"columns": ["shop"], "combinations": [["plan", "size"]]}
        options = {"target": "y", "params": {**params, "encoding": encoding}, **roles}
        cattree.train(mixed_table(), **options).save(tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    expected = saved()
    as_if_long(monkeypatch, on_disk=on_disk)
    assert saved() == expected


def test_trees_too_large_for_a_program_are_recounted_alike_by_blocks(monkeypatch):
    def nodes():
        return cattree.train(
            mixed_table(), target="y", params=BOOSTING
        )._trained.predictor.forest.nodes

    expected = nodes()
    as_if_long(monkeypatch, on_disk=False)
    monkeypatch.setattr(recount, "build_program", lambda *_: None)
    found = nodes()
    assert found["weight"][0] == N_ROWS
    for field in ("weight", "share"):
        np.testing.assert_array_equal(found[field], expected[field])


def test_recounting_takes_no_more_memory_for_more_chunks(monkeypatch):
    recount_boosted, peaks, weights = recount._recount_boosted, [], []

    def measured(*arguments):
        for rows in (N_ROWS, N_ROWS, 5):  # The first call loads the kernel.
            monkeypatch.setattr(recount, "_CHUNK_ROWS", rows)
            tracemalloc.start()
            forest = recount_boosted(*arguments)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            weights.append(forest.nodes["weight"])
        return forest

    monkeypatch.setattr(recount, "_recount_boosted", measured)
    params = {"algorithm": "boosting", "n_trees": 150, "max_leaves": 40, "threads": 2}
    params |= {"min_samples_leaf": 1, "encoding": {"combinations": []}}
    cattree.train(mixed_table(), target="y", params=params)
    np.testing.assert_array_equal(weights[2], weights[1])
    assert peaks[2] < 1.5 * peaks[1]


def test_an_encodings_sample_sees_every_phase_of_a_pattern_in_time(monkeypatch):
    monkeypatch.setattr(training_table, "_SAMPLED_ROWS", N_ROWS // 7)
    day = np.arange(N_ROWS)
    table = {"weekday": [f"d{each % 7}" for each in day], "day": day, "y": day % 7 > 4}
    params = {"encoding": {"columns": ["weekday"], "combinations": []}}
    model = cattree.train(table, target="y", time="day", features=["weekday"], params=params)
    assert model.evaluate(table).metrics["accuracy"] == approx(1)
