import json
import math
import pickle
import uuid
from decimal import Decimal

import numpy as np
import orjson
import pytest

from cattree.data.schema import Schema
from tests.data.helpers import predicted_values, read, read_one, refusal, trained_values, warned


@pytest.mark.parametrize(
    "spellings",
    [
        [2, 2.0, "2", "2.0", " 2 ", "２", np.int8(2), np.float32(2), Decimal("2.00")],
        [True, "true", "TRUE", " True", np.True_],
        [0, -0.0, "0", "0.0", "-0.0"],
        [0.1, "0.1", np.float32(0.1), Decimal("0.1")],
        [1e-7, "0.0000001"],
        ["é", "e\u0301", "\u00a0é\u3000", np.str_("é"), "é".encode()],
        ["A-1", "Ａ－１"],
        [10**30, str(10**30), f"{10**30}.0"],
        [uuid.UUID(int=7), str(uuid.UUID(int=7))],
    ],
)
def test_spellings_of_one_category(spellings):
    assert trained_values(read_one(spellings, "categorical")) == [0] * len(spellings)
    for trained in spellings:
        training = read_one([trained, trained], "categorical")
        assert predicted_values(training, spellings) == ([0] * len(spellings), [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("00731", 731),
        ("1.10", "1.1"),
        ("2.00", 2),
        ("1e3", 1000),
        ("+1", 1),
        (True, 1),
        (False, 0.0),
        (np.True_, np.int64(1)),
        ("m²", "m2"),
        ("a\0b", "a\0c"),
        (2**53, 2**53 + 1),
        (10**30, 10**30 + 1),
    ],
)
@pytest.mark.parametrize("repeats", [1, 100])
def test_different_categories(first, second, repeats):
    assert set(trained_values(read_one([first, second] * repeats, "categorical"))) == {0, 1}
    for known, other in ((first, second), (second, first)):
        training = read_one([known, known], "categorical")
        codes, notices = predicted_values(training, [known, other] * repeats)
        assert codes == [0, 1] * repeats
        assert warned(notices) == [("unseen_category", "c")]


def test_what_is_missing_depends_on_the_type():
    blanks = [None, "", "  ", math.nan, Decimal("NaN"), np.datetime64("NaT")]
    markers = ["NA", "n/a", "NaN", "NULL", "None", "?", "-"]
    assert trained_values(read_one([1, *blanks, *markers])) == [1] + [None] * 13
    assert trained_values(read_one(["1970-01-01", *blanks, *markers])) == [0] + [None] * 13
    categorical = read_one(["x", *blanks, *markers])
    assert set(categorical.schema.columns[0].categories) == {"x", *markers}
    assert trained_values(categorical).count(None) == len(blanks)


def test_listed_missing_values_match_numbers_by_value_and_are_stored():
    values = [-200, "-200", "-200,0", "-200,00", "void", "1,5"]
    training = read_one(values, missing_values=[-200.0, "void"])
    assert trained_values(training) == [None] * 5 + [1.5]
    assert predicted_values(training, values) == ([None] * 5 + [1.5], [])


def test_a_list_of_missing_values_spares_the_target_and_a_map_does_not():
    table = {"c": ["?", "x", "x"], "y": ["?", "a", "b"]}
    assert read(table, missing_values=["?"]).target.classes == ["?", "a", "b"]
    assert read(table, missing_values=["?"]).schema.columns[0].categories == ("x",)
    assert read(table, missing_values={"y": ["?"]}).target.classes == ["a", "b"]


@pytest.mark.parametrize("declared", [None, "categorical", "numeric", "datetime"])
@pytest.mark.parametrize(
    "bad",
    [math.inf, [1], np.arange(2), "\ud800", b"\xff", 10**5000, 1j],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_no_column_can_hold_is_refused_by_row(bad, declared):
    good = "2024-03-14" if declared == "datetime" else 5
    training = read_one([good, good], declared)
    for error in (
        refusal(read_one, [good, bad, good], declared),
        refusal(predicted_values, training, [good, bad, good]),
    ):
        assert error.code == "invalid_value"
        assert [(fault.row, fault.column) for fault in error.errors] == [(1, "c")]


def test_an_object_where_training_had_single_values_is_refused():
    error = refusal(predicted_values, read_one([5, 6]), [5, {"a": 1}])
    assert (error.code, error.errors[0].row) == ("invalid_value", 1)


def test_unused_columns_may_hold_anything():
    rows = [{"c": "x", "junk": [1], "y": 0}, {"c": "z", "junk": math.inf, "y": 1}]
    assert read(rows, ignore=["junk"]).schema.read(rows)[1] == []


@pytest.mark.parametrize("bad", ["old", True, "1_000", "٣", "1e999", "-inf", 10**400, "1,5"])
def test_a_numeric_column_refuses_other_values_by_name(bad):
    error = refusal(predicted_values, read_one([1, 2]), [3, bad])
    assert error.detail.startswith('Row 1, column "c": ')
    assert bad == 10**400 or json.dumps(bad, ensure_ascii=False) in error.detail


def test_case_tells_categories_apart_in_training_with_a_warning():
    training = read_one(["Red", "red", "blue", "blue"])
    assert training.schema.columns[0].categories == ("Red", "blue", "red")
    assert [(n.code, n.rows) for n in training.warnings] == [("similar_categories", [0, 1])]
    codes, notices = predicted_values(training, ["BLUE", "RED", "red"])
    assert codes == [1, 3, 2]
    assert [(n.code, n.rows) for n in notices] == [
        ("matched_loosely", [0]),
        ("unseen_category", [1]),
    ]


def test_each_unseen_category_has_its_own_code_and_the_warning_counts_all():
    training = read_one(["a", "b"])
    codes, [notice] = predicted_values(training, ["x", 7, "7.0", " x"] * 50)
    assert codes == [2, 3, 3, 2] * 50
    assert (notice.rows, notice.count) == (list(range(100)), 200)


def test_column_names_match_like_categories_row_by_row():
    schema = read({"Plan": ["a", "b"], "y": [0, 1]}).schema
    rows = [{"Plan": "a"}, {" Ｐlan": "b"}, {"PLAN": "b"}, {"PLAN": "a", "plan": "a"}, {}]
    codes, notices = schema.read(rows)
    np.testing.assert_array_equal(codes, [[0, 1, 1, math.nan, math.nan]])
    assert [(n.code, n.rows) for n in notices] == [
        ("absent_column", [3, 4]),
        ("matched_loosely", [2]),
    ]
    assert warned(schema.read({"plan": ["A"]})[1]) == [("matched_loosely", "Plan")]


def test_one_of_the_models_columns_never_stands_in_for_another():
    schema = read({"a": ["x", "z"], "A": ["x", "z"], "y": [0, 1]}).schema
    for data in ([{"a": "x"}], {"a": ["x"]}):
        assert warned(schema.read(data)[1]) == [("absent_column", "A")]


@pytest.mark.parametrize("row", [{"c": "teal"}, {"c": "RED"}, {"C": "red"}, {}])
def test_strict_turns_warnings_into_an_error(row):
    error = refusal(read_one(["red", "blue"]).schema.read, [{"c": "red"}, row], strict=True)
    assert error.code == "strict_violation"
    assert [(fault.row, fault.column) for fault in error.errors] == [(1, "c")]


def test_labels_are_shown_as_written_and_survive_json():
    assert read_one(["（男）", "女"]).schema.columns[0].categories == ("女", "（男）")
    training = read({"c": [2**64, 2**63, "a\0"], "y": [2**64, 2**63, -(2**70)]})
    plain = training.schema.to_plain()
    assert Schema.from_plain(orjson.loads(orjson.dumps(plain))) == training.schema
    assert orjson.loads(orjson.dumps(training.target.classes)) == [2**63, str(-(2**70)), str(2**64)]


def test_no_request_changes_the_schema():
    schema = read_one(["a", "b"]).schema
    schema.read([{"c": "a"}])  # The first row and the first batch index the known categories.
    schema.read([{"c": f" {n}"} for n in range(500, 700)])
    before = pickle.dumps(schema)
    schema.read([{"c": f" {n}"} for n in range(200)] + [{"c": "A"}, {"C": " a"}])
    assert pickle.dumps(schema) == before


def test_the_order_of_labels_does_not_depend_on_how_accents_are_stored():
    for accented in ("\u00e9quipe", "e\u0301quipe"):
        training = read({"x": [accented, "free"], "y": [accented, "free"]})
        assert training.schema.columns[0].categories == ("free", accented)
        assert training.target.classes == ["free", accented]
