"""What cannot be exported is refused, with the column and a way to train without it."""

import pytest

import cattree
from tests.engine.helpers import FEW_TREES, WHOLE_TREE, fit, make_table
from tests.engine.make_stored_models import orders


def refusal(model, code="not_exportable", **options):
    with pytest.raises(cattree.InputError) as caught:
        model.export(**options)
    assert caught.value.code == code
    return caught.value


def test_following_the_advice_on_tags_and_text_gives_a_model_that_exports():
    rows, params = orders(200, 0), {**FEW_TREES, "n_trees": 20}
    error = refusal(cattree.train(rows, target="y", params=params))
    assert [fault.column for fault in error.errors] == ["tags"]
    assert "ignore" in error.detail

    error = refusal(cattree.train(rows, target="y", params=params, ignore=["tags"]))
    assert '"note"' in error.detail
    assert 'params.derive set to ["datetime"]' in error.detail

    params["derive"] = ["datetime"]
    assert '"call"' in cattree.train(rows, target="y", params=params, ignore=["tags"]).export()


def test_a_counter_that_counts_the_other_rows_is_refused():
    encoding = {"columns": ["c1"], "encoders": [{"type": "Counter"}], "counter_mode": "FullTest"}
    error = refusal(fit(make_table(0, 200), {**FEW_TREES, "encoding": encoding}))
    assert '"c1"' in error.detail
    assert "counter_mode" in error.detail


@pytest.mark.parametrize(
    ("names", "refusing"),
    [
        (["Size", "size"], {"duckdb", "sqlite", "spark"}),
        (["n" * 63 + "1", "n" * 63 + "2"], {"postgres"}),
        (["${env:HOME}", "b"], {"spark"}),
    ],
)
def test_names_that_an_engine_would_confuse_are_refused(names, refusing):
    table = {names[0]: [0, 1] * 4, names[1]: [0, 0, 1, 1] * 2, "y": [0.0, 1, 2, 3] * 2}
    model = fit(table, WHOLE_TREE)
    for dialect in ("duckdb", "postgres", "sqlite", "spark"):
        if dialect in refusing:
            assert refusal(model, dialect=dialect).errors[0].column == names[0]
        else:
            assert names[0] in model.export(dialect=dialect)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"format": "pmml"}, "format"),
        ({"dialect": "oracle"}, "dialect"),
        ({"table": ""}, "table"),
        ({"table": "a\0b"}, "table"),
        ({"format": "onnx", "table": "orders"}, "table"),
    ],
)
def test_bad_options_are_named(options, named):
    model = fit({"x": [0, 1], "y": [0.0, 1]}, WHOLE_TREE)
    assert named in refusal(model, "invalid_params", **options).detail
