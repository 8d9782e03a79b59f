"""The encoders against their formulas, in training and at inference."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx

from cattree.encoders.category_ids import CategoryIds, combine
from cattree.encoders.statistics import COUNT
from tests.engine.helpers import (
    ALGORITHMS,
    FEW_TREES,
    MODES,
    WHOLE_TREE,
    answers,
    file_of,
    fit,
    labels,
    make_table,
    nodes_of,
    records,
    split_table,
    take,
    training_values,
)

pytestmark = pytest.mark.kernel

ENCODERS = [
    {"type": "Borders", "prior": 0.3},
    {"type": "Buckets", "prior": 0.1, "prior_weight": 4},
    {"type": "BinarizedTargetMeanValue"},
    {"type": "BinarizedTargetMeanValue", "prior": 0},
    {"type": "Counter", "prior": 0.7},
]
LEVELS = (2, 2, 3, 3, 2, 2, 40)
SOURCES = [["c0"], ["c6"], ["c6", "c1"], ["c0", "c2", "c3"], [f"c{at}" for at in range(7)]]
ENCODING = {"columns": ["c0", "c6"], "combinations": SOURCES[2:], "encoders": ENCODERS}
both_algorithms = pytest.mark.parametrize("base", [WHOLE_TREE, FEW_TREES], ids=list(ALGORITHMS))


def classes_of(y):
    """Each row's class, and the last class. Regression is cut by three borders."""
    if isinstance(y[0], str):
        return np.unique(y, return_inverse=True)[1], len(set(y)) - 1
    return np.greater.outer(y, np.quantile(y, [0.25, 0.5, 0.75])).sum(axis=1), 3


def keys_of(table, columns):
    return list(zip(*(table[name] for name in columns), strict=True))


def formulas(seen, last, count, max_count):
    """ENCODERS' values for a category whose rows have the classes `seen`."""
    return [
        *(((seen > level).sum() + 0.3) / (len(seen) + 1) for level in range(last)),
        *(((seen == level).sum() + 0.4) / (len(seen) + 4) for level in range(last + 1)),
        (seen.sum() / last + 0.5) / (len(seen) + 1),
        (seen.sum() / last) / (len(seen) + 1),
        (count + 0.7) / (max_count + 1),
    ]


def table_and_encoding(n_classes, **more):
    table, new = split_table(make_table(1, 200, n_classes, LEVELS, (), missing=0.1), 150)
    new["c6"][::5] = ["new", "newer", "new", "new", "newest"] * 2
    return table, new, {**ENCODING, **more, **({} if n_classes else {"target_borders": 3})}


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("shuffle", [True, False])
def test_in_training_a_row_sees_only_the_rows_before_it(n_classes, shuffle):
    order_options = {"shuffle": shuffle, "permutations": 2 if shuffle else 1}
    table, _, encoding = table_and_encoding(n_classes, **order_options)
    classes, last = classes_of(table["y"])
    by_order = training_values(table, encoding)
    assert len({tuple(order) for order, _ in by_order}) == order_options["permutations"]
    for order, values in by_order:
        assert sorted(order) == list(range(150))
        assert (list(order) != sorted(order)) == shuffle
        for place, row in enumerate(order):
            expected = []
            for keys in (keys_of(table, columns) for columns in SOURCES):
                earlier = [other for other in order[:place] if keys[other] == keys[row]]
                counts = Counter(keys)
                expected += formulas(
                    classes[earlier], last, counts[keys[row]], max(counts.values())
                )
            assert np.allclose(values[row], expected)


@both_algorithms
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("mode", [*MODES, "FullTest over train"])
def test_at_inference_a_row_sees_all_training_rows(base, n_classes, mode):
    maximum = "train" if mode.endswith("train") else "all"
    modes = {"counter_mode": mode.split()[0], "full_test_max": maximum}
    table, new, encoding = table_and_encoding(n_classes, **modes)
    classes, last = classes_of(table["y"])
    encoded = fit(table, {**base, "encoding": encoding}).encode(new)
    width = len(encoded.features) // len(SOURCES)
    assert [feature["columns"] for feature in encoded.features[::width]] == SOURCES
    levels = [*range(last), *range(last + 1), None, None, None]
    assert [feature["index"] for feature in encoded.features[:width]] == levels
    for columns, values in zip(SOURCES, np.hsplit(encoded.values, len(SOURCES)), strict=True):
        trained, asked = keys_of(table, columns), keys_of(new, columns)
        for row, key in enumerate(asked):
            joined = {"SkipTest": [], "PrefixTest": asked[: row + 1]}.get(mode, asked)
            counts = Counter(trained + joined)
            most = max((Counter(trained) if maximum == "train" else counts).values())
            seen = classes[[other == key for other in trained]]
            assert np.allclose(values[row], formulas(seen, last, counts[key], most))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_compiled_formula_is_that_of_the_statistics(n_classes):
    table, _, encoding = table_and_encoding(n_classes)
    encoders = fit(table, {**WHOLE_TREE, "encoding": encoding})._trained.predictor.encoders
    for at, source in enumerate(encoders.sources):
        codes = np.zeros((encoders.n_columns, len(source.tallies)))
        codes[list(source.columns)] = np.where(source.cells, source.cells - 1.0, np.nan)
        found = encoders.features(codes)[encoders.n_columns + at * len(encoders.statistics) :]
        for statistic, values in zip(encoders.statistics, found, strict=False):
            counts = source.tallies[:, COUNT]
            total = counts.max() if statistic.type == "Counter" else counts
            assert (values == statistic.value(source.tallies[:, statistic.tally], total)).all()


def frequent_means_yes(base, **more):
    codes = np.repeat(np.arange(120), 1 + np.arange(120) % 12)
    codes = np.random.default_rng(0).permutation(codes)
    table = {"c": labels(codes), "y": np.where(codes % 12 >= 6, "yes", "no").tolist()}
    encoding = {"columns": ["c"], "encoders": [{"type": "Counter"}], **more}
    return fit(table, {**base, "encoding": encoding})


@both_algorithms
def test_the_counter_modes_change_answers_and_never_the_model(base):
    model, rows = frequent_means_yes(base), [{"c": "new"}] * 10
    before = file_of(model)
    found = {mode: model.predict(rows, counter_mode=mode).predictions for mode in MODES}
    assert found == {
        "SkipTest": ["no"] * 10,
        "PrefixTest": ["no"] * 6 + ["yes"] * 4,
        "FullTest": ["yes"] * 10,
    }
    assert model.predict(rows).predictions == found["SkipTest"]
    assert file_of(model) == before
    for mode in MODES:
        assert frequent_means_yes(base, counter_mode=mode).predict(rows).predictions == found[mode]


@both_algorithms
def test_a_long_request_is_counted_as_one(base):
    rows = {"c": ["new"] * 5 + labels(range(1000, 7000)) + ["new"] * 5}
    model = frequent_means_yes(base)
    for mode, expected in (("PrefixTest", ["no"] * 6 + ["yes"] * 4), ("FullTest", ["yes"] * 10)):
        found = model.predict(rows, counter_mode=mode, threads=2).predictions
        assert found[:5] + found[-5:] == expected


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_under_skip_test_a_rows_answer_depends_on_no_other(algorithm):
    table, new = split_table(make_table(2, 700, 2, (4, 90), missing=0.1), 600)
    model = fit(table, ALGORITHMS[algorithm])
    alone = np.vstack([answers(model, [row]) for row in records(new)])
    assert (answers(model, new) == alone).all()
    assert (answers(model, take(new, list(range(100)) * 50))[-100:] == alone).all()


@pytest.mark.parametrize("sizes", [(3, 4), (300, 400), (10**9, 10**9)])
def test_pairs_get_the_same_id_only_if_they_are_equal(sizes):
    random = np.random.default_rng(0)
    first, second = (random.choice(random.integers(s, size=30, dtype="u4"), 2000) for s in sizes)
    ids = {}
    expected = [ids.setdefault(pair, len(ids)) for pair in zip(first, second, strict=True)]
    combined = combine(CategoryIds(first, sizes[0]), CategoryIds(second, sizes[1]))
    assert (combined.ids.tolist(), combined.size) == (expected, len(ids))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("size", "n_levels"), [(2, 20), (3, 7)])
def test_a_planted_combination_is_found(algorithm, size, n_levels):
    random = np.random.default_rng(size)
    codes = random.integers(n_levels, size=(6, 7000))
    effect = random.integers(2, size=(n_levels,) * size)[tuple(codes[:size])]
    table = {f"c{at}": labels(own) for at, own in enumerate(codes)}
    table["y"] = labels(effect ^ (random.random(7000) < 0.1), "k")
    known, new = split_table(table, 6000)
    model = fit(known, ALGORITHMS[algorithm])
    found = model.params["encoding"]["combinations"]
    assert [f"c{at}" for at in range(size)] in [sorted(columns) for columns in found]
    assert np.mean(np.array(model.predict(new).predictions) == new["y"]) > 0.85
    limited = fit(known, {**ALGORITHMS[algorithm], "encoding": {"max_combination": size - 1}})
    assert all(len(c) < size for c in limited.params["encoding"]["combinations"])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_combination_that_trees_do_as_well_without_is_not_kept(algorithm):
    random = np.random.default_rng(0)
    codes = random.integers(2, size=(4, 4000))
    table = {f"c{at}": labels(own) for at, own in enumerate(codes)}
    table["y"] = (3.0 * codes[0] * codes[1] + codes[2] + random.normal(size=4000)).tolist()
    assert fit(table, {"algorithm": algorithm}).params["encoding"]["combinations"] == []


@both_algorithms
def test_an_encoded_column_is_replaced(base):
    table = make_table(3, 400, 2, levels=(4, 5), numbers=())
    model = fit(table, {**base, "encoding": {"columns": ["c0"], "combinations": []}})
    trees = [nodes_of(model, index) for index in range(model.tree()["n_trees"])]
    splits = [node["split"] for nodes in trees for node in nodes if node["split"]]
    assert {(s["feature"], s["kind"]) for s in splits} == {("c0", "encoded"), ("c1", "categorical")}


def test_counts_ignore_row_weights():
    table, new, encoding = table_and_encoding(2)
    weighted = fit(table, {**WHOLE_TREE, "encoding": encoding}).encode(new).values
    del table["w"]
    assert fit(table, {**WHOLE_TREE, "encoding": encoding}).encode(new).values == approx(weighted)
