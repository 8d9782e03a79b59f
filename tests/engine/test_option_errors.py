"""Suggestions for options that do not exist."""

import pytest

import cattree
from cattree_service.cli.training import _checked
from cattree_service.problems import SetupError


@pytest.mark.parametrize(
    ("params", "advice"),
    [
        ({"max_dept": 3}, "the nearest is max_depth"),
        ({"n_estimators": 9}, "use params.n_trees"),
        ({"iterations": 9}, "use params.n_trees"),
        ({"n_estimator": 9}, "the nearest is params.n_trees"),
        ({"num_leaves": 9}, "use params.max_leaves"),
        ({"cat_features": ["zip"]}, 'use types, as {"zip": "categorical"}'),
        ({"permutations": 2}, "use params.encoding.permutations"),
        ({"ignore": ["a"]}, "use ignore"),
        ({"encoding": {"shufle": False}}, "the nearest is shuffle"),
        ({"encoding": {"encoders": [{"type": "Counter", "priors": 1}]}}, "the nearest is prior"),
        ({"zzz": 1}, "the known ones are algorithm, seed"),
    ],
)
def test_python_and_the_command_line_suggest_a_name(params, advice):
    with pytest.raises(cattree.InputError) as in_python:
        cattree.train([{"y": 1}], target="y", params=params)
    with pytest.raises(SetupError) as in_command:
        _checked(target="y", params=params)
    assert advice in str(in_python.value)
    assert str(in_command.value) == str(in_python.value)


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("cat_features", "use types"),
        ("n_estimators", "use params.n_trees"),
        ("max_depth", "use params.max_depth"),
        ("wieght", "the nearest is weight"),
    ],
)
def test_an_unknown_keyword_gets_a_suggestion(keyword, advice):
    with pytest.raises(TypeError, match=f"no keyword '{keyword}'; {advice}"):
        cattree.train([{"y": 1}], target="y", **{keyword: 1})
