"""The peer of `serving.py`: a FastAPI route around CatBoost, as one would write it by hand.

python -m benchmarks.serving_peer MODEL_FILE PORT
"""

import sys
from typing import Any

import catboost
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class Request(BaseModel):
    rows: list[dict[str, Any]]


def feature_lists(rows, names, categorical):
    """CatBoost takes no missing category, so one becomes empty text."""
    return [
        [row.get(name) or "" if name in categorical else row.get(name) for name in names]
        for row in rows
    ]


def fit(rows, target, categorical, task, path):
    names = [name for name in rows[0] if name != target]
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    pool = catboost.Pool(
        feature_lists(rows, names, set(categorical)),
        [row[target] for row in rows],
        cat_features=list(categorical),
        feature_names=names,
    )
    kind(iterations=300, verbose=False, allow_writing_files=False).fit(pool).save_model(str(path))


def create_app(path):
    model = catboost.CatBoost().load_model(path)
    names, classes = model.feature_names_, model.classes_.tolist()
    categorical = {names[at] for at in model.get_cat_feature_indices()}
    app = FastAPI()

    # With `async def` there is no thread pool to pay for, which is the faster way on one core.
    @app.post("/predict")
    async def predict(request: Request) -> dict[str, Any]:
        features = feature_lists(request.rows, names, categorical)
        if not classes:
            return {"predictions": model.predict(features, thread_count=1).tolist()}
        probabilities = model.predict(features, prediction_type="Probability", thread_count=1)
        return {
            "predictions": [classes[at] for at in probabilities.argmax(axis=1)],
            "probabilities": probabilities.tolist(),
        }

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[1]), port=int(sys.argv[2]), log_level="warning")
