import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import cattree
from cattree.sklearn import CatTreeClassifier, CatTreeEncoder, CatTreeRegressor


@pytest.fixture(scope="module")
def shop():
    """The target needs both columns, so a tree of depth 1 is not enough."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"target": random.choice(list("abcdef"), 400), "age": random.integers(18, 80, 400)}
    )
    return X, np.where(X["target"].isin(["a", "d", "e"]) & (X["age"] > 35), "left", "stayed")


@pytest.mark.parametrize(
    "estimator",
    [CatTreeClassifier(), CatTreeRegressor(), CatTreeEncoder()],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
def test_the_classifier_is_the_engines_model(shop, algorithm):
    X, y = shop
    fitted = pickle.loads(pickle.dumps(CatTreeClassifier(algorithm=algorithm).fit(X, y)))
    model = cattree.train(
        X.assign(y=y), target="y", features=list(X), params={"algorithm": algorithm}
    )
    expected = model.predict(X)
    assert fitted.predict(X).tolist() == expected.predictions
    np.testing.assert_array_equal(fitted.predict_proba(pl.from_pandas(X)), expected.probabilities)
    assert fitted.feature_importances_.tolist() == list(model.importances.values())


def test_lists_keep_their_types_and_columns_are_numbered():
    X = [["red", 1, 0.5], [np.nan, 2, np.nan]] * 20
    fitted = CatTreeRegressor(types={"x1": "categorical"}).fit(X, [1, 5] * 20)
    types = {column["name"]: column["type"] for column in fitted.model_.columns}
    assert types == {"x0": "categorical", "x1": "categorical", "x2": "numeric"}
    [unseen] = fitted.model_.predict([{"x0": "nan", "x1": 1, "x2": 0.5}]).warnings
    assert (unseen.code, unseen.column) == ("unseen_category", "x0")
    np.testing.assert_allclose(fitted.predict(X[:2]), [1, 5], atol=0.5)


def test_grid_search_over_a_pipeline(shop):
    X, y = shop
    for last, target in ((CatTreeClassifier(), y), (CatTreeRegressor(), (y == "left") * 2.5)):
        pipeline = make_pipeline(CatTreeEncoder(), last)
        depth = f"{pipeline.steps[-1][0]}__max_depth"
        grid = {depth: np.array([1, 4]), "cattreeencoder__shuffle": [True, False]}
        search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, target)
        assert search.best_params_[depth] == 4
        assert search.best_score_ > 0.8


def test_fit_transform_gives_ordered_values_and_transform_uses_all_rows():
    X, y = pd.DataFrame({"c": list("aaab"), "n": [1, 2, 3, None]}), [1, 0, 1, 1]
    encoders = [{"type": "Borders", "prior": 0.5}, {"type": "Counter", "prior": 0}]
    encoder = CatTreeEncoder(encoders=encoders, shuffle=False).set_output(transform="pandas")
    ordered = encoder.fit_transform(X, y)
    assert list(ordered) == ["n", "c_Borders0", "c_Counter"]
    assert ordered["c_Borders0"].tolist() == [0.5, 1.5 / 2, 1.5 / 3, 0.5]
    later = encoder.transform(pd.DataFrame({"c": ["a", "new"], "n": [7, 8]}))
    assert later.to_numpy().tolist() == [[7, 2.5 / 4, 3 / 4], [8, 0.5, 0]]


def test_an_id_column_leaks_no_label_into_the_next_step():
    y = np.random.default_rng(0).integers(0, 2, 1000)
    ids = np.arange(1000).reshape(-1, 1)
    encoder = CatTreeEncoder(types="categorical")
    assert roc_auc_score(y, encoder.fit_transform(ids, y)[:, 0]) == 0.5
    assert roc_auc_score(y, encoder.transform(ids)[:, 0]) == 1


def test_combinations_let_a_linear_model_learn_exclusive_or():
    X = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (200, 2)), columns=["p", "q"])
    pipeline = make_pipeline(CatTreeEncoder(combinations=[["p", "q"]]), LogisticRegression())
    assert pipeline.fit(X, X["p"] == X["q"]).score(X, X["p"] == X["q"]) == 1
    assert pipeline[0].get_feature_names_out()[-1].startswith("p+q_")


def test_a_bad_option_is_named(shop):
    for estimator in (CatTreeEncoder(counter_mode="Sometimes"), CatTreeClassifier(max_depth=-1)):
        with pytest.raises(ValueError, match=r"counter_mode|max_depth"):
            estimator.fit(*shop)
