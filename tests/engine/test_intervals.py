"""Prediction intervals hold their share of new targets, and are narrow where the model is sure."""

import io
import pickle

import joblib
import numpy as np
import pytest
from pytest import approx

import cattree
from cattree.scoring.intervals import Calibration
from cattree.scoring.spread import Spread
from cattree.sklearn import CatTreeRegressor
from tests.engine.helpers import file_of
from tests.engine.make_stored_models import FOLDER

TREE = {"max_depth": 4, "pruning": "none", "smoothing": 0, "min_samples_leaf": 30}
BOOSTING = {"algorithm": "boosting", "n_trees": 20, "learning_rate": 0.3, "max_leaves": 4}
both_algorithms = pytest.mark.parametrize("params", [TREE, BOOSTING], ids=["tree", "boosting"])


def table(seed, n_rows, target):
    random = np.random.default_rng(seed)
    x, shop = random.random(n_rows), random.choice(["calm", "wild"], n_rows)
    return {"x": x, "shop": shop, "y": target(random, x, shop == "wild")}


def noisier_in_one_shop(random, x, is_wild):
    return 10 * x + random.normal(0, np.where(is_wild, 5, 1))


def prices(random, x, is_wild):
    return np.exp(4 * x + random.normal(0, 0.3, len(x)))


def claims(random, x, is_wild):
    return random.poisson(0.02 + 0.4 * x**3)


def fit(rows, params=TREE, **options):
    params = {"validation_fraction": 0.4, **params}
    return cattree.train(rows, target="y", task="regression", params=params, **options)


def covered(model, rows, level=0.9):
    """Whether each row's interval holds its target, and the intervals."""
    answer = model.predict(rows, interval=level)
    low, high = answer.intervals.T
    assert ((low <= answer.predictions) & (answer.predictions <= high)).all()
    return (low <= rows["y"]) & (rows["y"] <= high), answer.intervals


@pytest.fixture(scope="module")
def model():
    return fit(table(0, 2000, noisier_in_one_shop))


@both_algorithms
@pytest.mark.parametrize("level", [0.5, 0.9, 0.98])
def test_the_level_holds_in_each_shop_and_the_calm_one_gets_narrow_intervals(params, level):
    new = table(1, 4000, noisier_in_one_shop)
    hits, intervals = covered(fit(table(0, 6000, noisier_in_one_shop), params), new, level)
    is_wild, widths = new["shop"] == "wild", np.diff(intervals)
    margin = 0.1 * (level * (1 - level)) ** 0.5
    assert hits.mean() == approx(level, abs=margin)
    assert [hits[is_wild].mean(), hits[~is_wild].mean()] == approx([level] * 2, abs=2 * margin)
    assert widths[is_wild].mean() > 3 * widths[~is_wild].mean()


@pytest.mark.parametrize(
    "params",
    [TREE, BOOSTING, {**BOOSTING, "loss": "absolute"}, {**BOOSTING, "quantiles": [0.2, 0.8]}],
    ids=["tree", "boosting", "absolute", "quantiles"],
)
def test_prices_get_positive_intervals_that_grow_with_them(params):
    new = table(1, 5000, prices)
    hits, intervals = covered(fit(table(0, 8000, prices), params), new)
    assert hits.mean() == approx(0.9, abs=0.025)
    assert hits[np.argsort(new["x"])].reshape(5, -1).mean(axis=1).min() > 0.8
    assert intervals.min() > 0
    widths = np.diff(intervals)
    assert widths[new["x"] > 0.8].mean() > 8 * widths[new["x"] < 0.2].mean()


@both_algorithms
def test_counts_that_are_mostly_zero_keep_zero_in_their_intervals(params):
    new = table(1, 5000, claims)
    hits, intervals = covered(fit(table(0, 8000, claims), params), new)
    assert hits[new["y"] == 0].all()
    assert 0.88 < hits.mean() < 0.97
    assert hits[new["x"] > 0.8].mean() > 0.8
    assert intervals[new["x"] < 0.2, 1].mean() < 0.5 < intervals[new["x"] > 0.8, 1].mean()


@pytest.mark.parametrize(
    "params",
    [TREE, *({**BOOSTING, "loss": loss} for loss in ("poisson", "tweedie", "gamma"))],
    ids=["tree", "poisson", "tweedie", "gamma"],
)
def test_with_exposure_the_interval_is_for_the_rows_total(params):
    def policies(seed):
        random = np.random.default_rng(seed)
        x, years = random.random(5000), np.exp(random.uniform(-2, 3, 5000))
        mean = years * (1 + 4 * x)
        y = random.gamma(3, mean / 3) if params.get("loss") == "gamma" else random.poisson(mean)
        return {"x": x, "years": years, "y": y}

    new = policies(1)
    hits, intervals = covered(fit(policies(0), params, exposure="years"), new)
    assert hits.mean() == approx(0.9, abs=0.03)
    assert hits[np.argsort(new["years"])].reshape(5, -1).mean(axis=1).min() > 0.8
    assert intervals.min() > 0 if params.get("loss") == "gamma" else intervals.min() == 0


def test_with_time_the_interval_is_a_forecasts():
    def days(start, stop):
        day = np.arange(start, stop)
        return {"day": day, "y": day / 20 + np.random.default_rng(start).normal(size=len(day))}

    params, later = {**TREE, "validation_fraction": 0.15}, days(2000, 2300)
    assert covered(fit(days(0, 2000), params, time="day"), later)[0].mean() > 0.85
    assert covered(fit(days(0, 2000), params), later)[0].mean() < 0.5


def test_with_group_the_interval_holds_for_new_groups():
    def patients(seed, count):
        random, patient = np.random.default_rng(seed), np.arange(count).repeat(20)
        height, level = random.normal(size=(2, count))[:, patient]
        return {
            "patient": patient,
            "height": height,
            "y": level + random.normal(0, 0.2, 20 * count),
        }

    params, new = {**TREE, "max_depth": None, "min_samples_leaf": 5}, patients(1, 500)
    assert covered(fit(patients(0, 150), params, group="patient"), new)[0].mean() > 0.85
    assert covered(fit(patients(0, 150), params, ignore=["patient"]), new)[0].mean() < 0.5


def test_the_level_is_a_share_of_the_weight():
    def weighted(seed):
        random = np.random.default_rng(seed)
        is_heavy = random.random(4000) < 0.5
        y = random.normal(0, np.where(is_heavy, 5, 1))
        return {"x": random.random(4000), "w": np.where(is_heavy, 20, 1), "y": y}

    new = weighted(1)
    hits, _ = covered(fit(weighted(0), weight="w"), new)
    assert np.average(hits, weights=new["w"]) == approx(0.9, abs=0.035)


@pytest.mark.parametrize(("level", "ends"), [(0.9, [-9, 9]), (0.8, [-8, 8]), (0.75, [-8, 8])])
def test_the_ends_are_the_conformal_ranks_of_the_errors(level, ends):
    errors = np.random.default_rng(0).permutation(19) - 9.0
    calibration = Calibration(Spread(0, 1, []), np.zeros(19), errors, np.ones(19), -99, 99, False)
    assert not calibration.shortfall(level)
    assert calibration.intervals(np.zeros((1, 1)), np.zeros(1), level).tolist() == [ends]


def ratings(random, x, is_wild):
    return np.clip(np.round(12 * x + random.normal(0, 1 + is_wild)), 1, 10)


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
@pytest.mark.parametrize("target", [noisier_in_one_shop, prices, claims, ratings])
def test_a_higher_levels_interval_holds_a_lower_ones(target, options):
    rows, new = (table(seed, 3000, target) | {"day": np.arange(3000)} for seed in (0, 1))
    model = fit(rows, BOOSTING, **options)
    ends = np.array([covered(model, new, level)[1] for level in np.linspace(0.002, 0.998, 60)])
    assert (np.diff(ends * (-1, 1), axis=0) >= 0).all()


def test_a_level_too_high_for_a_band_is_taken_from_all_the_rows():
    model, new = fit(table(0, 12_000, prices)), table(1, 40_000, prices)
    assert covered(model, new, 0.999)[0].mean() > 0.998


def test_a_rows_interval_depends_on_that_row_alone(model):
    rows = [{"x": 0.5, "shop": "calm"}, {"x": 1e9, "shop": "never seen"}, {}]
    together = model.predict(rows, interval=0.9)
    assert np.isfinite(together.intervals).all()
    for row, ends in zip(rows, together.intervals, strict=True):
        assert (model.predict([row], interval=0.9).intervals == ends).all()
    assert (model.explain(rows, interval=0.9).intervals == together.intervals).all()
    plain = model.predict(rows)
    assert (plain.predictions, plain.intervals) == (together.predictions, None)


@pytest.mark.parametrize(
    "y", [np.full(400, 7.0), np.arange(400) % 2 * 1e90, np.arange(400) % 2 - 5]
)
def test_a_target_that_is_fitted_exactly_is_always_held(y):
    rows = {"x": np.arange(400) % 2, "empty": np.full(400, np.nan), "y": y}
    assert covered(fit(rows), rows)[0].all()


def test_the_spread_reads_the_right_feature_once_unused_ones_are_dropped():
    random = np.random.default_rng(0)
    when = np.datetime64("2024-01-01T00") + random.integers(0, 24 * 700, 6000).astype("m8[h]")
    is_night = when.astype(int) % 24 < 6
    rows = {"when": when, "y": 50 * is_night + random.normal(0, np.where(is_night, 6, 1))}
    widths = np.diff(covered(fit(rows, {**TREE, "max_depth": 1}), rows)[1])
    assert widths[is_night].mean() > 4 * widths[~is_night].mean()


def test_the_estimator_gives_the_models_intervals():
    rows = table(0, 400, prices)
    regressor = CatTreeRegressor(params=TREE).fit(X := rows["x"][:, None], rows["y"])
    predictions, intervals = pickle.loads(pickle.dumps(regressor)).predict(X, interval=0.8)
    assert (predictions == regressor.predict(X)).all()
    assert (intervals == regressor.model_.predict({"x0": rows["x"]}, interval=0.8).intervals).all()


@pytest.mark.parametrize("level", [0, 1, 90, 1.0, -0.5, float("nan"), True, "0.9"])
def test_a_level_must_lie_between_0_and_1(model, level):
    with pytest.raises(cattree.InputError, match="interval must be a number between 0 and 1"):
        model.predict([{}], interval=level)


def test_too_few_rows_say_what_to_do(model):
    small = fit(table(0, 40, prices))
    with pytest.raises(cattree.InputError, match=r"needs 19 .* kept 16\. .* at most 0\.8823\. Or"):
        small.predict([{}], interval=0.9)
    assert small.predict([{}], interval=0.8823).intervals.shape == (1, 2)
    unmeasured = fit(table(0, 400, prices), {**TREE, "validation_fraction": 0})
    with pytest.raises(cattree.InputError, match=r"kept 0\. Train .*validation_fraction"):
        cattree.load(io.BytesIO(file_of(unmeasured))).predict([{}], interval=0.5)
    with pytest.raises(cattree.InputError, match=r"at most 0\.9975\.$"):
        model.predict([{}], interval=0.99999)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("format-1-regression-tree", r"Release 0\.1\.0 .* Train it again"),
        ("format-1-boosted-regression", r"Release 0\.1\.0 .* Train it again"),
        ("format-2-tree", "needs a regression"),
    ],
)
def test_an_old_model_or_a_classifier_is_refused(name, words):
    with pytest.raises(cattree.InputError, match=words):
        cattree.load(FOLDER / f"{name}.joblib").predict([{}], interval=0.9)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored, factor: stored.update(errors=stored["errors"][1:]),
        lambda stored, factor: stored.update(errors=stored["errors"] * np.nan),
        lambda stored, factor: stored.update(weights=-stored["weights"]),
        lambda stored, factor: stored.update(predictions=stored["predictions"][::-1]),
        lambda stored, factor: stored.update(least=np.inf),
        lambda stored, factor: stored.pop("clustered"),
        lambda stored, factor: stored["spread"].update(power=np.nan),
        lambda stored, factor: factor.update(feature=2),
        lambda stored, factor: factor.update(feature=1.0),
        lambda stored, factor: factor.update(edges=factor["edges"][::-1]),
        lambda stored, factor: factor.update(values=factor["values"][1:]),
        lambda stored, factor: factor.update(values=factor["values"] * 0),
    ],
)
def test_a_damaged_calibration_is_refused(model, damage):
    plain = joblib.load(io.BytesIO(file_of(model)))
    damage(plain["calibration"], plain["calibration"]["spread"]["factors"][0])
    joblib.dump(plain, stream := io.BytesIO())
    with pytest.raises(cattree.ModelFileError):
        cattree.load(io.BytesIO(stream.getvalue()))
