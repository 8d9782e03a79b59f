"""Objects inside rows, as columns with dotted names."""

import subprocess
import sys
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cattree.data.reading import read_examples
from cattree.data.schema import Schema
from cattree.data.sources.nested import LONGEST_DOTTED_NAME, MAX_DEPTH
from cattree.limits import Limits
from tests.data.helpers import outcome, read, refusal, warned

NESTED = [
    {"user": {"plan": "pro", "home": {"zip": "007", "floor": 3}}, "n": 1, "y": "a"},
    {"user": {"plan": "free", "home": None}, "n": 2, "y": "b"},
    {"user": None, "n": 3, "y": "a"},
    {"user": {"plan": None, "home": {"zip": "010", "floor": 1}}, "n": 4, "y": "b"},
]
FLAT = [
    {"user.plan": plan, "user.home.zip": zip_code, "user.home.floor": floor, "n": n, "y": y}
    for plan, zip_code, floor, n, y in [
        ("pro", "007", 3, 1, "a"),
        ("free", None, None, 2, "b"),
        (None, None, None, 3, "a"),
        (None, "010", 1, 4, "b"),
    ]
]
FORMS = {
    "rows": NESTED,
    "flat rows": FLAT,
    "some of each": [*NESTED[:2], *FLAT[2:]],
    "mappings": [row | {"user": row["user"] and MappingProxyType(row["user"])} for row in NESTED],
    "columns": {name: [row[name] for row in NESTED] for name in NESTED[0]},
    "pandas": pd.DataFrame(NESTED),
    "pandas, some of each": pd.DataFrame([*FLAT[:2], *NESTED[2:]]),
    "pandas on arrow": pa.Table.from_pylist(NESTED).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame(NESTED),
    "arrow": pa.Table.from_pylist(NESTED),
    "arrow, a slice": pa.Table.from_pylist([NESTED[3], *NESTED]).slice(1),
}


def names(training):
    return [column.name for column in training.schema.columns]


def inside(depth, value):
    return value if depth == 0 else {"k": inside(depth - 1, value)}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_nested_and_flat_spellings_are_one_table(form):
    flat, training = read(FLAT), read(form)
    assert outcome(training) == outcome(flat)
    for schema in (flat.schema, Schema.from_plain(training.schema.to_plain())):
        codes, notices = schema.read(form)
        np.testing.assert_array_equal(codes, flat.examples.codes.matrix())
        assert notices == []


def test_a_row_reads_the_same_alone_and_among_many():
    schema = read(NESTED).schema
    odd = [{}, {"user": {}}, {"user": "x"}, {"USER": {"Plan": "pro"}}, {"user": {"home.floor": 9}}]
    rows = [*NESTED, *FLAT, *odd]
    together = schema.read(rows * 10)[0]
    for position, row in enumerate(rows):
        np.testing.assert_array_equal(schema.read([row])[0][:, 0], together[:, position])


def test_an_absent_object_is_missing_with_a_warning():
    training = read(NESTED)
    codes, notices = training.schema.read([{"n": 1}])
    assert np.isnan(codes[1:4]).all()
    assert warned(notices) == [("absent_column", name) for name in names(training)[1:]]


@pytest.mark.parametrize("n_rows", [1, 100])
def test_a_row_with_both_spellings_is_refused(n_rows):
    rows = [NESTED[1]] * (n_rows - 1) + [NESTED[0] | {"user.home.zip": "007"}]
    for action in (read, read(NESTED).schema.read, read(FLAT).schema.read):
        [fault] = refusal(action, rows).errors
        assert (fault.row, fault.column) == (n_rows - 1, "user.home.zip")


@pytest.mark.parametrize("rows", [NESTED, FLAT], ids=["nested", "flat"])
def test_options_take_dotted_names_and_whole_objects(rows):
    assert names(read(rows, ignore=["user"])) == ["n"]
    assert names(read(rows, ignore=["user.home"])) == ["n", "user.plan"]
    assert names(read(rows, features=["user"], ignore=["user.home.zip"])) == [
        "user.home.floor",
        "user.plan",
    ]
    training = read(
        rows,
        target="user.home.zip",
        weight="user.home.floor",
        types={"n": "categorical"},
        missing_values={"user.plan": ["pro"]},
    )
    assert (names(training), training.examples.weights.tolist()) == (
        ["n", "user.plan", "y"],
        [3, 1],
    )
    assert np.isnan(training.examples.codes[1]).all()
    examples, _ = read_examples(NESTED, training.schema, training.target)
    assert (examples.y.tolist(), examples.weights.tolist()) == ([0, 1], [3, 1])
    assert '"user.plan"' in refusal(read, rows, ignore=["user.plna"]).detail


def test_a_key_with_a_dot_names_its_column_beside_an_ignored_object():
    rows = [{"a.b": n, "a": {"b": "other", "deep": inside(50, 1)}, "y": n % 2} for n in range(4)]
    for options in ({"ignore": ["a"]}, {"features": ["a.b"]}):
        training = read(rows, **options)
        assert names(training) == ["a.b"]
        assert training.schema.read(rows)[0].tolist() == [[0, 1, 2, 3]]


def test_a_key_that_holds_objects_and_plain_values_gives_both():
    rows = [{"a": {"b": 1}, "y": 0}, {"a": "x", "y": 1}]
    training = read(rows)
    assert names(training) == ["a", "a.b"]
    np.testing.assert_array_equal(training.schema.read(rows)[0], [[np.nan, 0], [1, np.nan]])


def test_prediction_ignores_what_else_an_object_holds():
    schema = read(NESTED).schema
    row = NESTED[0] | {"user": NESTED[0]["user"] | {"more": inside(50, float("inf"))}}
    for rows in ([row], [row] * 100):
        assert schema.read(rows)[0][:, 0].tolist() == schema.read(NESTED)[0][:, 0].tolist()


def test_limits_on_objects():
    def rows(value):
        return [{"c": value, "n": n, "y": n} for n in range(2)]

    deepest = rows(inside(MAX_DEPTH, 5))
    assert read(deepest).schema.read(deepest)[0][0].tolist() == [5, 5]
    for value, cause in [
        (inside(MAX_DEPTH + 1, 5), f"more than {MAX_DEPTH} objects deep"),
        ({"k" * LONGEST_DOTTED_NAME: 1}, "characters"),
        (dict.fromkeys("abcdefghij", 1), "10 different keys"),
    ]:
        error = refusal(read, rows(value), limits=Limits(max_columns=9))
        assert (error.code, cause in error.detail) == ("limit_exceeded", True)
        assert names(read(rows(value), ignore=["c"])) == ["n"]


_UNDER_A_CAP = """
import resource, psutil
from cattree import InputError
from cattree.data.reading import read_training
from cattree.data.sources.nested import MAX_DEPTH
from cattree.limits import Limits
from cattree.params import TrainOptions

deep = endless = {}
endless["left"] = endless["right"] = endless
for _ in range(MAX_DEPTH + 1):
    deep = {"k": deep or 1}
cap = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for make in (lambda n: deep, lambda n: endless, lambda n: {f"id{n}": 1}):
    rows = [{"c": make(n), "y": n % 2} for n in range(20_000)]
    try:
        read_training(rows, TrainOptions(target="y"), Limits())
    except InputError as error:
        print(error.code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_objects_past_a_limit_are_refused_in_little_memory():
    printed = subprocess.check_output([sys.executable, "-c", _UNDER_A_CAP], text=True)
    assert printed.split() == ["limit_exceeded"] * 3
