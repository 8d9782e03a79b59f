"""Real tables, from raw JSON rows to predictions, with default `params`."""

import json

import numpy as np
import pytest

from benchmarks import tables


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def predictions_and_truth(server, name):
    table = tables.load(name)
    train, test = table.fold()
    server.train(f"real-{name}", records(train), **table.options)
    answer = server.predict(f"real-{name}", records(test.drop(columns=table.target)))
    return np.array(answer["predictions"]), test[table.target].to_numpy()


@pytest.mark.parametrize(
    ("name", "least_accuracy"), [("adult", 0.855), ("amazon_access", 0.94), ("soybean", 0.85)]
)
def test_classification(server, test_data, name, least_accuracy):
    predictions, truth = predictions_and_truth(server, name)
    assert np.mean(predictions == truth) >= least_accuracy


def test_regression(server, test_data):
    predictions, truth = predictions_and_truth(server, "ames")
    assert np.mean((predictions - truth) ** 2) < 0.35 * np.var(truth)
