"""Options are obeyed or refused, and reported as they were used."""

import json

import pytest

import cattree
from tests.engine.helpers import ALGORITHMS, FEW_TREES, answers, fit, make_table, split_table

TABLE, NEW = split_table(make_table(0, 700, 2, levels=(3, 8, 70), missing=0.1), 500)
NUMBERS, NEW_NUMBERS = split_table(make_table(0, 700, 0, levels=(3, 8, 70), missing=0.1), 500)
ENCODING = {"columns": ["c2"], "combinations": [], "permutations": 1}
COUNTER = {"encoders": [{"type": "Counter"}]}
TREE = {"pruning": "none", "smoothing": 0, "min_samples_leaf": 3, "validation_fraction": 0}

# Each has two settings that must give different answers.
SHARED_OPTIONS = [
    ({}, "seed", 0, 1),
    ({}, "max_depth", 1, None),
    ({}, "max_leaves", 3, None),
    ({}, "min_samples_leaf", 0, 50),
    ({}, "min_gain", 0, 0.05),
    ({}, "max_bins", 2, 200),
    ({}, "class_weight", None, "balanced"),
]
TREE_OPTIONS = [
    ({}, "criterion", "gini", "entropy"),
    ({}, "criterion", "gain_ratio", "entropy"),
    ({}, "split", "binary", "multiway"),
    ({}, "missing", "auto", "weighted"),
    ({}, "smoothing", 0, None),
    ({}, "smoothing", 1, 2),
    ({"pruning": "pessimistic"}, "confidence", 0.01, 0.5),
    ({"pruning": "cost_complexity"}, "ccp_alpha", 0, None),
    ({"pruning": "cost_complexity"}, "ccp_alpha", 0.001, 0.01),
    ({"validation_fraction": 0.3}, "pruning", "pre", "post"),
    ({"validation_fraction": 0.3, "pruning": "post"}, "prune_on_tie", True, False),
    ({"pruning": "post"}, "validation_fraction", 0.2, 0.4),
]
BOOSTING_OPTIONS = [
    ({}, "n_trees", 3, 4),
    ({}, "learning_rate", 0.1, 1),
    ({}, "l2", 0, 10),
    ({}, "subsample", 0.5, 1),
    ({}, "colsample", 0.5, 1),
    ({"n_trees": 100, "validation_fraction": 0.2}, "early_stopping_rounds", 0, 3),
]
ENCODING_OPTIONS = [
    ({}, "columns", [], ["c1"]),
    ({}, "combinations", [], [["c0", "c1"]]),
    ({}, "encoders", [{"type": "Borders"}], [{"type": "Counter"}]),
    ({}, "encoders", [{"type": "Borders", "prior": 0}], [{"type": "Borders", "prior": 1}]),
    ({}, "target_borders", 1, 7),
    ({}, "permutations", 1, 3),
    ({}, "shuffle", True, False),
    (COUNTER, "counter_mode", "SkipTest", "PrefixTest"),
    ({**COUNTER, "counter_mode": "FullTest"}, "full_test_max", "all", "train"),
]


@pytest.mark.parametrize(
    ("base", "context", "name", "first", "second"),
    [(TREE, *option) for option in SHARED_OPTIONS + TREE_OPTIONS]
    + [(FEW_TREES, *option) for option in SHARED_OPTIONS + BOOSTING_OPTIONS],
)
def test_no_option_is_ignored(base, context, name, first, second):
    params = {**base, "encoding": ENCODING, **context}
    models = [fit(TABLE, {**params, name: value}) for value in (first, second)]
    assert (answers(models[0], NEW) != answers(models[1], NEW)).any()
    for model, value in zip(models, (first, second), strict=True):
        is_tuned = value is None and name in ("smoothing", "ccp_alpha")
        assert model.params[name] > 0 if is_tuned else model.params[name] == value


@pytest.mark.parametrize("base", [TREE, FEW_TREES], ids=list(ALGORITHMS))
@pytest.mark.parametrize(("context", "name", "first", "second"), ENCODING_OPTIONS)
def test_no_encoding_option_is_ignored(base, context, name, first, second):
    models = [
        fit(NUMBERS, {**base, "encoding": {**ENCODING, **context, name: value}})
        for value in (first, second)
    ]
    assert (answers(models[0], NEW_NUMBERS) != answers(models[1], NEW_NUMBERS)).any()


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"pruning": "post", "split": "multiway"},
        {"encoding": {"shuffle": False}},
        {"algorithm": "boosting", "learning_rate": 0.3},
        FEW_TREES,
    ],
)
def test_reported_params_can_be_passed_back(n_classes, params):
    table = make_table(1, 300, n_classes, levels=(3, 8, 70), missing=0.1)
    model = fit(table, params)
    again = fit(table, json.loads(json.dumps(model.params, allow_nan=False)))
    if model.params["algorithm"] == "tree":
        assert again.params == model.params
        assert again.tree() == model.tree()
    else:
        assert again.params.keys() == model.params.keys()


@pytest.mark.parametrize(
    ("table", "params", "cause"),
    [
        (TABLE, {"max_dept": 3}, "max_dept"),
        (TABLE, {"max_depth": -1}, "max_depth"),
        (TABLE, {"max_depth": 2.5}, "max_depth"),
        (TABLE, {"max_depth": True}, "max_depth"),
        (TABLE, {"max_leaves": 0}, "max_leaves"),
        (TABLE, {"smoothing": float("nan")}, "smoothing"),
        (TABLE, {"validation_fraction": 1}, "validation_fraction"),
        (TABLE, {"n_trees": 5}, "n_trees"),
        (TABLE, {"algorithm": "boosting", "pruning": "none"}, "pruning"),
        (TABLE, {"algorithm": "boosting", "learning_rate": 0}, "learning_rate"),
        (TABLE, {"criterion": "mse"}, "mse"),
        (TABLE, {"pruning": "post", "ccp_alpha": 0.1}, "ccp_alpha"),
        (TABLE, {"pruning": "pre", "validation_fraction": 0}, "validation rows"),
        (TABLE, {"pruning": "post", "validation_fraction": 0}, "validation rows"),
        (TABLE, {**FEW_TREES, "early_stopping_rounds": 5}, "validation rows"),
        (TABLE, {"encoding": {"target_borders": 3}}, "target_borders"),
        (TABLE, {"encoding": {"columns": ["nowhere"]}}, "nowhere"),
        (TABLE, {"encoding": {"columns": ["y"]}}, "not a feature"),
        (TABLE, {"encoding": {"columns": ["x0"]}}, "numeric"),
        (TABLE, {"encoding": {"columns": ["c0", "c0"]}}, "repeats"),
        (TABLE, {"encoding": {"combinations": [["c0", "nowhere"]]}}, "nowhere"),
        (TABLE, {"encoding": {"combinations": [["c0", "c0"]]}}, "repeats"),
        (TABLE, {"encoding": {"encoders": [{"type": "Mean"}]}}, "Borders"),
        (TABLE, {"encoding": {"shuffle": False, "permutations": 2}}, "permutations"),
        (NUMBERS, {"criterion": "gini"}, "gini"),
        (NUMBERS, {"pruning": "pessimistic"}, "pessimistic"),
        (NUMBERS, {"class_weight": "balanced"}, "class_weight"),
        ({"x": [1], "y": ["a"]}, {"pruning": "post"}, "validation rows"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(table, params, cause):
    with pytest.raises(cattree.InputError, match=cause):
        fit(table, params, task="auto")


@pytest.mark.parametrize(
    "option", [{"counter_mode": "Full"}, {"threads": 0}, {"threshold": 1.5}, {"threshold": -0.1}]
)
def test_a_bad_option_of_predict_is_refused(option):
    with pytest.raises(cattree.InputError, match=next(iter(option))):
        fit(TABLE, TREE).predict(NEW, **option)
