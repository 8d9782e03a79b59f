"""Reading JSON rows by column, against parsing the whole body."""

import json
import random
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from pydantic_core import from_json

from cattree.data.cells import to_cells
from cattree.data.sources import columns
from cattree.data.sources.columnar_json import read_columnar
from cattree.data.sources.table import Records
from cattree.errors import InputError
from tests.data import helpers
from tests.data.test_fast_paths import POOLS

pytestmark = pytest.mark.kernel

TEXTS = ["", "a", "eight ch", "nine char", 'a "b"', "\\", 'x\\"', "}, {", "[1]", "é", "東京", "😀"]
VALUES = [*TEXTS, "long " * 9, 0, 1, 1.0, -2.5e-30, 10**30, True, False, None, float("nan")]
VALUES += [[], ["a", "]"], [1, [2.5]], {}, {"a": "}", "b": {"c": [None]}}]
STYLES = [{}, {"separators": (",", ":")}, {"indent": 2}, {"ensure_ascii": False, "indent": "\t"}]


def thinned(chance, row, share):
    """The row in any order, without about this share of its keys."""
    pairs = chance.sample(list(row.items()), len(row))
    return {key: value for key, value in pairs if chance.random() >= share}


def draw_body(chance):
    names = chance.sample(TEXTS, chance.randint(1, 4))
    pools = {name: chance.sample(VALUES, chance.randint(1, 6)) for name in names}
    rows = [
        {name: chance.choice(pool) for name, pool in pools.items()}
        for _ in range(chance.choice([2, 3, 40]))
    ]
    if chance.random() < 0.5:
        rows = [*(thinned(chance, row, 0.3) for row in rows[1:]), rows[0]]
    fields = [("model", "m"), ("rows", rows), ("strict", True)]
    return json.dumps(dict(chance.sample(fields, 3)), **chance.choice(STYLES)).encode()


def read(body, max_columns=100, max_cells=10**6, max_rows=1000):
    return read_columnar(body, max_rows, max_columns, max_cells)


def written(column):
    return json.dumps(columns.by_row(column), sort_keys=True)


def assert_same(found, body):
    whole = from_json(body, allow_inf_nan=True)
    rest = from_json(found.rest, allow_inf_nan=True)
    assert repr(rest) == repr({**whole, "rows": [{}]})
    records = Records(whole["rows"])
    assert (found.table.n_rows, found.table.names) == (records.n_rows, records.names)
    for name in records.names:
        ours, theirs = found.table.find(name, ()), records.find(name, ())
        assert written(ours.column) == written(theirs.column)
        assert list(ours.absent) == list(theirs.absent)


def test_rows_as_programs_write_them_are_read_by_column():
    chance = random.Random(0)
    for _ in range(500):
        body = draw_body(chance)
        assert_same(read(body), body)


def draw_row(chance, pools, oddness):
    """With the columns p, q, o.a, o.b and o.in.c, each of them perhaps absent, misspelt or odd."""

    def mangled(row):
        odd = {}
        for key, value in thinned(chance, row, oddness).items():
            spelling = chance.choice([key.upper(), f" {key}", "other", f"o.{key}", f"in.{key}"])
            if chance.random() < oddness / 2:
                odd[spelling] = value
                if chance.random() < 0.7:
                    continue
            stray = chance.choice([None, "", "new", 3, 1.0, True, [], [1], {}, {"a": 1}])
            odd[key] = stray if chance.random() < oddness / 2 else value
        return odd

    p, q, a, b, c = map(chance.choice, pools)
    return mangled({"p": p, "q": q, "o": mangled({"a": a, "b": b, "in": mangled({"c": c})})})


def outcome(schema, data, strict):
    try:
        codes, notices = schema.read(data, strict=strict)
    except InputError as error:
        return "refused", error.code, error.detail, error.errors
    return "warned" if notices else "read", list(map(helpers.with_nones, codes)), notices


def test_irregular_rows_give_the_codes_warnings_and_errors_of_a_list_of_dicts():
    chance, ends = random.Random(2), Counter()
    for _ in range(40):
        pools = [chance.sample(chance.choice(POOLS), 3) for _ in range(5)]
        try:
            trained = [{**draw_row(chance, pools, 0), "y": row % 2} for row in range(30)]
            schema = helpers.read(trained).schema
        except InputError:
            continue
        for _ in range(15):
            oddness, strict = chance.choice([0, 0.02, 0.1, 0.4]), chance.random() < 0.1
            rows = [draw_row(chance, pools, oddness) for _ in range(chance.choice([2, 5, 20]))]
            body = json.dumps({"rows": [*rows, draw_row(chance, pools, 0)]}).encode()
            rows = from_json(body, allow_inf_nan=True)["rows"]
            expected = outcome(schema, Records(rows), strict)
            assert outcome(schema, read(body).table, strict) == expected
            assert outcome(schema, rows, strict) == expected  # A short list has a way of its own.
            ends[expected[0]] += 1
    assert min(ends[end] for end in ("read", "warned", "refused")) > 30


def test_objects_are_read_by_field_unless_their_keys_hardly_repeat():
    rows = [{"user": {"age": row}, "seen": {f"k{row}": 1}} for row in range(200)]
    body = json.dumps({"rows": rows}).encode()
    assert_same(found := read(body), body)
    assert found.table.column("user").values == [{}]
    assert len(found.table.column("seen").values) == 200


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_values_may_be_as_deep_as_the_library_allows(opening, closing):
    accepted = set()
    for depth in range(190, 205):
        body = b'{"rows": [{"a": 1}, {"a": %b1%b}]}' % (opening * depth, closing * depth)
        with suppress(ValueError):
            accepted.add(from_json(body) and depth)
        assert (read(body) is not None) == (depth in accepted)
    assert 0 < len(accepted) < 15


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
        b'{"rows": [{"a": 1}, {"a": 2},]}',
        b'{"rows": [{"a": 1}, {"a": 2,}]}',
        b'{"rows": [{"a": 1}, {"a": {"b": tru}}]}',
        rb'{"rows": [{"a": 1}, {"\u0061": 2}]}',
        json.dumps({"rows": [{f"k{row}": 1} for row in range(99)]}).encode(),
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
    assert np.array_equal(to_cells(read(body, 2, 100).table.column("b")).array, range(50))
    assert read(body, 1, 100) is None
    assert read(body, 2, 99) is None
    assert read(body, 2, 1) is None
    assert read(body, max_rows=50).table.n_rows == 50
    assert read(body, max_rows=49) is None


def test_a_value_that_is_written_in_two_ways_is_listed_once():
    column = read(rb'{"rows": [{"a": "z/"}, {"a": "z\/"}, {"a": 1}, {"a": 1.0}]}').table.column("a")
    column = to_cells(column)
    assert (column.values, column.index.tolist()) == (["z/", 1], [0, 0, 1, 1])
