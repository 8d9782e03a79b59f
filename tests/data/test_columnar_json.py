"""Reading JSON rows by column, against parsing the whole body."""

import json
import random

import numpy as np
import pytest
from pydantic_core import from_json

from cattree.data.sources import columns
from cattree.data.sources.columnar_json import read_columnar

pytestmark = pytest.mark.kernel

TEXTS = ["", "a", "eight ch", "nine char", 'a "b"', "\\", 'x\\"', "}, {", "[1]", "é", "東京", "😀"]
VALUES = [*TEXTS, "long " * 9, 0, 1, 1.0, -2.5e-30, 10**30, True, False, None, float("nan")]
VALUES += [[], ["a", "]"], [1, [2.5]], {}, {"a": "}", "b": {"c": [None]}}]
STYLES = [{}, {"separators": (",", ":")}, {"indent": 2}, {"ensure_ascii": False, "indent": "\t"}]


def draw_body(chance):
    names = chance.sample(TEXTS, chance.randint(1, 4))
    pools = {name: chance.sample(VALUES, chance.randint(1, 6)) for name in names}
    rows = [
        {name: chance.choice(pool) for name, pool in pools.items()}
        for _ in range(chance.choice([2, 3, 40]))
    ]
    fields = [("model", "m"), ("rows", rows), ("strict", True)]
    return json.dumps(dict(chance.sample(fields, 3)), **chance.choice(STYLES)).encode()


def read(body, max_columns=100, max_cells=10**6, max_rows=1000):
    return read_columnar(body, max_rows, max_columns, max_cells)


def by_row(column):
    """As JSON carries them, where 1 and 1.0 are one value, and so are null and NaN."""
    return [(isinstance(v, bool), v if v == v else None) for v in columns.by_row(column)]


def assert_same(found, body):
    whole = from_json(body, allow_inf_nan=True)
    rest = from_json(found.rest, allow_inf_nan=True)
    assert repr(rest) == repr({**whole, "rows": whole["rows"][:1]})
    assert found.table.n_rows == len(whole["rows"])
    assert {tuple(row) for row in whole["rows"]} == {tuple(found.table.names)}
    for name in found.table.names:
        assert by_row(found.table.column(name)) == by_row([row[name] for row in whole["rows"]])


def test_rows_as_programs_write_them_are_read_by_column():
    chance = random.Random(0)
    for _ in range(500):
        body = draw_body(chance)
        assert_same(read(body), body)


def test_a_damaged_body_is_read_as_the_library_reads_it_or_left_to_it():
    chance, compared, refused = random.Random(1), 0, 0
    for _ in range(6000):
        body = bytearray(draw_body(chance))
        at = chance.randrange(len(body))
        stop = chance.choice([at, at + 1, at + 1, at + 3, len(body)])
        body[at:stop] = chance.choices(b'"\\,:{}[] 0e-\n\x00\xff', k=chance.randint(0, 2))
        if (found := read(bytes(body))) is None:
            continue
        try:
            from_json(found.rest, allow_inf_nan=True)
        except ValueError:
            with pytest.raises(ValueError, match="line"):
                from_json(body, allow_inf_nan=True)
            refused += 1
        else:
            assert_same(found, bytes(body))
            compared += 1
    assert compared > 200
    assert refused > 50


@pytest.mark.parametrize(
    "body",
    [
        b'{"rows": [{"a": 1}, {"a": 2}, {"a": 3, "b": 4}]}',
        b'{"rows": [{"a": 1, "b": 2}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]}',
        b'{"rows": [{"a": 1}, {"a": 2}, {"a": [3}}]}',
        b'{"rows": [{"a": 1}, {"a": 2}, 3]}',
        b'{"rows": [{"a": 1, "a": 2}, {"a": 3, "a": 4}]}',
        b'{"rows": [{"a": 1}, {"a": 2}], "rows": [{"a": 3}]}',
        b'{"other": {"rows": [{"a": 1}, {"a": 2}]}}',
        b'{"rows": [{"a": 1}]}',
        b'{"rows": [{}, {}]}',
    ],
)
def test_other_shapes_are_left_to_the_library(body):
    assert read(body) is None


def test_nothing_is_read_past_the_limits():
    body = json.dumps({"rows": [{"a": n, "b": n} for n in range(50)]}).encode()
    assert np.array_equal(read(body, 2, 100).table.column("b").array, range(50))
    assert read(body, 1, 100) is None
    assert read(body, 2, 99) is None
    assert read(body, 2, 1) is None
    assert read(body, max_rows=50).table.n_rows == 50
    assert read(body, max_rows=49) is None


def test_a_value_that_is_written_in_two_ways_is_listed_once():
    column = read(rb'{"rows": [{"a": "z/"}, {"a": "z\/"}, {"a": 1}, {"a": 1.0}]}').table.column("a")
    assert (column.values, column.index.tolist()) == (["z/", 1], [0, 0, 1, 1])
