import io

import numpy as np
import pytest
from sklearn import metrics as peer

import cattree
from tests.explain.helpers import BOOSTING, FEATURES, RAW_TREE, customers, model_of

WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 500)
ROWS = [row | {"w": w} for row, w in zip(customers(500, 4, unseen=True), WEIGHTS, strict=True)]
ALGORITHMS = pytest.mark.parametrize("params", [{**RAW_TREE, "max_depth": 4}, BOOSTING])


def fitted(target, params, weight, **options):
    """A model, the truth of ROWS, and the keyword that weighs them in scikit-learn."""
    rows = [row | {"w": 1} for row in customers(400, 0)]
    options |= {"features": FEATURES, "params": params, "weight": weight}
    truth = np.array([row[target] for row in ROWS])
    return (
        cattree.train(rows, target=target, **options),
        truth,
        {"sample_weight": WEIGHTS if weight else None},
    )


@ALGORITHMS
@pytest.mark.parametrize("weight", [None, "w"])
class TestAgainstScikitLearn:
    def test_regression(self, params, weight):
        model, truth, weighted = fitted("spend", params, weight)
        answers = model.predict(ROWS).predictions
        assert model.evaluate(ROWS).metrics == pytest.approx(
            {
                "rows": 500,
                "rmse": peer.root_mean_squared_error(truth, answers, **weighted),
                "mae": peer.mean_absolute_error(truth, answers, **weighted),
                "r2": peer.r2_score(truth, answers, **weighted),
            },
            rel=1e-9,
        )

    @pytest.mark.parametrize("target", ["left", "tier"])
    def test_classification(self, params, weight, target):
        model, truth, weighted = fitted(target, params, weight)
        result, found = model.predict(ROWS), model.evaluate(ROWS).metrics
        labels, chances = result.predictions, result.probabilities
        ranked = chances[:, 1] if target == "left" else chances
        expected = {
            "accuracy": peer.accuracy_score(truth, labels, **weighted),
            "log_loss": peer.log_loss(truth, chances, **weighted),
            "brier": peer.brier_score_loss(truth, chances, scale_by_half=False, **weighted),
            "auc": peer.roc_auc_score(truth, ranked, multi_class="ovr", **weighted),
            "confusion": peer.confusion_matrix(truth, labels, **weighted),
        }
        if target == "left":
            expected["average_precision"] = peer.average_precision_score(truth, ranked, **weighted)
        for key, value in expected.items():
            np.testing.assert_allclose(found[key], value, rtol=1e-9, err_msg=key)
        assert ("average_precision" in found) == (target == "left")
        assert ("precision" in found) == ("by_threshold" in found) == (target == "left")

    @pytest.mark.parametrize("positive", [True, False])
    def test_precision_and_recall_at_each_threshold(self, params, weight, positive):
        model, truth, weighted = fitted("left", params, weight, positive_class=positive)
        table = model.evaluate(ROWS).metrics["by_threshold"]
        assert [entry["threshold"] for entry in table] == [at / 100 for at in range(101)]
        for entry in table[::10]:
            threshold = entry["threshold"]
            labels = model.predict(ROWS, threshold=threshold).predictions
            expected = peer.precision_recall_fscore_support(
                truth,
                labels,
                pos_label=positive,
                average="binary",
                zero_division=np.nan,
                **weighted,
            )[:2]
            for found in (entry, model.evaluate(ROWS, threshold=threshold).metrics):
                pair = np.array([found["precision"], found["recall"]], float)
                np.testing.assert_allclose(pair, expected, rtol=1e-9)


def test_an_undefined_metric_is_null():
    stayed = [row for row in ROWS if not row["left"]]
    found = model_of("binary", "left").evaluate(stayed).metrics
    assert (found["auc"], found["recall"], found["average_precision"]) == (None, None, None)
    assert model_of("binary", "spend").evaluate(ROWS[:1]).metrics["r2"] is None


def test_rows_without_a_target_are_dropped_with_a_warning():
    found = model_of("binary", "tier").evaluate([*ROWS[:9], ROWS[9] | {"tier": None}])
    assert found.metrics["rows"] == 9
    assert [notice.rows for notice in found.warnings if notice.code == "missing_target"] == [[9]]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], {}, "no rows"),
        ([{"age": 30}], {}, "tier"),
        ([{"tier": "gold"}], {}, "gold"),
        (ROWS, {"threshold": 0.5}, "two classes"),
        (ROWS, {"strict": True}, "unseen_category"),
    ],
)
def test_what_cannot_be_scored_names_the_cause(rows, options, cause):
    with pytest.raises(cattree.InputError, match=cause):
        model_of("binary", "tier").evaluate(rows, **options)


def test_the_stored_charts_agree_with_the_metrics():
    file = io.BytesIO()
    cattree.train(customers(2000, 5), target="left", features=FEATURES).save(file)
    model = cattree.load(io.BytesIO(file.getvalue()))
    charts, scores = model._trained.diagnostics, model.metrics["held_out"]
    assert peer.auc(*np.transpose(charts["roc"][0]["points"])) == pytest.approx(
        scores["auc"], abs=0.005
    )
    _, came_true, shares = np.transpose(charts["calibration"])
    assert came_true @ shares == pytest.approx(
        sum(scores["confusion"][1]) / scores["rows"], abs=0.001
    )
