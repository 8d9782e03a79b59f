"""Guesses about dates, and what is derived from them."""

import math
import random
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from cattree.data.kinds.calendar import MOST_GAPS, CalendarPart, Gap
from cattree.data.names import with_names
from cattree.data.schema import Schema
from tests.data.helpers import predicted_values, read, read_one, trained_values, warned

DAY = 86_400


def seconds(iso):
    moment = datetime.fromisoformat(iso)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("2024-03-14 09:30:00 EST", "2024-03-14T09:30-05:00"),
        ("2024-07-14 09:30 Europe/Paris", "2024-07-14T09:30+02:00"),
        ("2024-03-14T09:30:00+01:00[Europe/Paris]", "2024-03-14T09:30+01:00"),
        ("March 14, 2024 at 9:30 PM PDT", "2024-03-14T21:30-07:00"),
        ("Thu Mar 14 09:30:00 CET 2024", "2024-03-14T09:30+01:00"),
        ("Thu Mar 14 2024 09:30:00 GMT+0100 (Central European Time)", "2024-03-14T09:30+01:00"),
        ("14/Mar/2024:09:30:00 -0700", "2024-03-14T09:30-07:00"),
        ("2024-03-14 09:30 UTC+2", "2024-03-14T09:30+02:00"),
        ("2024Q2", "2024-04-01"),
        ("03/2024", "2024-03-01"),
    ],
)
def test_further_spellings(text, iso):
    training = read_one([text, "2020-01-01"])
    assert (trained_values(training)[0], training.warnings) == (seconds(iso), [])
    assert (training.schema.read([{"c": text}])[0] == training.schema.read([{"c": iso}])[0]).all()
    assert warned(predicted_values(training, ["soon"])[1]) == [("unreadable_value", "c")]


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (["23-01-04", "23-01-19", "23-06-27"], "2023-01-04"),
        (["04-01-23", "19-01-23", "27-06-23"], "2023-01-04"),
        (["99/01/04", "98/02/05"], "1999-01-04"),
        (["14-Mar-55", "15-Mar-55"], "2055-03-14"),
        (["2024-03-14 09:30 IST", None], "2024-03-14T09:30+05:30"),
    ],
)
def test_no_guess_of_order_century_or_zone_is_silent(values, first):
    training = read_one(values)
    assert trained_values(training)[0] == seconds(first)
    assert warned(training.warnings) == [("ambiguous_date", "c")]


def test_a_declared_format_is_no_guess():
    assert read_one(["23-01-04", None], "datetime:%y-%m-%d").warnings == []


@pytest.mark.parametrize(
    "values",
    [
        ["2024-03-14 09:30:00 XYZT", "2024-03-15 09:30:00 XYZT"],
        ["14 März 2024", "15 März 2024"],
        ["Mar-24", "Apr-24"],
        ["14/03/2024", "03/15/2024"],
        ["01/02/2024", "03/04/2024", "#N/A"],
    ],
)
def test_dates_never_become_categories_without_a_warning(values):
    training = read_one(values)
    assert (training.schema.columns[0].type, len(training.warnings)) == ("categorical", 1)


def test_a_guessed_type_takes_the_next_ordinary_value():
    seasons = read_one([f"20{year:02}-{year + 1:02}" for year in range(1, 11)])
    assert (seasons.schema.columns[0].type, seasons.warnings) == ("categorical", [])
    assert predicted_values(seasons, ["2012-13"])[0] == [10]
    assert read_one(["1999-00", "2000-01", "2001-02"]).warnings == []
    weeks = read_one([f"2024-{week:02}" for week in range(1, 13)])
    assert warned(predicted_values(weeks, ["2024-13"])[1]) == [("unreadable_value", "c")]


@pytest.mark.parametrize("listed", ["9999-12-31 23:59:59", datetime(9999, 12, 31, 23, 59, 59)])
def test_listed_dates_match_by_value(listed):
    texts = ["2024-03-14", "9999-12-31T23:59:59"]
    options = with_names({"missing_values": [listed]})
    for column in (texts, ["03/14/2024", "12/31/9999 23:59:59"], pd.Series(texts, dtype="M8[us]")):
        training = read_one(column, **options)
        assert trained_values(training) == [seconds("2024-03-14"), None]
        assert predicted_values(training, [texts[1]]) == ([None], [])


def test_parts_are_those_of_the_local_time_by_every_path():
    chance = random.Random(0)
    moments = [
        datetime(1960, 1, 1, tzinfo=timezone(timedelta(minutes=chance.choice([-480, 0, 345]))))
        + timedelta(seconds=chance.uniform(0, 3e9))
        for _ in range(100)
    ]
    moments.append(moments[0].astimezone(timezone(timedelta(hours=13))))  # Equal, to Python.
    expected = {
        "hour": [each.hour for each in moments],
        "time_of_day": [each.hour * 60 + each.minute for each in moments],
        "weekday": [each.weekday() for each in moments],
        "day": [each.day for each in moments],
        "month": [each.month for each in moments],
        "day_of_year": [each.timetuple().tm_yday for each in moments],
    }
    for values in (moments, [each.isoformat() for each in moments]):
        training = read_one(values)
        schema = Schema.from_plain(training.schema.to_plain())
        one_by_one = np.hstack([schema.read([{"c": value}])[0] for value in values])
        for codes in (training.examples.codes.matrix(), schema.read({"c": values})[0], one_by_one):
            parts = [feature.part for feature in schema.derived]
            assert dict(zip(parts, codes[1:].tolist(), strict=True)) == expected


def test_parts_that_say_nothing_are_left_out():
    def parts(values):
        return [feature.part for feature in read_one(values).schema.derived]

    assert parts(["2024-03-14", "2024-03-15"]) == ["weekday", "day"]
    assert parts(["2023-03", "2024-04"]) == ["month"]
    assert parts(["09:30", "10:15"]) == []


def test_gaps_run_from_earlier_to_later_columns_and_are_bounded():
    def day(offset):
        return date(2024, 1, 1) + timedelta(offset)

    training = read({"a": [day(9), day(5), None], "b": [day(1), day(2), day(3)], "y": [0, 1, 0]})
    assert training.schema.derived[-1] == Gap("time from b to a", (1, 0))
    np.testing.assert_array_equal(training.examples.codes[-1], [8 * DAY, 3 * DAY, math.nan])
    wide = read({f"d{n}": [day(n), day(2 * n)] for n in range(30)} | {"y": [0, 1]})
    assert sum(isinstance(feature, Gap) for feature in wide.schema.derived) == MOST_GAPS


@pytest.mark.parametrize(
    ("feature", "low", "high", "words"),
    [
        (CalendarPart("", (0,), "weekday"), 3, 4, "ordered is a Friday"),
        (CalendarPart("", (0,), "weekday"), 4, 6, "ordered is a Saturday or Sunday"),
        (CalendarPart("", (0,), "weekday"), 0, 6, "ordered is not a Monday"),
        (CalendarPart("", (0,), "hour"), 8.5, 16.5, "ordered is from 09:00 until 17:00"),
        (CalendarPart("", (0,), "hour"), 16.5, math.inf, "ordered is at 17:00 or later"),
        (CalendarPart("", (0,), "time_of_day"), -math.inf, 569.5, "ordered is before 09:30"),
        (CalendarPart("", (0,), "month"), 11.5, math.inf, "ordered is in December"),
        (CalendarPart("", (0,), "day"), -math.inf, 5.5, "ordered is on day 1 to 5 of the month"),
        (Gap("", (0, 1)), 7.5 * DAY, math.inf, "sent is more than 7.5 days after ordered"),
        (Gap("", (0, 1)), -math.inf, -3600, "sent is at least 1 hour before ordered"),
    ],
)
def test_conditions(feature, low, high, words):
    table = {"ordered": ["2024-03-14"], "sent": ["2024-03-15"], "y": [0]}
    assert feature.condition(read(table).schema.columns, low, high) == words


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y%m%d %H:%M", "%d%b%Y:%H:%M:%S", "%b %d %H:%M:%S", "%d-%b", "%Y %b %d", "%Y-W%W"),
        *("%Y/%m", "%m-%Y", "%m/%y", "%Y年%m月", "%H:%M %d/%m/%Y", "%I %p", "%Hh%M", "%b %d '%y"),
    ],
)
def test_dates_in_an_unknown_spelling_get_a_warning(spelling):
    texts = [
        (datetime(2021, 1, 1) + timedelta(hours=401 * n)).strftime(spelling) for n in range(40)
    ]
    assert warned(read_one(texts).warnings) == [("mixed_column", "c")]


def test_the_short_cut_for_iso_text_reads_as_the_full_rules_do():
    chance = random.Random(0)
    clocks = ["", "T09:30", " 23:59:59.999999", "T09:30:00Z", "T00:10:00+05:30", "T01:02:03-0800"]
    texts = [f"{date(1900, 1, 1) + timedelta(chance.randrange(70_000))}{c}" for c in clocks * 9]
    quick, full = read_one([*texts, None, ""]), read_one([*texts, None, "NA"])
    np.testing.assert_array_equal(quick.examples.codes.matrix(), full.examples.codes.matrix())
    np.testing.assert_array_equal(
        quick.schema.read({"c": [*texts, None, ""]})[0], full.examples.codes.matrix()
    )


def test_the_fingerprint_tells_zones_apart():
    def fingerprint(*clocks):
        return read_one([f"2024-03-14T{clock}" for clock in clocks]).sha256

    assert fingerprint("09:00Z", "10:00") == fingerprint("09:00", "10:00+00:00")
    assert fingerprint("09:00Z", "10:00") != fingerprint("10:00+01:00", "10:00")
