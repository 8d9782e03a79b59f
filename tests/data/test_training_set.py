import math

import numpy as np
import pytest

from cattree.data.reading import read_examples
from cattree.data.sources.table import Columns
from cattree.data.target import Target
from cattree.limits import Limits
from tests.data.helpers import read, refusal, warned

TABLE = {"b": ["x", "z", "x"], "a": [1.5, 2, 3], "w": [1, 2, 3], "y": ["no", "yes", "no"]}


def with_target(labels, *, as_text=False, **options):
    columns = [[row % 2 for row in range(len(labels))], labels]
    return read(Columns("cy", len(labels), columns.__getitem__, is_text=as_text), **options)


def names(training):
    return [column.name for column in training.schema.columns]


@pytest.mark.parametrize(
    ("labels", "task", "guessed"),
    [
        ([0, 1], "classification", False),
        ([1, 2, 3, 4, 5], "classification", True),
        (list(range(0, 200, 10)), "classification", True),
        (list(range(0, 210, 10)), "regression", False),
        (list(range(26)) * 3, "regression", True),
        ([1, 1.5], "regression", False),
        (["1,5", "2"], "regression", False),
        ([f"{n:03}" for n in range(30)], "classification", False),
        (["2024-01-01", "01/02/2024"], "classification", False),
    ],
)
def test_the_task_is_guessed_from_the_target(labels, task, guessed):
    training = with_target(labels)
    assert training.target.task == task
    assert (("task_guessed", "y") in warned(training.warnings)) == guessed


def test_the_task_can_be_set():
    assert with_target([1, 2, 3], task="regression").examples.y.tolist() == [1, 2, 3]
    assert with_target([1, 2, 3], task="classification").warnings == []
    assert with_target([0.5, 1.5], types={"y": "categorical"}).target.classes == [0.5, 1.5]
    assert with_target(["1,200", "7"], task="classification").target.classes == ["1,200", "7"]
    assert '"high"' in refusal(with_target, [1, "high"], task="regression").detail
    assert refusal(with_target, [1, 2], types={"y": "datetime"}).code == "invalid_params"


@pytest.mark.parametrize(
    ("labels", "from_json", "from_text"),
    [
        (["10", "2"], ["10", "2"], [2, 10]),
        (["TRUE", "False"], ["False", "TRUE"], [False, True]),
        (["01", "1"], ["01", "1"], ["01", "1"]),
        (["1.0", "2.0"], ["1.0", "2.0"], [1, 2]),
        (["true", "maybe"], ["maybe", "true"], ["maybe", "true"]),
    ],
)
def test_text_labels_stay_text_except_in_a_text_file(labels, from_json, from_text):
    assert repr(with_target(labels).target.classes) == repr(from_json)
    assert repr(with_target(labels, as_text=True).target.classes) == repr(from_text)


def test_classes_sort_booleans_then_numbers_then_text():
    classes = with_target(["b", 10, True, "B", 1, "2", 2.0, False]).target.classes
    assert repr(classes) == "[False, True, 1, 2, 10, 'B', 'b']"


def test_the_positive_class():
    assert read(TABLE).target.positive == 1
    assert read(TABLE, positive_class="no").target.positive == 0
    assert with_target([0, 1], positive_class="0").target.positive == 0
    assert '"no", "yes"' in refusal(read, TABLE, positive_class="maybe").detail
    assert "two classes" in refusal(with_target, ["a", "b", "c"], positive_class="a").detail
    assert "two classes" in refusal(with_target, [0.5, 1], positive_class=1).detail


def test_dropped_rows_leave_no_trace_but_keep_their_numbers():
    table = {"c": ["gone", "x", "z", "light", "gone"], "w": [1, 1, 2, 0, None]}
    table["y"] = [None, 0, 1, 2, "NA"]
    training = read(table, weight="w")
    assert training.schema.columns[0].categories == ("x", "z")
    assert (training.target.classes, training.examples.weights.tolist()) == ([0, 1], [1, 2])
    assert [(n.code, n.rows) for n in training.warnings] == [("missing_target", [0, 4])]
    assert refusal(read, table, weight="w", types={"c": "numeric"}).errors[0].row == 1


@pytest.mark.parametrize("bad", [-1, None, math.inf, "heavy", 1e200])
def test_a_bad_weight_is_refused_by_row(bad):
    error = refusal(read, {**TABLE, "w": [1, bad, 1]}, weight="w")
    assert [(fault.row, fault.column) for fault in error.errors] == [(1, "w")]


def test_features_are_sorted_by_name_unless_listed():
    assert names(read(TABLE)) == ["a", "b", "w"]
    assert names(read(TABLE, weight="w", ignore=["a"])) == ["b"]
    assert names(read(TABLE, features=["w", "a"])) == ["w", "a"]


@pytest.mark.parametrize(
    "options",
    [
        {"target": "nope"},
        {"weight": "nope"},
        {"features": ["a", "nope"]},
        {"ignore": ["nope"]},
        {"types": {"nope": "numeric"}},
        {"missing_values": {"nope": [0]}},
    ],
)
def test_an_unknown_column_lists_those_found(options):
    error = refusal(read, TABLE, **options)
    assert error.code == "unknown_column"
    assert error.detail.startswith(f'{next(iter(options))} names the column "nope"')
    assert '"b", "a", "w", "y"' in error.detail


def test_an_option_may_name_a_column_in_another_case():
    training = read(TABLE, target="Y")
    assert (training.target.name, warned(training.warnings)) == ("y", [("matched_loosely", "y")])


@pytest.mark.parametrize(
    ("data", "options", "code", "cause"),
    [
        ([], {}, "no_rows", "no rows"),
        ({"c": [1], "y": [None]}, {}, "no_rows", "target"),
        ({"y": [1]}, {}, "invalid_data", "no column"),
        ({**TABLE, "w": [0, 0, 0]}, {"weight": "w"}, "invalid_data", "zero"),
        ({**TABLE, "a ": [1, 2, 3]}, {}, "invalid_data", "2 times"),
        ({**TABLE, "a": [1]}, {}, "invalid_data", "has 1 values"),
        ({**TABLE, "y": [1, 1e200, 0.5]}, {}, "invalid_value", "Row 1"),
        ({"c": "x", "y": 1}, {}, "invalid_data", "put it in a list"),
        ([{"y": 1}, [1]], {}, "invalid_data", "Row 1"),
        ("rows.csv", {}, "invalid_data", "not str"),
        (TABLE, {"features": ["y"]}, "invalid_params", "is the target"),
        (TABLE, {"features": ["a", "a"]}, "invalid_params", "twice"),
        (TABLE, {"features": ["a"], "ignore": ["a"]}, "invalid_params", "ignore"),
        (TABLE, {"weight": "y"}, "invalid_params", "both"),
        (TABLE, {"limits": Limits(max_classes=1)}, "limit_exceeded", "max_classes"),
    ],
)
def test_refusals_name_their_cause(data, options, code, cause):
    error = refusal(read, data, **options)
    assert (error.code, cause in error.detail) == (code, True), error.detail


@pytest.mark.parametrize(("limit", "enough"), [("max_columns", 4), ("max_training_cells", 12)])
def test_size_is_checked_before_any_column_is_built(limit, enough):
    assert read(TABLE, limits=Limits(**{limit: enough}))
    unbuilt = Columns(TABLE, 3, lambda position: pytest.fail("a column was built"))
    assert limit in refusal(read, unbuilt, limits=Limits(**{limit: enough - 1})).detail


def test_rows_with_distinct_keys_count_as_a_wide_table():
    rows = [{"y": row, f"k{row}": 1} for row in range(50_000)]
    assert "max_columns" in refusal(read, rows).detail


def test_degenerate_tables_warn():
    assert warned(with_target(["a", "a"]).warnings) == [("single_class", "y")]
    constant = read({"c": ["x", "x"], "n": [1, 1], "y": [0, 1]})
    assert warned(constant.warnings) == [("constant_columns", None)]
    assert read({"c": ["x", None], "y": [0, 1]}).warnings == []


@pytest.mark.parametrize("types", [{}, {"e": "numeric"}, {"e": "datetime"}])
def test_an_empty_column_is_unused(types):
    training = read({"c": ["x", "z"], "e": [None, ""], "y": [0, 1]}, types=types)
    assert warned(training.warnings) == [("unused_column", "e")]
    codes, notices = training.schema.read(
        [{"c": "x", "e": e} for e in ("text", 5, [])], strict=True
    )
    assert (np.isnan(codes[1]).all(), notices) == (True, [])


def test_a_spreadsheets_total_row_is_pointed_out():
    prices = [10.5 + row for row in range(12)]
    assert with_target(prices).warnings == []
    [notice] = with_target([*prices, sum(prices)]).warnings
    assert (notice.code, notice.rows) == ("total_row", [12])


def test_the_fingerprint_follows_the_data():
    changes = [{}, {"a": [1.5, 2, None]}, {"b": ["x", "zz", "x"]}, {"w": [1, 2, 4]}]
    changes += [{"y": ["no", "yes", "yes"]}, {"w": [1, 2, 4.5]}, {"w": [1, 2, 4 + 2**16]}]
    assert len({read(TABLE | change, weight="w").sha256 for change in changes}) == len(changes)


def test_later_examples_are_read_by_the_stored_rules():
    training = read(TABLE, weight="w")
    schema, target = training.schema, Target.from_plain(training.target.to_plain(), {})
    rows = [{"a": 1, "b": "new", "y": "YES"}, {"a": 1, "b": "x"}, {"a": "2", "b": "z", "y": "no"}]
    examples, notices = read_examples(rows, schema, target)
    assert examples.codes.matrix().tolist() == [[1, 2], [2, 1]]
    assert (examples.y.tolist(), examples.weights.tolist()) == ([1, 0], [1, 1])
    assert {n.code for n in notices} == {"matched_loosely", "missing_target", "unseen_category"}
    assert read_examples(TABLE, schema, target)[0].weights.tolist() == [1, 2, 3]
    assert refusal(read_examples, rows, schema, target, strict=True).code == "strict_violation"
    assert refusal(read_examples, [{"a": 1}], schema, target).code == "unknown_column"
    assert '"maybe"' in refusal(read_examples, [{"y": "maybe"}], schema, target).detail
