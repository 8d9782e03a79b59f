"""CatBoost and LightGBM on a table of raw strings, called as their users call them."""

import catboost
import lightgbm
import numpy as np
import pandas as pd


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
