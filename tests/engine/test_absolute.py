"""`params.loss: absolute` predicts a median, whatever a few targets say."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import mean_absolute_error

import cattree
from cattree.losses.absolute import Absolute
from cattree.losses.loss import Scored
from tests.engine.test_losses import gradients_at

PARAMS = {"algorithm": "boosting", "loss": "absolute", "learning_rate": 0.1}


def table(n_rows, seed=0):
    """A number, an encoded column and a word each move the median, and the noise is skewed."""
    random = np.random.default_rng(seed)
    x, shop = random.uniform(0, 10, n_rows), random.integers(0, 40, n_rows)
    is_large, fillers = random.random(n_rows) < 0.5, random.integers(0, 300, (n_rows, 3))
    notes = [
        f"a {'large' if large else 'small'} one with w{a} and w{b} near w{c}"
        for large, (a, b, c) in zip(is_large, fillers, strict=True)
    ]
    medians = x + 2 * (shop % 5) + 8 * is_large
    y = medians + 2 * (random.exponential(size=n_rows) - np.log(2))
    rows = pd.DataFrame({"x": x, "shop": [f"s{at}" for at in shop], "note": notes, "y": y})
    return rows, medians


@pytest.mark.kernel
def test_gradients_match_finite_differences_away_from_the_corner():
    loss, y = Absolute(), np.array([-3.0, 0.5, 40.0])
    for row in range(3):
        scored = Scored(y[row : row + 1], np.array([1.7]), np.zeros((1, 1)))
        below, above = (loss.total(scored._replace(scores=scored.scores + s)) for s in (-0.1, 0.1))
        assert gradients_at(loss, scored).descents[0, 0] == approx((below - above) / 0.2)


def test_it_predicts_the_median_and_reports_the_absolute_error():
    model, (new, medians) = cattree.train(table(1500)[0], target="y", params=PARAMS), table(500, 1)
    found = model.explain(new)
    assert np.median(found.predictions - medians) == approx(0, abs=0.3)  # The mean is 0.61 higher.
    assert found.quantiles is None
    assert found.base_value + found.contributions.sum(axis=(1, 2)) == approx(found.predictions)
    scores = model.evaluate(new).metrics
    assert scores["deviance"] == approx(mean_absolute_error(new.y, found.predictions))
    assert "coverage" not in scores
    assert min(model._trained.diagnostics["curve"]) == approx(scores["mae"], rel=0.25)


def test_outliers_spoil_neither_leaves_nor_encoders_nor_text_scores():
    (rows, _), (new, medians) = table(1500), table(500, 1)
    rows.loc[::20, "y"] = 1e9
    model = cattree.train(rows, target="y", params=PARAMS)
    assert mean_absolute_error(medians, model.predict(new).predictions) < 1.2  # A constant has 5.
    assert not model.warnings


def test_it_reaches_a_group_that_is_far_from_the_rest():
    x = np.arange(1000) % 10
    y = np.where(x == 0, 1e6, 1) * (5 + np.sin(np.arange(1000)))
    model = cattree.train({"x": x, "y": y}, target="y", params=PARAMS)
    assert model.predict({"x": [0, 1]}).predictions == approx([5e6, 5], rel=0.1)


def test_a_single_tree_refuses_it():
    with pytest.raises(cattree.InputError, match="needs algorithm 'boosting'"):
        cattree.train(table(20)[0], target="y", params={"loss": "absolute"})
