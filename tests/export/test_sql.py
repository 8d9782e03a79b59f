"""Exported SQL answers as the model does, in real DuckDB, SQLite and PostgreSQL."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

import cattree
from tests.engine.helpers import FEW_TREES, NATIVE, WHOLE_TREE, fit, make_table, with_holes
from tests.support import sql_engines

MODELS = Path(__file__).parents[1] / "engine" / "models"
AWKWARD = [
    *("it's", 'say "hi"', "back\\slash", "ends\\", "\\'", "`tick`", "-- note", "/* a", "b */"),
    *("a; DROP TABLE data", "%s %", "$1 $$", "{0} {x}", ":name ?", "two\nlines", "tab\there"),
    *(
        "青绿",
        "Größe",
        "עברית",
        "🙂",
        "e\u0301",
        "ＷＩＤＥ",
        "no\u00a0break",
        "select",
        "NULL",
        "a.b",
    ),
    *("_row", "_source", "_leaf", "_score0", "_cell0", "_in0", "_x1", "cattree_1_inputs", "007"),
]
TREE = {**WHOLE_TREE, "max_leaves": 20}
BOOSTING = {**FEW_TREES, "max_leaves": 6}


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.create_database()


@pytest.fixture(scope="module")
def check(url):
    def check(model, rows, table="data", dialects=sql_engines.DIALECTS, zone="UTC"):
        expected = model.predict(rows)
        for dialect in dialects:
            query = model.export("sql", dialect=dialect, table=table)
            added = sql_engines.run(dialect, query, rows, url, table, zone)
            assert sql_engines.largest_difference(added, expected) < 1e-9, dialect

    return check


def new_rows(table, seed=0, target="y"):
    """The table's rows, with unseen and missing values mixed in."""
    random, rows = np.random.default_rng(seed), {}
    for name, values in table.items():
        if any(isinstance(value, str) for value in values):
            others = ["never seen", "", " ", *(f" {it}  " for it in values[:3] if it)]
            values = [
                random.choice(others).item() if random.random() < 0.15 else it for it in values
            ]
        rows[name] = with_holes(random, values, 0.1)
    del rows[target]
    return rows


@pytest.mark.parametrize("seed", range(8))
def test_awkward_names_and_categories_stay_text(check, seed):
    random = np.random.default_rng(seed)

    def awkward(count):
        return [AWKWARD[at] for at in random.permutation(len(AWKWARD))[:count]]

    table = make_table(seed, 300, (2, 3, 0)[seed % 3], (4, 12, len(AWKWARD)), missing=0.1)
    del table["w"]
    for name in ("c0", "c1", "c2", "y")[: 4 if seed % 3 < 2 else 3]:
        texts = awkward(len(AWKWARD))
        table[name] = [it and texts[int(it[1:])] for it in table[name]]
    *names, table_name = awkward(6)
    table = dict(zip([*names, "y"], table.values(), strict=True))
    encoding = {"columns": [names[2]], "combinations": [names[:2], [names[0], names[3]]]}
    params = [
        {**BOOSTING, "encoding": encoding},
        {**TREE, "encoding": encoding, "missing": "auto"},
        {**TREE, "split": "multiway", "max_leaves": 80},
        {**BOOSTING, "encoding": NATIVE},
    ][seed % 4]
    check(fit(table, {**params, "derive": False}), new_rows(table, seed), table_name)


@pytest.mark.parametrize(
    "path",
    [it for it in sorted(MODELS.glob("*.joblib")) if "every" not in it.name],
    ids=lambda it: it.stem,
)
def test_stored_models_of_every_format(check, path):
    rows = json.loads(path.with_suffix(".json").read_text())["rows"]
    check(cattree.load(path), pa.Table.from_pylist(rows))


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
def test_losses_exposure_quantiles_and_constraints(check, params, exposure):
    table = make_table(1, 300, 0, missing=0.1)
    table["y"] = np.exp(np.array(table["y"]) / 2).tolist()
    check(fit(table, params, weight=None, exposure=exposure), new_rows(table))


@pytest.mark.parametrize("algorithm", [TREE, {**BOOSTING, "n_trees": 30}], ids=["tree", "boosting"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_calendar_parts_and_gaps(check, algorithm, zone):
    random, start = np.random.default_rng(0), datetime(1968, 1, 1, tzinfo=zone and ZoneInfo(zone))
    hours = random.integers(30_000, size=500).tolist()
    at = [
        start + timedelta(hours=it, microseconds=-(it % 3) * 1234567, minutes=it % 7)
        for it in hours
    ]
    at[:20] = [start + timedelta(days=n, microseconds=-1) for n in range(20)]
    waits = random.integers(9, size=500).tolist()
    table = {
        "ordered": at,
        "sent": [it.date() + timedelta(wait) for it, wait in zip(at, waits, strict=True)],
        "opens": [time(it % 24, it % 59) for it in hours[::-1]],
    }
    table["y"] = [
        (it.weekday() in (2, 6))
        + (it.hour > 9)
        + it.month % 2
        + (it.day > 20)
        + wait / 3
        + opens.hour / 9
        for it, wait, opens in zip(at, waits, table["opens"], strict=True)
    ]
    table["sent"][:30] = [date(1900, 1, 1)] * 30
    model = fit(
        table,
        {**algorithm, "max_leaves": 60, "derive": ["datetime"]},
        missing_values=["1900-01-01"],
    )
    derived = {getattr(it, "part", "gap") for it in model._trained.schema.derived}
    assert derived >= {"weekday", "day", "time_of_day", "gap"}
    check(model, new_rows(table), zone=zone or "UTC")


@pytest.mark.parametrize("params", [TREE, BOOSTING], ids=["tree", "boosting"])
def test_typed_categories_and_missing_markers(check, params):
    random = np.random.default_rng(0)
    code, flag, size, amount = (random.integers(it, size=400) for it in (70, 2, 4, 30))
    table = {
        "code": code.tolist(),
        "flag": (flag == 1).tolist(),
        "size": (size / 2).tolist(),
        "word": [("a", "A", "?", "2.0")[it] for it in code % 4],
        "amount": np.where(amount == 0, -999, amount / 10).tolist(),
        "empty": [None] * 400,
        "y": (code % 3 + flag + size % 3 + (amount % 9 < 3) + (code % 4 == 2) > 3).tolist(),
    }
    types = dict.fromkeys(["code", "size"], "categorical")
    options = {"types": types, "missing_values": ["?", -999], "task": "classification"}
    model = fit(table, {**params, "max_leaves": 40, "encoding": NATIVE}, **options)
    rows = new_rows(table)
    rows["code"][:2], rows["amount"][:2] = [-999, 71], [float("nan"), 0.15000000000000002]
    check(model, rows)
    rows["amount"] = pa.array([it and it + 0.05 for it in rows["amount"]], pa.float32())
    check(model, pa.table(rows), dialects=["duckdb"])


@pytest.mark.parametrize("params", [TREE, BOOSTING], ids=["tree", "boosting"])
def test_letter_case_counts_only_where_it_does_in_cattree(check, params):
    known = ["Pro", "free", "ab", "AB", "na", "Größe", "École", "ΟΔΟΣ", "izmir", "İstanbul", "True"]
    table = {"c": [*known, "NA", "none"] * 20, "y": [float(at) ** 2 for at in range(13)] * 20}
    params = {**params, "max_leaves": 13, "min_samples_leaf": 1, "encoding": NATIVE}
    model = fit(table, params, missing_values=["NA", "none"])
    others = ["PRO", "Free", "Ab", "Na", "NA", "none", "None", "GRöSSE", "ÉCOLE"]
    check(model, {"c": [*known, *others, "école", "İzmir", "IZMIR", "istanbul", "tRUE"]})


def test_sqlite_finds_each_rows_answers_by_an_index():
    table = make_table(3, 300, 0, levels=(2,) * 70, numbers=())
    query = fit(table, {**BOOSTING, "n_trees": 60, "colsample": 0.1}).export(dialect="sqlite")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE data ({', '.join(table)})")
        *_, last_step = connection.execute(f"EXPLAIN QUERY PLAN {query}")
    assert "AUTOMATIC" in last_step[-1]


def test_a_deep_tree_with_shared_rows_stays_within_the_engines_limits(check):
    table = {"x": list(range(250)), "y": [str(it % 2) for it in range(250)]}
    model = fit(table, WHOLE_TREE)
    assert len(model.tree()["nodes"]) == 499
    check(model, {"x": [None, *table["x"]]})


def test_more_trees_than_a_step_or_an_expression_holds(check):
    table = make_table(2, 200, 3, levels=(3,), numbers=(9,))
    model = fit(table, {**BOOSTING, "n_trees": 1010, "max_leaves": 2, "learning_rate": 0.02})
    check(model, new_rows(table))


def test_more_columns_than_sqlite_joins(check):
    table = make_table(3, 300, 0, levels=(2,) * 70, numbers=())
    model = fit(table, {**BOOSTING, "n_trees": 60, "colsample": 0.1, "encoding": NATIVE})
    assert sum(share > 0 for share in model.importances.values()) > 64
    check(model, new_rows(table))


@pytest.mark.parametrize("labels", [[7, 7], [1, 2], [0.5, 2], ["a", "b"]])
def test_a_model_without_splits_gives_ties_to_the_later_class(check, labels):
    model = fit({"x": [1, 1], "y": labels}, TREE, task="classification")
    check(model, {"x": [1, None, 1]})


def test_a_category_may_hold_the_nul_character(check):
    table = {"c": ["a\0b", "a", "a\0c", "d"] * 5, "y": [1.0, 2.0, 4.0, 8.0] * 5}
    model = fit(table, TREE)
    check(model, {"c": ["a\0b", "a", "a\0c", "a\0"]}, dialects=["duckdb", "sqlite"])
    check(model, {"c": ["a", "d", "ab", "'a\\x00b'"]})


def test_a_single_tree_reads_as_its_conditions():
    table = {"plan": ["free", "pro"] * 10, "age": [20, 20, 50, 50] * 5, "y": [0.0, 5, 1, 6] * 5}
    query = fit(table, TREE).export("sql", dialect="sqlite")
    assert """WHEN "plan" = 'free' THEN CASE\n""" in query
    assert 'WHEN "age" <= 35.0 THEN' in query
