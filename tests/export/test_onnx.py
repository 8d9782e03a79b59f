"""An exported graph answers as the model does, in onnxruntime."""

import json
import sys
from datetime import date, time, timedelta

import numpy as np
import pyarrow as pa
import pytest

import cattree
from cattree_service.client import Client
from tests.engine.helpers import NATIVE, WHOLE_TREE, fit, make_table
from tests.export.test_sql import AWKWARD, BOOSTING, MODELS, TREE, new_rows
from tests.support import onnx_runtime
from tests.support.churn import churn_rows

BOTH = pytest.mark.parametrize("params", [TREE, BOOSTING], ids=["tree", "boosting"])
GRAPH_NAMES = ["predictions", "predictions_", "probabilities", "quantiles", "_0", "_1", "_7", "_0_"]


def check(model, rows):
    outputs = onnx_runtime.run(model.export("onnx"), rows)
    assert onnx_runtime.largest_difference(outputs, model.predict(rows)) < 1e-9
    return outputs


@pytest.mark.parametrize("seed", range(24))
def test_awkward_names_and_categories_stay_text(seed):
    random = np.random.default_rng(seed)

    def shuffled(texts):
        return [texts[at] for at in random.permutation(len(texts))]

    table = make_table(seed, 300, (2, 3, 0)[seed % 3], (4, 12, len(AWKWARD)), missing=0.1)
    del table["w"]
    for name in ("c0", "c1", "c2", "y")[: 4 if seed % 3 < 2 else 3]:
        texts = shuffled(AWKWARD)
        table[name] = [it and texts[int(it[1:])] for it in table[name]]
    names = shuffled([*shuffled(AWKWARD)[:3], *shuffled(GRAPH_NAMES)[:2]])
    table = dict(zip([*names, "y"], table.values(), strict=True))
    encoding = {"columns": [names[2]], "combinations": [names[:2], [names[0], names[3]]]}
    params = [
        {**BOOSTING, "encoding": encoding},
        {**TREE, "encoding": encoding, "missing": "auto"},
        {**TREE, "split": "multiway", "max_leaves": 80},
        {**BOOSTING, "encoding": NATIVE, "n_trees": 30},
    ][seed % 4]
    check(fit(table, {**params, "derive": False}), new_rows(table, seed))


def test_every_column_is_an_input_and_gives_way_to_an_output_of_its_name():
    table = {"predictions": [0, 1] * 4, "predictions_": ["a"] * 8, "y": ["no", "yes"] * 4}
    session = onnx_runtime.open_session(fit(table, WHOLE_TREE).export("onnx"))
    assert [(it.name, it.type, it.shape) for it in session.get_inputs()] == [
        ("predictions__", "tensor(double)", ["rows"]),
        ("predictions_", "tensor(string)", ["rows"]),
    ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["no", "yes"]


@pytest.mark.parametrize(
    "path",
    [it for it in sorted(MODELS.glob("*.joblib")) if "every" not in it.name],
    ids=lambda it: it.stem,
)
def test_stored_models_of_every_format(path):
    rows = pa.Table.from_pylist(json.loads(path.with_suffix(".json").read_text())["rows"])
    model = cattree.load(path)
    for column in model.columns:
        if column["type"] == "datetime":
            moments = rows[column["name"]].cast("timestamp[s]")
            rows = rows.drop_columns(column["name"]).append_column(column["name"], moments)
    check(model, rows)


@pytest.mark.parametrize(
    ("params", "exposure"),
    [
        ({**BOOSTING, "loss": "absolute"}, None),
        ({**BOOSTING, "loss": "gamma"}, None),
        ({**BOOSTING, "loss": "tweedie"}, "w"),
        ({**BOOSTING, "loss": "poisson", "monotone": {"x0": "increasing"}}, "w"),
        ({**TREE, "loss": "poisson"}, "w"),
        ({**TREE, "monotone": {"x1": "decreasing"}}, None),
        ({**BOOSTING, "learning_rate": 1, "quantiles": [0.4, 0.45, 0.55, 0.6]}, None),
    ],
)
def test_losses_exposure_quantiles_and_constraints(params, exposure):
    table = make_table(1, 300, 0, missing=0.1)
    table["y"] = np.exp(np.array(table["y"]) / 2).tolist()
    check(fit(table, params, weight=None, exposure=exposure), new_rows(table))


@BOTH
def test_numbers_that_float32_would_merge_take_their_own_branches(params):
    table = {"x": [1 + at * 2**-52 for at in range(4)] * 50, "y": [0.0, 1, 2, 3] * 50}
    assert len(set(check(fit(table, params), {"x": table["x"][:4]})["predictions"])) == 4


@BOTH
def test_typed_categories_other_cases_and_missing_markers(params):
    random = np.random.default_rng(0)
    code, flag, amount = (random.integers(it, size=400) for it in (90, 2, 30))
    table = {
        "code": code.tolist(),
        "flag": (flag == 1).tolist(),
        "word": [("ab", "AB", "?", "Red", "n\0l")[it] for it in code % 5],
        "amount": np.where(amount == 0, -999, amount / 10).tolist(),
        "empty": [None] * 400,
        "y": (code % 3 + flag + 2 * (amount == 0) + (amount % 9 < 3) + code % 5).tolist(),
    }
    options = {"types": {"code": "categorical"}, "missing_values": ["?", -999]}
    model = fit(table, {**params, "max_leaves": 40, "encoding": NATIVE}, **options)
    rows = new_rows(table)
    rows["code"][:2], rows["word"][:25] = [-999, 91], ["rED", "Ab", "n", "n\0", "red"] * 5
    check(model, rows)


def test_a_combination_with_more_keys_than_an_integer_holds(monkeypatch):
    monkeypatch.setattr("cattree.export.onnx.features._LARGEST_KEY", 10)
    table = make_table(4, 300, 0, levels=(2, 3, 4), numbers=())
    model = fit(table, {**BOOSTING, "encoding": {"combinations": [["c0", "c1", "c2"]]}})
    assert model.export("onnx").count(b"LabelEncoder") > 8
    check(model, new_rows(table))


@BOTH
@pytest.mark.parametrize("labels", [[7, 7], [1, 2], [0.5, 2], [False, True], ["a", "b"]])
def test_a_model_without_splits_gives_ties_to_the_later_class(params, labels):
    check(fit({"x": [1, 1], "y": labels}, params, task="classification"), {"x": [1, None, 1]})


@BOTH
@pytest.mark.parametrize("count", [0, 1])
def test_no_row_or_one(params, count):
    table = make_table(0, 100, 3, missing=0.1)
    outputs = onnx_runtime.run(fit(table, params).export("onnx"), pa.table(table)[:count])
    assert outputs["probabilities"].shape == (count, 3)


def test_calendar_parts_are_refused_and_a_plain_date_is_its_seconds():
    days = [date(2024, 1, 1) + timedelta(at) for at in range(200)]
    table = {"day": days, "y": [float(it.weekday() == 6) + it.month / 9 for it in days]}
    with pytest.raises(cattree.InputError, match=r'"day".*params\.derive set to false') as caught:
        fit(table, {**TREE, "derive": ["datetime"]}).export("onnx")
    assert caught.value.code == "not_exportable"
    check(fit(table, {**TREE, "derive": False}), {"day": pa.array(days).cast("timestamp[s]")})


@BOTH
def test_a_time_of_day_is_its_seconds_since_midnight(params):
    hours = list(range(24)) * 10
    table = {"opens": [time(it) for it in hours], "y": [float(it) for it in hours]}
    model = fit(table, {**params, "derive": False}, missing_values=["23:00:00"])
    outputs = onnx_runtime.run(model.export("onnx"), {"opens": [3600.0 * it for it in hours]})
    assert len(set(outputs["predictions"])) > 2
    assert onnx_runtime.largest_difference(outputs, model.predict(table)) < 1e-9


def test_without_the_library_the_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "cattree.export.onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(cattree.InputError, match=r"\[onnx\]"):
        fit({"x": [0, 1], "y": [0.0, 1]}, WHOLE_TREE).export("onnx")


def test_the_route_gives_a_graph_that_answers_as_predict_does(server):
    rows = churn_rows()
    with Client(server.url) as client:
        client.train("as-onnx", rows, target="y")
        outputs = onnx_runtime.run(client.export("as-onnx", "onnx"), pa.Table.from_pylist(rows))
        answer = client.predict("as-onnx", rows)
    assert outputs["predictions"].tolist() == answer["predictions"]
    assert outputs["probabilities"] == pytest.approx(np.array(answer["probabilities"]), abs=1e-9)
