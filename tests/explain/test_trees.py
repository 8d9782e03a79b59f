import subprocess
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

import cattree
from tests.explain.helpers import (
    AWKWARD_CATEGORIES,
    AWKWARD_COLUMNS,
    KINDS,
    NATIVE,
    RAW_TREE,
    TARGETS,
    answers_of,
    awkward_rows,
    customers,
    model_of,
    next_node,
    predicted,
    score_of,
    trees_of,
)
from tests.support.programs import find_program

MULTIWAY = {**RAW_TREE, "split": "multiway", "encoding": NATIVE, "max_leaves": None}


def picture_text(svg):
    """The text of a well-formed picture that holds nothing but shapes and text."""
    root = ElementTree.fromstring(svg)
    tags = {element.tag.rpartition("}")[2] for element in root.iter()}
    assert tags <= {"svg", "style", "g", "title", "rect", "path", "polygon", "text"}
    return " ".join(" ".join(root.itertext()).split())


def through_graphviz(dot):
    command = [find_program("dot"), "-Tsvg"]
    return subprocess.run(command, input=dot.encode(), capture_output=True, check=True).stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_json_alone_is_enough_to_predict_raw_rows(kind, target):
    model, rows = model_of(kind, target), customers(100, 3, unseen=True)
    trees = trees_of(model)
    scores = np.array([score_of(trees, partial(next_node, row=row)) for row in rows])
    answers = answers_of(scores, trees[0]["scale"])
    np.testing.assert_allclose(answers, predicted(model.predict(rows)), atol=1e-12)


def test_the_models_above_have_every_kind_of_split():
    trees = [tree for kind in KINDS for t in TARGETS for tree in trees_of(model_of(kind, t))]
    splits = [node["split"] for tree in trees for node in tree["nodes"] if node["split"]]
    kinds = {"numeric", "datetime", "categorical", "encoded", "derived", "presence"}
    assert {split["kind"] for split in splits} == kinds
    assert len({split["feature"] for split in splits if "×" in split["feature"]}) == 2
    assert any(branch["share"] == 0 for split in splits for branch in split["branches"])


def test_a_small_tree_in_full():
    table = {"c": ["a", "a", "a", "b"], "y": ["no", "no", "no", "yes"]}
    params = {**RAW_TREE, "criterion": "gini", "encoding": NATIVE}
    model = cattree.train(table, target="y", params=params)
    root, *leaves = model.tree()["nodes"]
    split = root.pop("split")
    assert root == {
        "id": 0,
        "weight": 4,
        "counts": [3, 1],
        "value": [0.75, 0.25],
        "prediction": "no",
    }
    assert split == {
        "kind": "categorical",
        "feature": "c",
        "gain": pytest.approx(0.375),
        "threshold": None,
        "encoding": None,
        "missing": "shared",
        "unseen": "shared",
        "branches": [
            {"node": 1, "share": 0.75, "condition": "c is a", "categories": ["a"]},
            {"node": 2, "share": 0.25, "condition": "c is b", "categories": ["b"]},
        ],
    }
    assert [(leaf["prediction"], leaf["split"]) for leaf in leaves] == [("no", None), ("yes", None)]
    assert model.tree(format="text").splitlines()[:3] == [
        "all rows: no (75%) [#0, 4 rows]",
        "|   c is a -> no (100%) [#1, 3 rows]",
        "|   c is b -> yes (100%) [#2, 1 row]",
    ]


@pytest.mark.parametrize("kind", ["binary", "encoded", "boosted"])
def test_a_split_divides_just_the_categories_that_reach_it(kind):
    # A boosted tree draws its columns, so not each has the city.
    trees = map(model_of(kind, "spend").tree, range(KINDS[kind].get("n_trees", 1)))
    nodes = next(
        tree["nodes"]
        for tree in trees
        if any(node["split"] and node["split"]["feature"] == "city" for node in tree["nodes"])
    )
    reaching = {0: {f"city{at}" for at in range(25)}}
    for node in (node for node in nodes if node["split"]):
        split, here = node["split"], reaching[node["id"]]
        divides = split["feature"] == "city" and split["kind"] != "presence"
        for branch in split["branches"]:
            own = set() if branch["condition"] == "city is missing" else here
            reaching[branch["node"]] = set(branch["categories"]) if divides else own
        if divides:
            assert sorted(c for b in split["branches"] for c in b["categories"]) == sorted(here)
    assert len({frozenset(cities) for cities in reaching.values()}) > 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["multiway", "encoded", "boosted_encoded"])
def test_every_format_draws_every_node(kind, target):
    model = model_of(kind, target)
    n_nodes = len(model.tree()["nodes"])
    text, dot, svg = (model.tree(format=f, max_nodes=n_nodes) for f in ("text", "dot", "svg"))
    for drawn in (text, dot, picture_text(svg)):
        assert drawn.count("#") - drawn.count('"#') - drawn.count(": #") == n_nodes
        assert "more node" not in drawn


def test_no_cards_overlap():
    svg = ElementTree.fromstring(model_of("encoded", "tier").tree(format="svg", max_nodes=500))
    bottoms = {}
    for card in svg.iterfind("{*}g"):
        x, y = map(int, card.get("transform").removeprefix("translate(")[:-1].split())
        assert y > bottoms.get(x, 0)
        bottoms[x] = y + int(card.find("{*}rect").get("height"))
    assert max(bottoms.values()) < int(svg.get("height"))


def test_names_stay_intact_and_inert_in_every_format():
    model = cattree.train(awkward_rows(), target="<i>y</i>", params=MULTIWAY)
    drawings = [
        model.tree(format="text"),
        picture_text(model.tree(format="svg")),
        picture_text(through_graphviz(model.tree(format="dot"))),
    ]
    for drawn in drawings:
        for name in AWKWARD_COLUMNS + AWKWARD_CATEGORIES:
            assert name.replace(" ", "") in drawn.replace(" ", "")  # Lines may wrap anywhere.
    notebook = model._repr_html_()
    assert "&lt;script&gt;" in notebook
    assert not any(tag in notebook for tag in ("<script", "<b>", "<i>", "<u>"))


def test_control_characters_are_shown_as_escapes():
    table = {"a\nb": ["x\x00y", "p\x1b[2Jq", "r\u202es"], "y": ["0", "1", "2"]}
    model = cattree.train(table, target="y", params=MULTIWAY)
    for drawn in (model.describe(), picture_text(model.tree(format="svg"))):
        assert all(text in drawn for text in (r"a\nb is x\x00y", r"p\x1b[2Jq", r"r\u202es"))


def test_a_large_tree_shows_its_heaviest_part_and_the_way_to_the_rest():
    model = model_of("binary", "spend")
    n_nodes = len(model.tree()["nodes"])
    lines = [line for line in model.tree(format="text", max_nodes=9).splitlines() if "[#" in line]
    hidden = [int(line.split(", ")[-1].split()[0]) for line in lines if "more node" in line]
    assert (len(lines), sum(hidden)) == (9, n_nodes - 9)
    below = model.tree(format="text", node=1)
    assert "[#1," in below.splitlines()[0]
    assert "[#2," not in below


def test_seventy_thousand_branches():
    names = [f"k{at}" for at in range(70_000)]
    model = cattree.train({"c": names, "y": np.arange(70_000) % 2}, target="y", params=MULTIWAY)
    branches = model.tree()["nodes"][0]["split"]["branches"]
    assert [branch["categories"] for branch in branches] == [[name] for name in sorted(names)]
    assert "69,979 more nodes" in model.tree(format="svg")
    found = model.explain([{"c": "k69999"}])
    assert found.paths[0][0]["conditions"] == ["c is k69999"]
    np.testing.assert_allclose(found.contributions, [[[-0.5], [0.5]]])


def test_a_tree_deeper_than_python_can_recurse():
    table = {"n": np.arange(1200), "y": np.arange(1200) % 2}
    params = {**RAW_TREE, "max_depth": None, "max_leaves": None, "max_bins": 2000}
    model = cattree.train(table, target="y", params=params)
    assert len(model.tree()["nodes"]) == 2399
    assert "|   " * 1000 in model.tree(format="text", max_nodes=5000)
    assert [len(path["conditions"]) for path in model.explain([{}]).paths[0]] == [1] * 1200


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"index": 4}, "trees 0 to 3"),
        ({"index": -1}, "trees 0 to 3"),
        ({"format": "png"}, "format must be"),
        ({"format": "svg", "node": 999}, "has nodes 0 to"),
        ({"format": "svg", "max_nodes": 0}, "max_nodes"),
        ({"max_nodes": 5}, "whole tree"),
    ],
)
def test_bad_options_name_the_cause(options, cause):
    with pytest.raises(cattree.InputError, match=cause):
        model_of("boosted", "left").tree(**options)


def test_a_model_describes_and_draws_itself():
    model = model_of("pruned", "left")
    text = model.describe()
    assert "predicts left (2 classes) from 5 columns" in text.splitlines()[0]
    assert f"accuracy {model.metrics['held_out']['accuracy']:.4g}" in text
    assert f"{model.importances['age']:.1%}  age" in text
    assert "all rows" in text
    assert "all rows" in picture_text(f"<svg{model._repr_html_().partition('<svg')[2][:-6]}")
    assert "predicts left" in repr(model)
