"""The losses with a log link, and exposure."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import mean_absolute_error, mean_tweedie_deviance

import cattree
from cattree.sklearn import CatTreeRegressor
from tests.engine.helpers import ALGORITHMS, WHOLE_TREE, answers, file_of, nodes_of

BOOSTING = ALGORITHMS["boosting"]
# The target, the deviance's power, and the options.
KINDS = {
    "tree": ("claims", 1, {}),
    "poisson": ("claims", 1, BOOSTING),
    "tweedie": ("cost", 1.3, {**BOOSTING, "loss": "tweedie", "tweedie_power": 1.3}),
    "gamma": ("premium", 2, {**BOOSTING, "loss": "gamma"}),
}
FEATURES = ["age", "use", "zone"]
every_kind = pytest.mark.parametrize("kind", KINDS)


def policies(n_rows, seed=0):
    random = np.random.default_rng(seed)
    zone, age = random.integers(40, size=n_rows), random.integers(18, 80, n_rows)
    use, years = random.integers(2, size=n_rows), random.uniform(0.1, 2, n_rows)
    expected = years * np.exp(np.sin(zone) + use - age / 40)
    claims = random.poisson(expected)
    return pd.DataFrame(
        {
            "age": age,
            "use": np.where(random.random(n_rows) < 0.1, None, np.array(["home", "work"])[use]),
            "zone": [f"z{code}" for code in zone],
            "years": years,
            "w": random.uniform(0.5, 2, n_rows),
            "claims": claims,
            "cost": random.gamma(claims, 900),
            "premium": random.gamma(4, 50 * expected),
        }
    )


TRAINING, NEW = policies(1200), policies(400, 1)


def train(table, target="claims", params=None, **options):
    options = {"exposure": "years", "features": FEATURES, **options}
    return cattree.train(table, target=target, params=params, **options)


@cache
def model_of(kind):
    target, _, params = KINDS[kind]
    return train(TRAINING, target, params, weight="w")


@every_kind
def test_metrics_are_scikit_learns_on_the_totals(kind):
    (target, power, _), model = KINDS[kind], model_of(kind)
    scored, metrics = (NEW[target], answers(model, NEW)), model.evaluate(NEW).metrics
    deviance = mean_tweedie_deviance(*scored, power=power, sample_weight=NEW["w"])
    assert metrics["deviance"] == approx(deviance)
    assert metrics["mae"] == approx(mean_absolute_error(*scored, sample_weight=NEW["w"]))
    held_out = model.metrics["held_out"]
    low, high = held_out["intervals"]["deviance"]
    assert low < held_out["deviance"] < high
    assert held_out["deviance"] < held_out["baseline"]["deviance"]
    assert "Deviance is" in " ".join(model.describe().split())


@every_kind
def test_training_rows_are_predicted_their_total(kind):
    predicted, actual = answers(model_of(kind), TRAINING)[:, 0], TRAINING[KINDS[kind][0]]
    assert predicted.min() > 0
    assert TRAINING["w"] @ predicted == approx(TRAINING["w"] @ actual)


@every_kind
def test_a_prediction_is_the_rate_times_the_exposure(kind):
    model = cattree.load(io.BytesIO(file_of(model_of(kind))))
    totals = answers(model_of(kind), NEW)
    assert (answers(model, NEW.assign(years=2 * NEW["years"])) == 2 * totals).all()
    assert answers(model, NEW[:3].to_dict("records")) == approx(totals[:3])
    rates = model.predict(NEW.drop(columns="years"))
    assert rates.predictions == approx(totals[:, 0] / NEW["years"])
    assert [(each.code, each.count) for each in rates.warnings] == [("missing_exposure", len(NEW))]
    assert (model.exposure, [column["name"] for column in model.columns]) == ("years", FEATURES)


@pytest.mark.parametrize("kind", [*KINDS, "squared"])
def test_contributions_add_up_with_the_exposures_part(kind):
    model = model_of(kind) if kind in KINDS else train(TRAINING, params={"loss": "squared"})
    rows = NEW[:20].assign(years=[None, 1e3, *NEW["years"][2:20]])
    found = model.explain(rows)
    assert found.columns[:4] == [*FEATURES, "years"]
    total = (found.base_value + found.contributions.sum(axis=2))[:, 0]
    if kind == "squared":
        assert (found.scale, total) == ("target", approx(found.predictions))
    else:
        assert (found.scale, np.exp(total)) == ("log", approx(found.predictions))
        assert found.contributions[:, 0, 3] == approx(np.log(rows["years"].fillna(1)))
    assert (found.reasons[1][0]["column"], found.reasons[1][0]["value"]) == ("years", 1e3)


def test_the_currency_and_the_unit_of_exposure_change_no_prediction():
    target, _, params = KINDS["tweedie"]
    params = {**params, "encoding": {"columns": []}}
    plain, scaled = (
        answers(train(table, target, params), table)
        for table in (TRAINING, TRAINING.eval("cost = cost * 1024\nyears = years / 64"))
    )
    assert scaled == approx(1024 * plain, rel=1e-3)


def test_a_category_is_encoded_as_its_total_over_its_exposure():
    encoding, sums = (
        model_of("poisson").encode(TRAINING),
        TRAINING.assign(
            claims=TRAINING["claims"] * TRAINING["w"], years=TRAINING["years"] * TRAINING["w"]
        ),
    )
    feature, by_zone = encoding.features[0], sums.groupby("zone")[["claims", "years"]]
    claims, years = by_zone.transform("sum").to_numpy().T
    assert (feature["columns"], feature["type"]) == (["zone"], "FloatTargetMeanValue")
    prior, weight = feature["prior"], feature["prior_weight"]
    assert prior == approx(claims.sum() / years.sum(), rel=0.1)
    assert encoding.values[:, 0] == approx((claims + prior * weight) / (years + weight))


def deviance_of(rows):
    rate = rows["claims"].sum() / rows["years"].sum()
    if rate == 0:
        return 0.0
    return len(rows) * mean_tweedie_deviance(rows["claims"], rate * rows["years"], power=1)


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(3))
def test_a_tree_takes_the_split_that_saves_most_deviance(seed):
    rows = policies(80, seed).eval("age = age // 4")
    model = train(rows, params={**WHOLE_TREE, "max_depth": 1}, features=["age"])
    root, *leaves = nodes_of(model)
    sides = [(rows[rows["age"] <= cut], rows[rows["age"] > cut]) for cut in np.unique(rows["age"])]
    best = min(sides[:-1], key=lambda pair: sum(map(deviance_of, pair)))
    saved = deviance_of(rows) - sum(map(deviance_of, best))
    assert root["split"]["gain"] == approx(saved / rows["years"].sum())
    for leaf, own in zip(leaves, best, strict=True):
        exposure, claims = own["years"].sum(), own["claims"].sum()
        assert (leaf["weight"], leaf["mean"]) == approx((exposure, claims / exposure))


def test_a_leaf_without_claims_predicts_a_small_rate():
    rows = {"use": ["home"] * 9 + ["work"] * 9, "years": [1] * 18, "claims": [0] * 9 + [2] * 9}
    model = train(rows, params=WHOLE_TREE, features=None)
    home, work = model.predict([{"use": "home"}, {"use": "work"}]).predictions
    assert home / work == approx(0.1 / 2)
    drawn = model.tree(format="text")
    assert "per unit of years" in drawn
    assert "exposure 9, rate 0]" in drawn


def test_pruning_on_validation_rows_goes_by_deviance():
    """One claim where almost none were due outweighs a small gain in squared error."""
    use = ["home"] * 100 + ["work"] * 100
    rows = {"use": use, "years": [1] * 200, "claims": [0] * 100 + [1] * 100}
    validation = {**rows, "claims": [1] * 40 + [0] * 60 + [1] * 100}
    for loss, n_nodes in (("squared", 3), ("poisson", 1)):
        params = {**WHOLE_TREE, "pruning": "post", "loss": loss}
        model = train(rows, params=params, features=None, validation_rows=validation)
        assert len(nodes_of(model)) == n_nodes


@pytest.mark.parametrize(
    ("column", "value", "kind", "words"),
    [
        ("claims", -1, "tree", "0 or more"),
        ("cost", -0.5, "tweedie", "0 or more"),
        ("premium", 0, "gamma", "above 0"),
        ("years", 0, "poisson", "positive number"),
        ("years", -1, "tree", "positive number"),
    ],
)
def test_a_value_out_of_range_is_refused_by_row(column, value, kind, words):
    (target, _, params), rows = KINDS[kind], NEW.copy()
    rows.loc[7, column] = value
    uses = [lambda rows: train(rows, target, params), model_of(kind).evaluate]
    for use in uses + [model_of(kind).predict] * (column == "years"):
        with pytest.raises(cattree.InputError, match=f"Row 7, column .{column}.*{words}"):
            use(rows)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"params": {"loss": "gamma"}}, "boosting"),
        ({"params": {"loss": "tweedie"}}, "boosting"),
        ({"params": {**BOOSTING, "tweedie_power": 1.2}}, "needs loss 'tweedie'"),
        ({"params": {"objective": "poisson"}}, "use params.loss"),
        ({"params": {"criterion": "mse"}}, "needs loss 'squared'"),
        ({"params": {"class_weight": "balanced"}}, "does not apply to regression"),
        ({"task": "classification"}, "exposure does not apply"),
        ({"task": "classification", "exposure": None, "params": {"loss": "poisson"}}, "loss"),
        ({"features": ["years"]}, "is the exposure"),
        ({"validation_rows": NEW.drop(columns="years")}, "validation rows: Row 0"),
        ({"table": NEW.assign(years=[None, *NEW["years"][1:]])}, "Row 0"),
        ({"table": NEW.assign(claims=0)}, "0 in every row"),
        ({"table": NEW.assign(claims=1e-320)}, "at most 1e-100 in every row"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises(cattree.InputError, match=words):
        train(**{"table": NEW, **options})


@pytest.mark.parametrize("params", [{}, {"algorithm": "boosting"}])
def test_a_table_with_one_claim_trains(params):
    rows = NEW[:60].assign(claims=[1] + [0] * 59)
    assert answers(train(rows, params=params), rows).sum() == approx(1)


def test_the_reported_options_name_the_loss_and_train_again():
    for kind, loss in (("tree", "poisson"), ("tweedie", "tweedie")):
        params = model_of(kind).params
        assert params["loss"] == train(NEW, KINDS[kind][0], params).params["loss"] == loss


def test_the_estimator_finds_the_exposure_in_x():
    X = TRAINING[["age", "years", "use", "zone"]]
    estimator = CatTreeRegressor(exposure="years").fit(X, TRAINING["claims"], TRAINING["w"])
    assert estimator.predict(X) == approx(answers(model_of("tree"), X)[:, 0])
    assert estimator.feature_importances_[1] == 0 < estimator.feature_importances_[0]
    with pytest.warns(UserWarning, match="their prediction is the rate"):
        estimator.predict(X[:2].assign(years=[1, None]))
    with pytest.raises(ValueError, match="the name of a column"):
        CatTreeRegressor(exposure=X["years"]).fit(X, TRAINING["claims"])


def test_the_tenths_of_the_report_average_to_the_held_out_rates():
    predicted, actual, shares = np.transpose(model_of("poisson")._trained.diagnostics["tenths"])
    assert len(predicted) == 10
    assert (np.diff(predicted) > 0).all()
    assert actual[-1] > 3 * actual[0]
    assert shares @ actual == approx(TRAINING["claims"].sum() / TRAINING["years"].sum(), rel=0.25)


def test_the_total_holds_with_a_text_score():
    random = np.random.default_rng(0)
    words = random.integers(300, size=(len(NEW), 6)).astype(str)
    words[(NEW["claims"] > 0) & (random.random(len(NEW)) < 0.5), 0] = "crash"
    rows = NEW.assign(note=[" w".join(own) for own in words])
    model = train(rows, params=BOOSTING, features=["note", "age"], types={"note": "text"})
    assert model.importances["note"] > 0.2
    assert answers(model, rows).sum() == approx(rows["claims"].sum())


def test_a_tree_is_tuned_on_huge_counts_beside_zeros():
    rows = TRAINING.eval("claims = claims * 1e90")
    held_out = train(rows).metrics["held_out"]
    assert held_out["deviance"] < held_out["baseline"]["deviance"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("tiny", [1e-300, 1e-320])
def test_a_held_out_deviance_that_overflows_is_null(tiny):
    rows = NEW[:100].assign(day=range(100), cost=[tiny] * 85 + [1e90] * 15)
    params = {**BOOSTING, "loss": "gamma"}
    stored = file_of(train(rows, "cost", params, exposure=None, time="day"))
    model = cattree.load(io.BytesIO(stored))
    assert np.isfinite(model.predict(rows, interval=0.8).intervals).all()
    assert model.metrics["held_out"]["deviance"] is None
    assert "Deviance is undefined" in " ".join(model.describe().split())
