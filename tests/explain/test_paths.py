import calendar
import re
from functools import partial

import pytest

import cattree
from tests.explain.helpers import (
    NATIVE,
    RAW_TREE,
    calendar_part,
    customers,
    leaves_of,
    model_of,
    next_node,
)

pytestmark = pytest.mark.kernel
ROWS = customers(200, 2, unseen=True)


def tree_of(table, **params):
    params = {**RAW_TREE, "missing": "weighted", "encoding": NATIVE, **params}
    return cattree.train(table, target="y", params=params)


def is_true_of_date(text, value):
    if months := re.findall("|".join(calendar.month_name[1:]), text):
        part, ends = "month", [list(calendar.month_name).index(month) for month in months]
    elif ends := [int(number) for number in re.findall(r"\d+", text)]:
        part = "day of year" if "year" in text else "day"
    else:
        return (calendar_part("weekday", value) in text) != (" is not " in text)
    return ends[0] <= calendar_part(part, value) <= ends[-1]


def conditions(model, row, **options):
    return [path["conditions"] for path in model.explain([row], **options).paths[0]]


@pytest.mark.parametrize("kind", ["binary", "multiway", "encoded", "pruned"])
def test_paths_are_the_leaves_that_a_row_reaches(kind):
    model = model_of(kind, "tier")
    nodes = model.tree()["nodes"]
    for row, paths in zip(ROWS, model.explain(ROWS).paths, strict=True):
        weights = [path["weight"] for path in paths]
        assert weights == sorted(weights, reverse=True)
        expected = leaves_of(nodes, partial(next_node, row=row))
        assert {path["leaf"]: path["weight"] for path in paths} == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["binary", "multiway", "encoded"])
def test_each_condition_is_true_of_its_row(kind):
    checked = 0
    for row, paths in zip(ROWS, model_of(kind, "spend").explain(ROWS).paths, strict=True):
        for text in (text for path in paths for text in path["conditions"]):
            if "(in part" in text or "×" in text:
                continue
            name = re.search("age|city|joined|plan|region", text)[0]
            value, checked = row[name], checked + 1
            if value is None:
                assert text.endswith("missing")
            elif re.match("joined is (not )?(a|in|on day) ", text):
                assert is_true_of_date(text, value)
            elif " is " not in text:
                low, high = re.search(r"^(\S+) < | > (\S+)$", text), re.search(r"<= (\S+)$", text)
                read = float if name == "age" else str
                assert not low or value > read(low[1] or low[2])
                assert not high or value <= read(high[1])
            elif not text.endswith(("present", "unseen")):
                assert (value in re.split(r"[ ,]+", text)) != (" is not " in text)
    assert checked > len(ROWS)


def test_categories_read_as_a_sentence_whether_native_or_encoded():
    table = {"plan": ["free", "pro", "team"] * 40, "y": [0, 1, 1] * 40}
    encoded = {"columns": ["plan"], "encoders": [{"type": "Borders"}]}
    for model in (tree_of(table), tree_of(table, encoding=encoded, max_depth=1)):
        assert conditions(model, {"plan": "pro"}) == [["plan is pro or team"]]


def test_cuts_of_one_column_merge_into_a_range():
    model = tree_of({"age": [10, 20, 30], "y": ["a", "b", "c"]})
    assert conditions(model, {"age": 21}) == [["15 < age <= 25"]]
    dated = tree_of({"day": ["2024-03-01", "2024-03-05"], "y": ["a", "b"]})
    assert conditions(dated, {"day": "2025-01-01"}) == [["day > 2024-03-03"]]


def test_a_shared_row_is_told_why():
    model = tree_of({"c": ["a", "a", "a", "b"], "y": [0, 0, 0, 1]})
    for value, why in ((None, "missing"), ("z", "unseen")):
        (paths,) = model.explain([{"c": value}]).paths
        assert [(path["weight"], *path["conditions"]) for path in paths] == [
            (0.75, f"c is a (in part: the value is {why})"),
            (0.25, f"c is b (in part: the value is {why})"),
        ]


def test_missing_against_present():
    model = tree_of({"n": [1, 2, None, None], "y": [0, 0, 1, 1]}, missing="auto")
    assert conditions(model, {}) == [["n is missing"]]
    assert conditions(model, {"n": 7}) == [["n is present"]]


def test_a_long_list_still_names_the_rows_own_category():
    model = tree_of({"c": [f"k{at}" for at in range(60)], "y": [at % 2 for at in range(60)]})
    assert conditions(model, {"c": "k58"}) == [["c is k58 or 29 others"]]


def test_categories_that_look_like_our_words_are_quoted():
    model = tree_of({"c": ["missing", "a or b", "z"], "y": [1, 1, 0]})
    assert conditions(model, {"c": "missing"}) == [['c is "a or b" or "missing"']]


def test_a_combination_names_its_tuples():
    table = {"a": list("xxyy") * 30, "b": list("pqpq") * 30, "y": [0, 1, 1, 0] * 30}
    encoding = {"columns": [], "combinations": [["a", "b"]], "encoders": [{"type": "Borders"}]}
    ((text,),) = conditions(tree_of(table, encoding=encoding, max_depth=1), {"a": "x", "b": "q"})
    assert text in ("a × b is (x, q) or (y, p)", "a × b is (y, p) or (x, q)")


def test_a_counter_that_the_request_moves_is_stated_as_a_number():
    table = {"c": ["common"] * 9 + ["rare"], "y": [0] * 9 + [1]}
    model = tree_of(table, encoding={"columns": ["c"], "encoders": [{"type": "Counter"}]})
    assert conditions(model, {"c": "rare"}) == [["c is rare"]]
    flooded = model.explain([{"c": "rare"}] * 20, counter_mode="FullTest")
    assert flooded.predictions[0] == 0
    assert flooded.paths[0][0]["conditions"] == ["Counter(c) > 0.55"]
