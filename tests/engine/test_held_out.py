"""Rows that measure, prune or stop a fit must not teach it anything else."""

import numpy as np
import pytest
from pytest import approx

from tests.engine.helpers import (
    ALGORITHMS,
    FEW_TREES,
    answers,
    file_of,
    fit,
    labels,
    make_table,
    nodes_of,
    split_table,
    take,
)

STOPPING = {
    "algorithm": "boosting",
    "n_trees": 40,
    "learning_rate": 0.3,
    "early_stopping_rounds": 5,
}
FITS = {**ALGORITHMS, "pruned": {"pruning": "post"}, "stopped": STOPPING}


def coin_flips(seed, n_rows, copies):
    random = np.random.default_rng(seed)
    ids = seed * n_rows + random.permutation(n_rows) // copies
    return {
        "id": labels(ids),
        **{f"c{size}": labels(random.integers(size, size=n_rows)) for size in (3, 30, 300)},
        "x": random.random(n_rows).tolist(),
        "y": sorted(labels(random.integers(2, size=n_rows))),
    }


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("copies", [1, 2])
def test_nothing_is_learnt_from_coin_flips(algorithm, copies):
    table, fresh = coin_flips(0, 4000, copies), coin_flips(1, 4000, copies)
    model = fit(table, {"algorithm": algorithm})
    assert model.metrics["held_out"]["auc"] == approx(0.5, abs=0.075)
    assert model.evaluate(fresh).metrics["auc"] == approx(0.5, abs=0.03)
    for rows in (table, fresh):
        assert np.abs(answers(model, rows) - 0.5).mean() < 0.05


@pytest.mark.parametrize("name", FITS)
def test_a_forced_encoding_of_ids_does_not_flatter_the_held_out_score(name):
    encoding = {"columns": ["id", "c300"], "combinations": [["c30", "c300"]]}
    params = {**FITS[name], "encoding": encoding, "validation_fraction": 0.4}
    model = fit(coin_flips(0, 3000, 2), params)
    assert model.metrics["held_out"]["auc"] == approx(0.5, abs=0.055)


@pytest.mark.parametrize("name", FITS)
def test_held_out_targets_have_no_say_in_the_fit_that_is_measured(name):
    """Only then is the squared error a parabola in a shift of those targets, of curvature 2."""
    table = make_table(1, 500, 0, levels=(4, 70), missing=0.1)
    params = {**FITS[name], "validation_fraction": 0.2, "encoding": {"shuffle": False}}
    errors = []
    for shift in (-5, 0, 5):
        y = table["y"][:400] + [value + shift for value in table["y"][400:]]
        held_out = fit({**table, "y": y}, params).metrics["held_out"]
        assert held_out["rows"] == 100
        errors.append(held_out["rmse"] ** 2)
    assert errors[0] - 2 * errors[1] + errors[2] == approx(2 * 5**2, rel=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_held_out_score_foretells_that_of_new_rows(algorithm, n_classes):
    table, new = split_table(make_table(2, 6000, n_classes, levels=(4, 70)), 3000)
    model = fit(table, {**ALGORITHMS[algorithm], "validation_fraction": 0.3})
    key = "brier" if n_classes else "rmse"
    assert model.metrics["held_out"][key] == approx(model.evaluate(new).metrics[key], rel=0.15)


def test_held_out_rows_are_stratified():
    table = {"x": list(range(400)), "y": ["rare"] * 20 + ["usual"] * 380}
    for seed in range(5):
        held_out = fit(table, {"validation_fraction": 0.25, "seed": seed}).metrics["held_out"]
        assert np.sum(held_out["confusion"], axis=1).tolist() == [5, 95]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_nothing_is_held_out_of_a_tiny_table_or_when_asked(algorithm):
    table, params = make_table(3, 300), ALGORITHMS[algorithm]
    assert fit(take(table, range(8)), params).metrics["held_out"] is None
    assert fit(table, {**params, "validation_fraction": 0}).metrics["held_out"] is None


@pytest.mark.parametrize("params", [{"pruning": "none"}, {"pruning": "cost_complexity"}, FEW_TREES])
def test_validation_rows_that_neither_prune_nor_stop_are_only_scored(params):
    table, rows = split_table(make_table(4, 600, 2, levels=(4, 70)), 400)
    model = fit(table, params, validation_rows=rows)
    assert (answers(model, rows) == answers(fit(table, params), rows)).all()
    assert model.metrics["validation"]["brier"] == approx(model.evaluate(rows).metrics["brier"])


@pytest.mark.parametrize("name", ["pruned", "stopped"])
def test_validation_rows_never_grow_or_encode(name):
    table, rows = split_table(make_table(5, 900, 2, levels=(4, 70)), 500)
    params = {**FITS[name], "encoding": {"columns": ["c1"], "combinations": []}}
    first, second = (fit(table, params, validation_rows=own) for own in split_table(rows, 150))
    assert file_of(first) != file_of(second)
    assert (first.encode(rows).values == second.encode(rows).values).all()
    if name == "stopped":
        for index in range(min(first.tree()["n_trees"], second.tree()["n_trees"])):
            assert nodes_of(first, index) == nodes_of(second, index)
    else:
        assert nodes_of(first)[0] == nodes_of(second)[0]
        assert nodes_of(first)[0]["weight"] == approx(sum(table["w"]))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_stored_model_has_seen_every_training_row(algorithm):
    table = {"c": ["a"] * 300 + ["b"] * 100, "y": ["no", "yes"] * 200}
    counter = {"columns": ["c"], "encoders": [{"type": "Counter", "prior": 0}]}
    model = fit(table, {"algorithm": algorithm, "encoding": counter})
    assert model.metrics["held_out"] is not None
    assert model.encode({"c": ["a", "b"]}).values[:, 0] == approx([300 / 301, 100 / 301])
