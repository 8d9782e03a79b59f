"""The trees and figures of Zhou's *Machine Learning*, chapter 4, and J48's, through HTTP."""

import math
from itertools import count

import pytest
from pytest import approx

from tests.support.textbook import ID3, read_expected, read_rows

C45 = {"criterion": "gain_ratio", "min_samples_leaf": 2, "pruning": "pessimistic"}
NUMERIC = ("密度", "含糖率")
_NUMBERS = count()


@pytest.fixture(scope="module")
def expected():
    return read_expected()


class Book:
    """Trains on a textbook table. `model` is the name of the last model."""

    def __init__(self, server):
        self.server, self.model = server, None

    def rows(self, name):
        return [
            {key: float(cell) if key in NUMERIC else cell for key, cell in row.items()}
            for row in read_rows(name)
        ]

    def nodes(self, rows, features=None, fields=None, **params):
        rows = self.rows(rows) if isinstance(rows, str) else rows
        _, *columns, target = rows[0]
        features, self.model = features or columns, f"textbook-{next(_NUMBERS)}"
        types = {name: "categorical" for name in features if name not in NUMERIC}
        options = {"features": features, "types": types, "params": {**ID3, **params}}
        self.server.train(self.model, rows, target, **options, **(fields or {}))
        return self.server.http.get(f"/models/{self.model}/versions/1/tree").json()["nodes"]

    def gain(self, rows, feature, criterion="entropy"):
        """What a column scores at the root. One that gains nothing makes no split."""
        split = self.nodes(rows, [feature], criterion=criterion, max_depth=1)[0]["split"]
        return split["gain"] if split else 0.0


@pytest.fixture
def book(server):
    return Book(server)


def close_to(figure):
    return approx(figure["value"] if isinstance(figure, dict) else figure, abs=1e-6)


def branches_of(nodes, node):
    split = node["split"]
    names = ["<=", ">"] if split["kind"] == "numeric" else None
    names = names or [str(branch["categories"][0]).lower() for branch in split["branches"]]
    return {name: nodes[b["node"]] for name, b in zip(names, split["branches"], strict=True)}


def nested(nodes, node=None):
    node = node or nodes[0]
    if (split := node["split"]) is None:
        return node["prediction"]
    cut = "" if split["threshold"] is None else f"@{split['threshold']:.4f}"
    below = {name: nested(nodes, child) for name, child in branches_of(nodes, node).items()}
    return {split["feature"] + cut: below}


def assert_splits(nodes, by_path):
    for path, figures in by_path.items():
        node = nodes[0]
        for step in path.split("/")[1:]:
            node = branches_of(nodes, node)[step.split("=")[1]]
        assert node["split"]["feature"] == figures["chosen"]
        assert node["split"]["gain"] == close_to(figures["gain"])


@pytest.mark.parametrize(
    ("table", "figure"),
    [
        ("watermelon_2.0", "fig_4.4"),
        ("watermelon_3.0", "fig_4.8"),
        ("watermelon_2.0_alpha", "fig_4.9"),
    ],
)
def test_the_books_trees(book, expected, table, figure):
    figure = expected[table][figure]
    nodes = book.nodes(table, figure["column_order"])
    assert nested(nodes) == figure["tree"]
    assert_splits(nodes, figure["nodes"])


@pytest.mark.parametrize(
    ("result", "params"),
    [
        ("unpruned", {}),
        ("pre_split_only_if_strictly_better", {"pruning": "pre"}),
        ("post_prune_on_tie", {"pruning": "post"}),
        ("post_keep_on_tie", {"pruning": "post", "prune_on_tie": False}),
    ],
)
def test_the_books_pruning(book, server, expected, result, params):
    rule, rows = expected["pruning"]["book_rule"], book.rows("watermelon_2.0_valid")
    fields = {"validation_rows": rows}
    nodes = book.nodes("watermelon_2.0_train", rule["column_order"], fields, **params)
    assert nested(nodes) == rule[result]["tree"]
    if result == "unpruned":
        assert_splits(nodes, rule["nodes"])
    answers = zip(rows, server.predict(book.model, rows)["predictions"], strict=True)
    right = [int(row["编号"]) for row, answer in answers if row["好瓜"] == answer]
    assert right == rule[result]["correct_ids"]
    metrics = server.http.get(f"/models/{book.model}/versions/1").json()["metrics"]
    assert metrics["validation"]["accuracy"] == close_to(rule[result]["accuracy"])


@pytest.mark.parametrize(
    ("table", "ratios"),
    [
        ("watermelon_2.0", "c45"),
        ("watermelon_2.0_alpha", "c45_unknown_as_extra_branch"),
        ("weather", None),
    ],
)
def test_gains_and_ratios_at_the_root(book, expected, table, ratios):
    c45 = expected[table].get(ratios, expected[table])
    for feature, figure in expected[table]["gain"].items():
        gain, ratio = (book.gain(table, feature, name) for name in ("entropy", "gain_ratio"))
        assert gain == close_to(figure)
        assert ratio == close_to(c45["gain_ratio"][feature])
        assert gain / ratio == close_to(c45["split_info"][feature])
    assert book.nodes(table, criterion="gain_ratio")[0]["split"]["feature"] == c45["chosen"]


@pytest.mark.parametrize("table", ["watermelon_2.0", "weather"])
def test_impurities_and_gini_indices(book, expected, table):
    shares = book.nodes(table, max_depth=0)[0]["value"]
    assert -sum(p * math.log2(p) for p in shares) == close_to(expected[table]["root_entropy"])
    for feature, index in expected[table]["gini_index_multiway"].items():
        assert 1 - sum(p * p for p in shares) - book.gain(table, feature, "gini") == close_to(index)


def test_gains_below_the_root_and_on_the_training_half(book, expected):
    clear = [row for row in book.rows("watermelon_2.0") if row["纹理"] == "清晰"]
    for feature, figure in expected["watermelon_2.0"]["gain_in_纹理=清晰"].items():
        assert book.gain(clear, feature) == close_to(figure)
    for feature, figure in expected["pruning"]["train_root_gain"].items():
        assert book.gain("watermelon_2.0_train", feature) == close_to(figure)


def test_an_id_has_the_best_gain_but_not_the_best_ratio(book, expected):
    table, figures = "watermelon_2.0", expected["watermelon_2.0"]["id_column"]
    assert book.gain(table, "编号") == close_to(figures["gain"])
    assert book.gain(table, "编号", "gain_ratio") == close_to(figures["gain_ratio"])
    root = book.nodes(table, list(book.rows(table)[0])[:-1], criterion="gain_ratio")[0]
    assert root["split"]["feature"] == figures["chosen_by_average_gain_rule_if_id_is_a_feature"]


@pytest.mark.parametrize("feature", NUMERIC)
def test_numeric_cuts(book, expected, feature):
    figures, nodes = expected["watermelon_3.0"][feature], book.nodes("watermelon_3.0", [feature])
    assert nodes[0]["split"]["threshold"] == close_to(figures["threshold"])
    assert nodes[0]["split"]["gain"] == close_to(figures["gain"])
    assert {round(n["split"]["threshold"], 6) for n in nodes if n["split"]} < {
        *figures["candidates"]
    }
    assert book.gain("watermelon_3.0", feature, "gain_ratio") == close_to(figures["gain_ratio"])


def test_fractional_weights(book, expected):
    figures, rows = expected["watermelon_2.0_alpha"], book.rows("watermelon_2.0_alpha")
    known = [row for row in rows if row["色泽"]]
    assert book.gain(known, "色泽") == close_to(figures["色泽_known"]["gain"])
    nodes = book.nodes(rows, max_depth=1)
    for branch in nodes[0]["split"]["branches"]:
        (texture,) = branch["categories"]
        share = figures["weights_of_rows_8_and_10"][texture]
        whole = sum(row["纹理"] == texture for row in rows)
        assert branch["share"] == close_to(share)
        assert (nodes[branch["node"]]["weight"] - whole) / 2 == close_to(share)


@pytest.mark.parametrize("table", ["weather", "watermelon_2.0", "watermelon_2.0_alpha"])
def test_j48s_pruned_trees(book, expected, table):
    assert nested(book.nodes(table, **C45)) == expected["j48"][table]


@pytest.mark.parametrize(
    ("table", "row", "blank", "result"),
    [
        ("weather", 0, "outlook", "weather_day1_with_outlook_missing"),
        ("watermelon_2.0_alpha", 7, "纹理", "watermelon_2.0_alpha_row8"),
    ],
)
def test_j48s_answers_for_a_missing_value(book, server, expected, table, row, blank, result):
    book.nodes(table, **C45)
    answer = server.predict(book.model, [{**book.rows(table)[row], blank: None}])
    found = dict(zip(answer["classes"], answer["probabilities"][0], strict=True))
    assert found == approx(expected["j48"][result], abs=1e-6)
