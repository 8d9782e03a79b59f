"""`params.quantiles`: the loss, its leaves, and what a model of quantiles answers."""

import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import mean_pinball_loss

import cattree
from cattree.losses.loss import Leaves, Scored
from cattree.losses.pinball import Pinball
from cattree.losses.weighted_quantile import weighted_quantiles
from cattree.sklearn import CatTreeRegressor
from tests.engine.test_losses import gradients_at

LEVELS = [0.1, 0.5, 0.9]


def table(n_rows, seed=0):
    """The noise is normal, and three times as wide in one kind of row."""
    random = np.random.default_rng(seed)
    x, kind = random.uniform(0, 10, n_rows), random.choice(["calm", "wild"], n_rows)
    y = 2 * x + random.normal(0, np.where(kind == "wild", 3, 1))
    return pd.DataFrame({"x": x, "kind": kind, "noise": random.random(n_rows), "y": y})


def train(rows, options=None, **params):
    params = {"algorithm": "boosting", "quantiles": LEVELS, "n_trees": 60, **params}
    return cattree.train(rows, target="y", params=params, **(options or {}))


@pytest.fixture(scope="module")
def model():
    return train(table(3000), n_trees=None, learning_rate=0.1)


@pytest.mark.kernel
def test_a_quantile_of_equal_weights_is_weibulls():
    random, levels = np.random.default_rng(0), [0.01, 0.1, 0.5, 0.77, 0.99]
    for size in [*range(1, 30), 1000]:
        for values in (random.normal(size=size), random.integers(0, 4, size)):
            expected = np.quantile(values, levels, method="weibull")
            assert weighted_quantiles(values, np.full(size, 0.3), levels) == approx(expected)


@pytest.mark.kernel
def test_a_weighted_quantile_is_within_a_row_of_its_level():
    random = np.random.default_rng(1)
    for level in random.random(100):
        values, weights = random.integers(0, 300, 200), random.uniform(0.5, 2, 200) ** 3
        (found,) = weighted_quantiles(values, weights, [level])
        slack = 2 * weights.max()
        assert weights[values < found].sum() - slack <= level * weights.sum()
        assert weights[values <= found].sum() + slack >= level * weights.sum()


@pytest.mark.kernel
def test_gradients_match_finite_differences_away_from_the_corner():
    random, loss = np.random.default_rng(2), Pinball([0.9, 0.2])
    for target in (-9.0, -1.8, 2.0, 9.0):  # the second and third lie between two quantiles
        scores = np.array([[0.0, -3.6, 4.0]]) + random.normal(0, 0.01, 3)
        scores[0, 1 + (target < 0)] *= 0.01
        scored = Scored(np.array([target]), random.uniform(0.5, 2, 1), scores)
        below, above = (
            np.array([loss.total(scored._replace(scores=scores + move)) for move in moves])
            for moves in np.multiply.outer([-1e-4, 1e-4], np.eye(3))
        )
        # The total is a mean over the levels.
        assert gradients_at(loss, scored).descents[0] / 3 == approx((below - above) / 2e-4)


@pytest.mark.kernel
def test_a_leaf_takes_the_quantiles_of_its_residuals():
    random, loss = np.random.default_rng(3), Pinball([0.25, 0.8])
    scored = Scored(random.normal(size=90), np.full(90, 2.0), random.normal(0, 0.1, (90, 3)))
    loss.start(10 * scored.y, scored.weights)
    rows, bounds = random.permutation(90).astype(np.uint32), np.array([[0, 0], [0, 7], [7, 80]])
    split, *leaves = loss.leaf_values(scored, Leaves(rows, bounds, None, None), 4.0)
    assert not split.any()
    for values, (start, stop) in zip(leaves, bounds[1:], strict=True):
        residuals = (scored.y[:, None] - scored.scores)[rows[start:stop]]
        expected = np.quantile(residuals, [0.5, 0.25, 0.8], axis=0, method="weibull").diagonal()
        assert values == approx(expected * len(residuals) / (len(residuals) + 2))


def test_quantiles_follow_the_spread_of_each_row(model):
    answer = model.predict([{"x": 5, "kind": kind, "noise": 0.5} for kind in ("calm", "wild")])
    assert answer.quantile_levels == LEVELS
    assert answer.predictions == answer.quantiles[:, 1].tolist()
    assert answer.quantiles == approx(10 + np.outer([1, 3], [-1.28, 0, 1.28]), abs=0.9)


def test_the_metrics_are_scikit_learns(model):
    rows = table(2000, seed=1)
    by_level = list(zip(LEVELS, model.predict(rows).quantiles.T, strict=True))
    scores = model.evaluate(rows).metrics
    losses = [mean_pinball_loss(rows.y, own, alpha=level) for level, own in by_level]
    assert scores["pinball"] == approx(np.mean(losses))
    assert scores["coverage"] == approx([(rows.y <= own).mean() for _, own in by_level])
    assert scores["coverage"] == approx(LEVELS, abs=0.04)

    held_out = model.metrics["held_out"]
    low, high = held_out["intervals"]["pinball"]
    assert low < held_out["pinball"] < high < held_out["baseline"]["pinball"]
    constant = [mean_pinball_loss(rows.y, 0 * rows.y + rows.y.quantile(p), alpha=p) for p in LEVELS]
    assert held_out["baseline"]["pinball"] == approx(np.mean(constant), rel=0.1)
    assert "at level 0.9" in " ".join(model.describe().split())


def test_held_out_rows_widen_quantiles_that_overfit():
    rows, new = table(1200), table(2000, seed=1)
    overfit = {"n_trees": 150, "learning_rate": 0.3, "max_leaves": 20}

    def share_between(model):
        low, _, high = model.evaluate(new).metrics["coverage"]
        return high - low

    assert share_between(train(rows, **overfit, validation_fraction=0)) < 0.68
    assert share_between(train(rows, **overfit, validation_fraction=0.3)) == approx(0.8, abs=0.06)


def test_close_levels_never_cross_and_the_medians_contributions_add_up():
    levels = [0.51, 0.05, 0.49, 0.48, 0.52, *np.linspace(0.6, 0.99, 10)]
    model, rows = train(table(300), quantiles=levels, learning_rate=0.5), table(300, seed=1)
    raw = model._trained.predictor.predict(model._schema.read(rows, strict=False)[0])
    assert (raw[:, 3] > raw[:, 0]).any()  # level 0.49, before it is held back

    found = model.explain(rows)
    assert found.quantile_levels == sorted(levels) == model.params["quantiles"]
    with_median = np.insert(found.quantiles, 3, found.predictions, axis=1)
    assert (np.diff(with_median) >= 0).all()
    assert (found.scale, found.contributions.shape) == ("target", (300, 1, 3))
    assert found.base_value + found.contributions.sum(axis=(1, 2)) == approx(found.predictions)
    assert len(model.tree()["offset"]) == len(model.tree()["nodes"][0]["value"]) == 1


def test_every_level_obeys_a_constraint():
    rows = table(600)
    model = train(rows.assign(y=rows.y - 9 * np.sin(rows.x)), monotone={"x": "increasing"})
    for row in table(10, seed=1).to_dict("records"):
        quantiles = model.predict([row | {"x": x} for x in np.linspace(-1, 11, 200)]).quantiles
        assert (np.diff(quantiles, axis=0) >= 0).all()
        assert (quantiles[-1] > quantiles[0] + 5).all()


def test_weights_count_and_a_few_whole_numbers_are_no_classes():
    rows = [{"x": 0, "y": y, "w": 6 if y == 4 else 1} for y in [0, 1, 2, 3, 4] * 200]
    answer = train(rows, {"weight": "w"}, quantiles=[0.25, 0.5]).predict([{"x": 0}])
    assert answer.quantiles[0] == approx([2, 4], abs=0.1)


def test_quantiles_are_totals_for_the_exposure():
    rows = table(300).assign(years=2.0)
    model = train(rows, {"exposure": "years"})
    once, twice = (model.explain(rows.assign(years=years)) for years in (2.0, 4.0))
    assert twice.quantiles == approx(2 * once.quantiles)
    assert twice.base_value + twice.contributions.sum(axis=(1, 2)) == approx(twice.predictions)
    assert model.evaluate(rows).metrics["coverage"] == approx(LEVELS, abs=0.1)


def test_a_saved_model_is_the_same_for_any_threads_and_keeps_its_levels():
    rows, files = table(12_000), [io.BytesIO(), io.BytesIO()]
    for threads, file in enumerate(files, 1):
        (model := train(rows, n_trees=8, threads=threads)).save(file)
    assert files[0].getvalue() == files[1].getvalue()
    loaded = cattree.load(io.BytesIO(files[0].getvalue()))
    assert (loaded.predict(rows).quantiles == model.predict(rows).quantiles).all()


@pytest.mark.parametrize("y", [[7.5], [7.5] * 200])
def test_a_constant_target_is_every_quantile(y):
    model = train({"x": list(range(len(y))), "y": y})
    assert model.predict([{"x": 3}]).quantiles.tolist() == [[7.5] * 3]


def test_the_estimator_predicts_quantiles():
    rows, keywords = table(200), {"algorithm": "boosting", "n_trees": 60}
    X = rows[["kind", "noise", "x"]]
    estimator = CatTreeRegressor(**keywords, params={"quantiles": LEVELS}).fit(X, rows.y)
    assert (estimator.predict_quantiles(X) == train(rows).predict(X).quantiles).all()
    assert (estimator.predict(X) == estimator.predict_quantiles(X)[:, 1]).all()
    with pytest.raises(ValueError, match="has no quantiles"):
        CatTreeRegressor().fit(X, rows.y).predict_quantiles(X)


@pytest.mark.parametrize(
    ("params", "options", "words"),
    [
        ({"algorithm": "tree"}, {}, "quantiles need algorithm 'boosting'"),
        ({"loss": "poisson"}, {}, "remove loss 'poisson'"),
        ({"quantiles": [0.1, 0.1]}, {}, "repeats a level"),
        ({"quantiles": [10, 90]}, {}, "quantiles.*less than 1"),
        ({"quantiles": [0]}, {}, "quantiles.*greater than 0"),
        ({"quantiles": []}, {}, "quantiles.*at least 1"),
        ({}, {"task": "classification"}, "quantiles does not apply to classification"),
        ({}, {"target": "kind"}, "kind"),
    ],
)
def test_what_cannot_work_is_refused(params, options, words):
    params = {"algorithm": "boosting", "quantiles": LEVELS, **params}
    with pytest.raises(cattree.InputError, match=words):
        cattree.train(table(20), **{"target": "y", **options}, params=params)
