"""CatBoost, LightGBM and scikit-learn on raw strings, called as their users call them."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


def catboost_features(table, frame):
    """CatBoost takes no missing category, so one becomes empty text."""
    return frame.drop(columns=table.target).fillna(dict.fromkeys(table.categorical, ""))


def fit_catboost(table, train, threads, **params):
    is_regression = table.task == "regression"
    kind = catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier
    model = kind(thread_count=threads, verbose=False, allow_writing_files=False, **params)
    features = catboost_features(table, train)
    return model.fit(features, train[table.target], cat_features=table.categorical)


def lightgbm_features(table, frame):
    return frame.drop(columns=table.target).astype(dict.fromkeys(table.categorical, "category"))


def fit_lightgbm(table, train, threads, n_trees, *, stop_early=False, **params):
    """The booster, and its classes or None. It stops early on the last tenth of the rows."""
    y, classes, objective = train[table.target], None, {"objective": "regression"}
    if table.task == "classification":
        y, classes = pd.factorize(y, sort=True)
        many = {"objective": "multiclass", "num_class": len(classes)}
        objective = {"objective": "binary"} if len(classes) == 2 else many
    params |= {**objective, "num_threads": threads, "verbose": -1}
    features, y = lightgbm_features(table, train), np.asarray(y)
    if not stop_early:
        return lightgbm.train(params, lightgbm.Dataset(features, y), n_trees), classes
    fitted, aside = slice(len(y) * 9 // 10), slice(len(y) * 9 // 10, None)
    rows = lightgbm.Dataset(features[fitted], y[fitted])
    watched = [rows.create_valid(features[aside], y[aside])]
    stop = lightgbm.early_stopping(50, verbose=False)
    return lightgbm.train(params, rows, n_trees, watched, callbacks=[stop]), classes


def fit_stopped_lightgbm(table, train, threads):
    return fit_lightgbm(table, train, threads, 5000, stop_early=True, learning_rate=0.05)


def catboost_answers(table, train, test, threads):
    """With its defaults. Like the next two, it gives values or probabilities, and the classes."""
    model, features = fit_catboost(table, train, threads), catboost_features(table, test)
    if table.task == "regression":
        return model.predict(features), None
    return model.predict_proba(features), model.classes_


def lightgbm_answers(table, train, test, threads):
    model, classes = fit_stopped_lightgbm(table, train, threads)
    answers = model.predict(lightgbm_features(table, test))
    if classes is not None and len(classes) == 2:
        answers = np.column_stack([1 - answers, answers])
    return answers, classes


def sklearn_tree_answers(table, train, test, _threads):
    """Target encoding, then a tree whose leaf size is cross-validated."""
    is_regression = table.task == "regression"
    folds = KFold(5, shuffle=True, random_state=0)
    encoder = TargetEncoder(target_type="continuous" if is_regression else "auto", cv=folds)
    encoding = make_column_transformer((encoder, table.categorical), remainder="passthrough")
    tree = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(random_state=0)
    search = GridSearchCV(
        Pipeline([("encoding", encoding), ("tree", tree)]),
        {"tree__min_samples_leaf": [1, 2, 5, 10, 20, 50, 100, 200, 500]},
        scoring="neg_mean_squared_error" if is_regression else "neg_brier_score",
        cv=folds,
    ).fit(train.drop(columns=table.target), train[table.target])
    features = test.drop(columns=table.target)
    if is_regression:
        return search.predict(features), None
    return search.predict_proba(features), search.classes_
