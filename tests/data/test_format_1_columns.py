"""A column that format 1 stored reads rows by the rules of that release."""

from datetime import datetime

import numpy as np
import pytest

from cattree.data.schema import Schema
from cattree.storage.formats import upgraded
from tests.data.helpers import refusal


def stored(kind, **fields):
    column = {"name": "c", "type": kind, "categories": [], "missing": [], "decimal": None}
    column |= {"spelling": "unambiguous", "unused": False} | fields
    schema = Schema.from_plain(upgraded({"format": 1, "schema": {"columns": [column]}})["schema"])
    return Schema.from_plain(schema.to_plain())  # Saving it anew must change nothing.


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (stored("numeric"), ["#N/A", "2K", "(5)", "1,200.5"]),
        (stored("numeric", missing=["inf"]), [np.inf]),
        (stored("datetime"), ["#N/A", "2024-03-14 09:30 EST", "9999/12/31", "2024Q1"]),
        (stored("datetime", spelling="time_of_day"), ["25:00"]),
    ],
)
def test_later_spellings_are_still_refused(schema, values):
    for value in values:
        assert refusal(schema.read, [{"c": value}]).code == "invalid_value"


def test_listed_dates_still_match_only_as_they_were_spelt():
    schema = stored("datetime", missing=["1970-01-02 00:00"])
    values = ["1970-01-02 00:00", "1970-01-02", datetime(1970, 1, 2)]
    np.testing.assert_array_equal(schema.read({"c": values})[0], [[np.nan, 86_400, 86_400]])
    assert schema.read({"c": np.array(["1970-01-02"], "M8[s]")})[0].tolist() == [[86_400]]
