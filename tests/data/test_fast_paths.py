"""Each short cut against the slow, obvious way."""

import math
import random
from decimal import Decimal

import numpy as np
import pytest

from cattree.data.categories import CategoryIndex
from cattree.data.cells import Distinct, Numbers, from_array
from cattree.data.sources.table import Columns
from cattree.data.spellings.numerals import is_identifier, read_numeral, read_tidy_numerals
from cattree.data.values import all_keys, key_of
from cattree.errors import InputError
from tests.data.helpers import outcome, read, with_nones

POOLS = [
    ["a", "b", "A", " a", "ａ", "", None, "NA", math.nan],
    [0, 1, 2, 1.0, 2.5, -0.0, None, math.nan, -999],
    [True, False, None, "true", "FALSE"],
    ["0", "1", "2.0", "2.50", "-999", "-999.0", "", "1e3", "1.200"],
    ["1,5", "2", "1.200", "?", None, 3.5],
    ["2024-03-14", "14/03/2024", None, "-"],
    [2**53, 2**53 + 1, 7, 10**400],
    ["$5", "($1,200.50)", "#N/A", 7, "2K"],
    ["PT1H", "26:00:00", None, "1:30"],
    ["2024-03-14T23:30:00-08:00", "1969-12-31 23:59:59.5", "2021-01-01 10:00 EST", "#N/A", None],
    [["a", "b"], [], ["a", 1, "a"], None, [{"k": 1}]],
]
STRAYS = [True, 1, 0.0, "1", "007", "new", math.inf, [1], np.int64(1), np.True_, Decimal("2.5")]


def cell_by_cell(rows, names):
    """A table in which no two cells are merged and no array is made, so every rule is applied."""

    def column(position):
        # No short cut takes a subclass of str, or a list that ends with a Decimal.
        values = [Slow(v) if isinstance(v := row[names[position]], str) else v for row in rows]
        return Distinct([*values, Decimal("NaN")], np.arange(len(rows)))

    return Columns(names, len(rows), column)


class Slow(str):
    __slots__ = ()


def draw_rows(chance, pools, count, strays):
    def draw(pool):
        return chance.choice(STRAYS if chance.random() < strays / count else pool)

    return [{name: draw(pool) for name, pool in pools.items()} for _ in range(count)]


def attempt(action):
    try:
        return action()
    except InputError as error:
        return error.code, [(fault.row, fault.column) for fault in error.errors]


def reading(schema, data):
    codes, notices = schema.read(data)
    assert (codes.flags.c_contiguous, codes.flags.writeable, codes.dtype) == (True, True, float)
    return [with_nones(row) for row in codes], [
        (n.code, n.column, n.rows, n.count) for n in notices
    ]


@pytest.mark.parametrize("seed", range(8))
def test_short_cuts_give_what_the_rules_give(seed):
    chance, compared = random.Random(seed), 0
    for _ in range(70):
        pools = {name: chance.sample(chance.choice(POOLS), 3) for name in "pq"}
        rows = draw_rows(chance, {**pools, "y": ["u", "v"]}, 30, 0.3)
        options = {
            "types": chance.choice([{}, {"p": "categorical"}]),
            "missing_values": chance.choice([[], [], [-999, "a"], ["2.50", True]]),
        }
        slow = attempt(lambda: outcome(read(cell_by_cell(rows, "pqy"), **options)))  # noqa: B023
        assert attempt(lambda: outcome(read(rows, **options))) == slow  # noqa: B023
        if isinstance(slow[0], str):
            continue
        schema = read(rows, **options).schema
        for count in (1, 1, 3, 100):
            later = draw_rows(chance, pools, count, 0.5)
            expected = attempt(lambda: reading(schema, cell_by_cell(later, "pq")))  # noqa: B023
            assert attempt(lambda: reading(schema, later)) == expected  # noqa: B023
            compared += 1
    assert compared > 100


@pytest.mark.parametrize("first", [[0, 1, 7, True], [0, "1", "7", "true"]])
def test_many_categories_are_found_in_a_batch_as_they_are_one_by_one(first):
    names = [f"Name {number}" for number in range(1500)] + ["0", "1", "7", "NA"]
    table = {"p": names * 2, "y": [0, 1] * len(names)}
    schema = read(table, types={"p": "categorical"}, missing_values=["NA"]).schema
    later = [*first, None, "", "name 3", " Name 4", "Name 1500", *names[::-3], *names[-4:]]
    codes, notices = reading(schema, {"p": later})
    one_by_one = [reading(schema, {"p": [value]})[0][0][0] for value in later]
    n_known = len(schema.columns[0].categories)
    assert [code and min(code, n_known) for code in codes[0]] == one_by_one
    assert [found[::2] for found in notices] == [
        ("matched_loosely", [6]),
        ("unseen_category", [3, 8]),
    ]


def test_tidy_numerals_agree_with_the_grammar():
    chance, tidy = random.Random(0), 0
    for _ in range(20_000):
        text = "".join(chance.choices("0011999-.e+ \n,_", k=chance.choice([1, 2, 3, 5, 17])))
        if (numbers := read_tidy_numerals([text, ""])) is not None:
            assert with_nones(numbers) == [read_numeral(text, None), None]
            assert not is_identifier(text)
            tidy += 1
    assert tidy > 1000


def test_all_keys_agree_with_key_of():
    chance = random.Random(0)
    texts = ["a", " A\t", "2.0", "2.0 ", "2.50", "True", "untrue", "FALSE", "ａ", "", "x\ny"]
    for _ in range(500):
        values = chance.choices(texts, k=chance.randint(0, 3))
        assert all_keys(values) == [key_of(value) for value in values]


@pytest.mark.parametrize("spread", [3, 50_000, 10**12])
@pytest.mark.parametrize("odd", [0, 0.5, math.nan])
def test_distinct_numbers(spread, odd):
    numbers = np.random.default_rng(0).integers(-spread, spread, 3000).astype(float)
    numbers[5] = odd
    cells = Numbers(numbers).distinct()
    assert cells.values == sorted(set(numbers[~np.isnan(numbers)].tolist()))
    np.testing.assert_array_equal(cells.spread(cells.values), numbers)


def test_float32_widens_to_the_number_that_it_prints_as():
    generator = np.random.default_rng(0)
    any_bits = generator.integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    rounded = [generator.normal(0, 10.0**e, 3000).round(d) for e in range(7) for d in (0, 2, 4)]
    powers = [2.0 ** np.arange(-45, 30), 10.0 ** np.arange(-14, 9)]
    narrow = np.concatenate([any_bits, *rounded, *powers], dtype=np.float32)
    np.testing.assert_array_equal(from_array(narrow).array, [float(str(x)) for x in narrow])


@pytest.mark.parametrize("known", [["Ng"], ["李"], ["Ng", "李"]])
@pytest.mark.parametrize("asked", ["Ng", "李"])
def test_texts_that_python_hashes_alike_stay_apart_in_a_batch(known, asked):
    labels = [*known, *(f"Name {number}" for number in range(1000))]
    values = [asked, None, *labels[-200:]]
    cells = Distinct(values, np.arange(len(values)))
    codes = CategoryIndex(labels, frozenset()).read("name", cells, [])
    assert codes[0] == (known.index(asked) if asked in known else len(labels))
