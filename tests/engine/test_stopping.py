"""How boosting chooses its rate and number of trees, and how many it grows on the way."""

import numpy as np
import pytest
from pytest import approx

from cattree.boosting import learner, trials
from cattree.boosting.booster import Booster
from cattree.boosting.stopping import FoldBoosters
from tests.engine.helpers import fit, labels, make_table

BOOSTING = {"algorithm": "boosting"}
ONE_FOLD = 12_000  # rows


@pytest.fixture
def boosters(monkeypatch):
    """Every booster that is made, with its params and its training and validation rows."""
    made, construct = [], Booster.__init__

    def record(self, problem, params, examples, validation):
        construct(self, problem, params, examples, validation)
        self.problem, self.params, self.rows, self.tested = problem, params, examples, validation
        made.append(self)

    monkeypatch.setattr(Booster, "__init__", record)
    return made


def crossed_table(n_rows):
    """Only the pair of columns says anything of y."""
    random = np.random.default_rng(0)
    a, b = random.integers(12, size=(2, n_rows))
    y = random.normal(size=(12, 12))[a, b] + random.normal(size=n_rows)
    return {"a": labels(a), "b": labels(b), "t": list(range(n_rows)), "y": y.tolist()}


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_quick_fit_chooses_and_a_draft_is_measured(boosters, n_classes):
    model = fit(make_table(0, ONE_FOLD, n_classes, levels=(), numbers=(50, 50)), BOOSTING)
    quick, draft, final = boosters
    assert [each.params.learning_rate for each in boosters] == [0.2, 0.1, 0.03]
    assert model.params["learning_rate"] == 0.03
    assert model.params["n_trees"] == model.tree()["n_trees"] == len(final.trees)
    best = np.argmin(quick.losses) + 1
    assert len(quick.trees) == best + max(20, best // 2)
    assert len(final.trees) == 10 * best
    assert len(draft.trees) == approx(len(final.trees) * 0.3, abs=0.5)
    assert set(draft.rows.weights) == {*quick.rows.weights, *quick.tested.weights}
    assert len(draft.rows.y) + model.metrics["held_out"]["rows"] == len(final.rows.y) == ONE_FOLD


@pytest.mark.parametrize(
    ("params", "rates"),
    [
        ({"learning_rate": 0.02}, [0.2, 0.1, 0.02]),
        ({"learning_rate": 0.3}, [0.3] * 3),
        ({"learning_rate": 0.07, "early_stopping_rounds": 5}, [0.07, 0.1, 0.07]),
        ({"learning_rate": 0.05, "n_trees": 9}, [0.05] * 2),
    ],
)
def test_the_callers_rate_and_patience_are_kept(boosters, params, rates):
    model = fit(make_table(0, ONE_FOLD, 2, levels=(), numbers=(9,)), {**BOOSTING, **params})
    assert [each.params.learning_rate for each in boosters] == rates
    assert params.items() <= model.params.items()


def test_a_long_fit_takes_a_higher_rate_unless_it_is_set(monkeypatch):
    monkeypatch.setattr("cattree.boosting.rates._LONG_FIT", 20)
    table = make_table(0, 300, 0, levels=(), numbers=(9,))
    free, fixed = (fit(table, {**BOOSTING, "learning_rate": rate}).params for rate in (None, 0.03))
    assert free["n_trees"] == 20 < fixed["n_trees"]
    assert free["learning_rate"] * 20 == approx(0.03 * fixed["n_trees"], rel=0.02)


@pytest.mark.parametrize("rate", [0.01, 0.0001])
def test_a_low_rate_adds_no_trees_past_the_most(boosters, monkeypatch, rate):
    monkeypatch.setattr("cattree.boosting.defaults._MOST_TREES", 40)
    table = {"x": [0, 1, 2] * 100, "y": [0.5, 7.5, 2.5] * 100}
    assert fit(table, {**BOOSTING, "learning_rate": rate}).params["n_trees"] == 40
    draft = boosters[-2]
    assert draft.params.learning_rate * len(draft.trees) == approx(rate * 40)


def test_a_target_without_noise_stops_the_quick_fit(boosters):
    table = {"x": [0, 1, 2] * 100, "y": [0.5, 7.5, 2.5] * 100}
    model = fit(table, BOOSTING)
    assert len(boosters[0].trees) < 100
    assert model.predict(table).predictions == approx(table["y"], abs=1e-4)


def test_a_run_that_is_resumed_equals_one_made_at_once(boosters):
    fit(make_table(1, 300, 2, levels=(), numbers=(50, 50)), {**BOOSTING, "max_leaves": 5})
    tested = [each for each in boosters if each.tested]
    folds, params = [(each.rows, each.tested) for each in tested], tested[0].params
    at_once, resumed = (FoldBoosters(tested[0].problem, folds, lambda _: params) for _ in range(2))
    resumed.run(7, 3, n_folds=2)
    assert len(resumed.boosters) == 2
    assert resumed.run(500, 20).tolist() == at_once.run(500, 20).tolist()


@pytest.mark.parametrize(("n_factors", "max_leaves"), [(1, 4), (3, 9)])
def test_shallow_trees_are_kept_where_they_win(n_factors, max_leaves):
    random = np.random.default_rng(0)
    x = random.uniform(0.1, 1, (4, 1600)) * random.choice([-1, 1], (4, 1600), p=[0.4, 0.6])
    y = np.sign(x[:n_factors].prod(axis=0)) + random.normal(size=1600)
    table = {**{f"x{at}": values.tolist() for at, values in enumerate(x)}, "y": y.tolist()}
    assert fit(table, BOOSTING).params["max_leaves"] == max_leaves


def test_many_classes_take_a_higher_rate():
    table = make_table(0, 200, 40, levels=(), numbers=(9,))
    n_classes = len(set(table["y"]))
    params = fit(table, {**BOOSTING, "n_trees": 200, "validation_fraction": 0}).params
    assert params["learning_rate"] == approx(0.03 * (n_classes / 10) ** 0.5, abs=1e-3)
    assert n_classes > 20


def test_the_winning_trial_goes_on_to_stop_the_fit(boosters):
    model = fit(crossed_table(ONE_FOLD), BOOSTING, ignore=["t"])
    assert model.params["encoding"]["combinations"] == [["a", "b"]]
    _plain, combined, _draft, _final = boosters
    assert model._trained.diagnostics["curve"] == approx(
        np.sqrt(2 * np.array(combined.losses) / len(combined.tested.y))
    )


def test_combinations_that_lose_on_two_folds_are_not_tried_on_the_rest(boosters, monkeypatch):
    def useless(problem, examples, params, defaults):
        return trials.combining(problem, params, [(0, 1)])

    monkeypatch.setattr(trials, "with_combinations", useless)
    x = np.random.default_rng(0).integers(40, size=(2, 600))
    table = {"a": labels(x[0] % 3), "b": labels(x[1]), "y": (x[0] % 3 / 2).tolist()}
    model = fit(table, {**BOOSTING, "max_leaves": 5})
    assert model.params["encoding"]["combinations"] == []
    tried = [bool(each.params.encoding.combinations) for each in boosters if each.tested]
    assert (tried.count(True), tried.count(False)) == (2, 5)


@pytest.mark.parametrize("time", [None, "t"])
def test_a_sample_of_a_large_table_judges_combinations(boosters, monkeypatch, time):
    monkeypatch.setattr(trials, "_MOST_ROWS", 1500)
    monkeypatch.setattr(learner, "folds_to_decide_on", lambda problem, examples: [])
    model = fit(crossed_table(3000), BOOSTING, time=time, features=["a", "b"])
    assert model.params["encoding"]["combinations"] == [["a", "b"]]
    plain, combined, quick, _draft, _final = boosters
    assert len(combined.rows.y) == len(plain.rows.y) == 1500 < len(quick.rows.y)
    assert set(combined.rows.y) < set(quick.rows.y)
    if time:
        assert combined.rows.y.tolist() == quick.rows.y[-1500:].tolist()
