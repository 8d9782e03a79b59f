"""Splits on what is derived from columns, and the words of text and tags."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pytest
from pytest import approx

import cattree
from tests.explain.helpers import BOOSTING, RAW_TREE, answers_of, predicted
from tests.explain.orders import COLUMNS, orders
from tests.explain.test_trees import picture_text

ALGORITHMS = {
    "tree": {**RAW_TREE, "max_depth": 5, "min_samples_leaf": 5},
    "boosting": {**BOOSTING, "n_trees": 12, "colsample": 1},
}
ROWS, NEW = orders(500, 0), orders(80, 1)


@cache
def model_of(algorithm, target, **options):
    params = ALGORITHMS[algorithm]
    return cattree.train(ROWS, target=target, features=COLUMNS, params=params, **options)


@pytest.mark.parametrize("target", ["cost", "team"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_contributions_and_importances_are_by_the_users_columns_and_add_up(algorithm, target):
    model, rows = model_of(algorithm, target), [*NEW, {}]
    found = model.explain(rows)
    assert found.columns == [*COLUMNS, *(" × ".join(names) for names in found.combinations)]
    total = found.base_value + found.contributions.sum(axis=2)
    assert answers_of(total, found.scale) == approx(predicted(model.predict(rows)), abs=1e-9)
    assert list(model.importances) == COLUMNS
    assert sum(model.importances.values()) == approx(1)


def test_a_gap_counts_as_a_combination():
    model = model_of("tree", "late")
    found = model.explain(NEW[:1])
    assert found.combinations == [["ordered", "sent"]]
    assert not found.contributions[..., :-1].any()
    assert {name: share for name, share in model.importances.items() if share} == approx(
        {"ordered": 0.5, "sent": 0.5}
    )
    half = approx(found.contributions[0, 1, -1] / 2)
    assert found.reasons[0] == [
        {"column": name, "value": NEW[0][name], "contribution": half}
        for name in ("ordered", "sent")
    ]


@pytest.mark.parametrize(
    ("target", "columns", "condition"),
    [
        ("friday", ["ordered"], "ordered is a Friday"),
        ("late", ["ordered", "sent"], "sent is more than 7.5 days after ordered"),
        ("vip", ["tags"], "tags has <b>vip"),
    ],
)
def test_a_derived_split_reads_as_a_sentence_in_every_format(target, columns, condition):
    model = model_of("tree", target)
    split = model.tree()["nodes"][0]["split"]
    assert (split["kind"], split["columns"], split["unseen"]) == ("derived", columns, None)
    assert condition in [branch["condition"] for branch in split["branches"]]
    assert condition in model.tree(format="text")
    assert condition in model.tree(format="dot").replace("\\n", " ")
    assert condition in picture_text(model.tree(format="svg"))
    row = next(row for row in NEW if row[target])
    assert [path["conditions"] for path in model.explain([row]).paths[0]] == [[condition]]


def test_conditions_name_the_missing_column_and_not_its_feature():
    start = datetime(2024, 1, 1)
    rows = [
        {"a": start + timedelta(at * 37 % 100), "b": start + timedelta(at * 37 % 100 + at % 2)}
        | {"y": at % 2 == 1}
        for at in range(200)
    ]
    rows += [{"a": row["a"], "b": None, "y": True} for row in rows[:20]]
    rows += [{"a": None, "b": row["b"], "y": True} for row in rows[:20]]
    boosted = cattree.train(rows, target="y", params=ALGORITHMS["boosting"])
    assert "after a, or one is missing" in boosted.tree(format="text")
    tree = cattree.train(rows, target="y", params=ALGORITHMS["tree"])
    assert "a or b is missing -> true" in tree.tree(format="text")
    (paths,) = tree.explain([{"a": start, "b": None}]).paths
    assert {text.partition(" (in part")[0] for path in paths for text in path["conditions"]} == {
        "a or b is missing",
        "b is more than 12 hours after a",
    }


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_nodes_below_derived_splits_hold_the_rows_that_prediction_sends_there(algorithm):
    model = model_of(algorithm, "cost")
    found = model.explain(ROWS)
    assert found.base_value[0] == approx(np.mean(found.predictions))
    if found.paths:
        reached = np.zeros(len(nodes := model.tree()["nodes"]))
        for path in (path for paths in found.paths for path in paths):
            reached[path["leaf"]] += path["weight"]
        assert reached == approx([0 if node["split"] else node["weight"] for node in nodes])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("target", "column", "word"), [("vip", "tags", "<b>vip"), ("refund", "note", "broken")]
)
def test_the_deciding_word_counts_most_towards_the_positive_class(algorithm, target, column, word):
    rows = [row for row in NEW if row[target]]
    for positive, direction in ((True, "up"), (False, "down")):
        found = model_of(algorithm, target, positive_class=positive).explain(rows)
        for words, reasons in zip(found.words, found.reasons, strict=True):
            assert list(words) == ["tags", "note"]
            assert (words[column][0]["word"], words[column][0]["direction"]) == (word, direction)
            assert len(words[column]) <= 5
            assert (reasons[0]["column"], reasons[0]["contribution"] > 0) == (column, positive)


def test_with_many_classes_words_speak_of_the_predicted_one():
    cues = {"repairs": "broken", "billing": "invoice"}
    rows = [row for row in NEW if row["team"] in cues]
    found = model_of("boosting", "team").explain(rows)
    firsts = [(words["note"][0]["word"], words["note"][0]["direction"]) for words in found.words]
    assert firsts == [(cues[row["team"]], "up") for row in rows]


def test_words_are_the_rows_own_and_do_not_depend_on_the_other_rows():
    model, rows = model_of("boosting", "cost"), orders(1100, 2)
    together = model.explain(rows).words
    for row, words in zip(rows, together, strict=True):
        assert {word["word"] for word in words["tags"]} <= set(row["tags"])
        assert {word["word"] for word in words["note"]} <= set(row["note"].split())
    assert model.explain(rows[-1:]).words == together[-1:]
    assert model.explain([{}]).words == [{"tags": [], "note": []}]


def test_a_model_without_text_or_tags_has_no_words():
    model = cattree.train(ROWS, target="late", features=["ordered", "sent"], params=RAW_TREE)
    assert model.explain(NEW).words is None
