"""The split, the baseline and the intervals of `metrics.held_out`."""

import numpy as np
import pytest
from pytest import approx

from cattree.data.code_table import CodeTable
from cattree.data.reading import Examples, read_training
from cattree.evaluation.held_out import HeldOut, best_constant, measure
from cattree.evaluation.metrics import scores_of
from cattree.limits import Limits
from cattree.params import TrainOptions
from tests.engine.helpers import fit, labels, make_table

TRIALS = 300
HEADLINE = {
    0: {"rmse", "mae", "r2"},
    2: {"accuracy", "log_loss", "brier", "auc", "precision", "recall", "average_precision"},
    3: {"accuracy", "log_loss", "brier", "auc"},
}


def target_of(n_classes):
    table = {"x": [1, 2, 3], "y": labels(np.arange(3) % n_classes) if n_classes else [0.5, 1, 2]}
    return read_training(table, TrainOptions(target="y"), Limits()).target


def drawn(random, n_rows, n_classes, split):
    """Rows with the answers of a fixed model. Rows of a group, or close in time, err alike."""
    known, unknown = random.normal(size=(2, n_rows))
    times = groups = None
    if "group" in split:
        groups = np.repeat(np.arange(n_rows), random.integers(2, 19, n_rows))[:n_rows]
        known, unknown = np.array([known, unknown]) + random.normal(size=(2, n_rows))[:, groups]
    if "time" in split:
        times = np.arange(n_rows) // 2.0
        unknown += np.convolve(random.normal(size=n_rows + 15), np.ones(16) / 4, "valid")
    if n_classes:
        chance = 1 / (1 + np.exp(0.5 - 1.2 * known))
        y, answers = (known + unknown > 0.5).astype(float), np.column_stack([1 - chance, chance])
    else:
        y, answers = known + unknown, known[:, None]
    return Examples(CodeTable.of(np.empty((0, n_rows))), y, np.ones(n_rows), times, groups), answers


def measured(target, rows, answers, n_table_rows):
    constants = best_constant(target, rows, len(answers))
    held_out = HeldOut(rows, answers, constants)
    return measure(target, held_out, n_table_rows, np.random.default_rng(0)).scores


def coverage(n_classes, split, draw):
    """For each metric, the share of trials whose interval holds the score on very many rows."""
    target = target_of(n_classes)
    truth = scores_of(target, *drawn(np.random.default_rng(0), 300_000, n_classes, split))
    random, n_covered = np.random.default_rng(1), dict.fromkeys(HEADLINE[n_classes], 0)
    for _ in range(TRIALS):
        for name, (low, high) in measured(target, *draw(random), 2000)["intervals"].items():
            n_covered[name] += low <= truth[name] <= high
    return {name: count / TRIALS for name, count in n_covered.items()}


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("split", ["random", "group", "time", "time_and_group"])
def test_intervals_cover_the_true_score(split, n_classes):
    def draw(random):
        if split != "random" or not n_classes:
            return drawn(random, 300, n_classes, split)
        rows, answers = drawn(random, 2000, n_classes, split)
        stratified = np.argsort(rows.y, kind="stable")[np.arange(300) * 2000 // 300 + 3]
        return rows.take(stratified), answers[stratified]

    found = coverage(n_classes, split, draw)
    assert all(0.9 <= share <= 0.99 for share in found.values()), found


def test_intervals_that_took_no_account_of_groups_would_be_too_narrow():
    def draw(random):
        rows, answers = drawn(random, 300, 0, "group")
        return Examples(rows.codes, rows.y, rows.weights), answers

    assert max(coverage(0, "group", draw).values()) < 0.85


@pytest.mark.parametrize("n_classes", HEADLINE)
@pytest.mark.parametrize(
    ("roles", "split"),
    [
        ({}, "random"),
        ({"time": "t"}, "time"),
        ({"group": "g"}, "group"),
        ({"time": "t", "group": "g"}, "time_and_group"),
    ],
)
def test_a_score_names_its_split_and_lies_within_its_intervals(roles, split, n_classes):
    table = make_table(0, 600, n_classes) | {"t": list(range(600)), "g": [*range(100)] * 6}
    model = fit(table, {"pruning": "none", "max_depth": 3}, **roles)
    scores = model.metrics["held_out"]
    assert (scores["split"], model.time, model.group) == (split, *map(roles.get, ("time", "group")))
    assert scores["intervals"].keys() == scores["baseline"].keys() - {"rows"} == HEADLINE[n_classes]
    for name, (low, high) in scores["intervals"].items():
        assert low < scores[name] < high, name


def test_the_baseline_answers_the_shares_of_the_classes():
    table = {"x": list(range(400)), "y": ["yes"] * 80 + ["no"] * 320}
    held_out = fit(table, {"validation_fraction": 0.25}).metrics["held_out"]
    assert held_out["baseline"] == approx(
        {
            "rows": 100,
            "accuracy": 0.8,
            "log_loss": -0.8 * np.log(0.8) - 0.2 * np.log(0.2),
            "brier": 2 * 0.8 * 0.2,
            "auc": 0.5,
            "precision": None,
            "recall": 0,
            "average_precision": 0.2,
        }
    )


def test_the_baseline_is_the_weighted_mean_of_the_fitted_rows_alone():
    fitted = Examples(CodeTable.of(np.empty((0, 2))), np.array([0.0, 4.0]), np.array([3.0, 1.0]))
    rows = Examples(CodeTable.of(np.empty((0, 2))), np.array([4.0, 6.0]), np.ones(2))
    held_out = HeldOut(rows, rows.y[:, None], best_constant(target_of(0), fitted, 2))
    baseline = measure(target_of(0), held_out, 4, np.random.default_rng(0)).scores["baseline"]
    assert baseline == approx({"rows": 2, "rmse": 17**0.5, "mae": 4, "r2": -16})


def test_a_perfect_score_is_not_taken_for_certain():
    y = np.arange(40) % 2
    rows = Examples(CodeTable.of(np.empty((0, 40))), y.astype(float), np.ones(40))
    intervals = measured(target_of(2), rows, np.eye(2)[y], 300)["intervals"]
    assert intervals["accuracy"] == approx([40 / (40 + 1.96**2), 1])
    assert intervals["recall"] == approx([20 / (20 + 1.96**2), 1])


def test_a_single_group_gives_no_interval():
    rows = Examples(
        CodeTable.of(np.empty((0, 20))), np.arange(20.0), np.ones(20), groups=np.full(20, 7)
    )
    scores = measured(target_of(0), rows, np.zeros((20, 1)), 100)
    assert scores["intervals"] == dict.fromkeys(HEADLINE[0])
