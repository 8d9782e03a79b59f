from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from tests.data.helpers import predicted_values, read, read_one, refusal, trained_values, warned

MARCH_14 = datetime(2024, 3, 14, tzinfo=UTC).timestamp()
HOUR = 3600


def type_of(training):
    return training.schema.columns[0].type


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "-2.5", "+3", ".5", "1e3", "\u22124"], [1, -2.5, 3, 0.5, 1000, -4]),
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1,200", "3,5"], [1.2, 3.5]),
        (["1,200", "0,125"], [1.2, 0.125]),
        (["1,200", "3.5"], [1200, 3.5]),
        (["1,200", "1,000,000"], [1200, 1e6]),
        (["1.200", "1.000.000"], [1200, 1e6]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1 234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["1,5", 2.25], [1.5, 2.25]),
        ([2**53, 1e300], [2**53, 1e300]),
    ],
)
def test_numbers(values, expected):
    training = read_one(values)
    assert (type_of(training), trained_values(training)) == ("numeric", expected)
    for value, number in zip(values, expected, strict=True):  # alone, with no help from the rest
        assert predicted_values(training, [value]) == ([number], [])


@pytest.mark.parametrize(
    "values",
    [
        ["007", "8"],
        [2**53 + 1, 1],
        ["9" * 5000, "1"],
        [True, False],
        ["NA", "?"],
        ["²", "①"],
        ["1.2.3", "1.2.10"],
        ["inf", "NA"],
    ],
)
def test_what_is_not_a_quantity_is_categorical_without_complaint(values):
    training = read_one(values)
    assert (type_of(training), training.warnings) == ("categorical", [])


def test_a_numeric_column_accepts_leading_zeros():
    assert predicted_values(read_one([1, 2]), ["007"]) == ([7], [])
    assert trained_values(read_one(["007", "8"], "numeric")) == [7, 8]


def test_quoted_numbers_warn_unless_declared():
    assert warned(read_one(["1", 2]).warnings) == [("numbers_as_text", "c")]
    assert read_one(["1", 2], "numeric").warnings == []
    assert read_one([1, "NA"]).warnings == []


@pytest.mark.parametrize("declared", [None, "numeric"])
def test_a_comma_that_fits_both_readings_asks_for_decimal(declared):
    error = refusal(read_one, ["15", "1,200"], declared)
    assert error.code == "ambiguous_value"
    assert all(part in error.detail for part in ("Row 1", '"c"', "1,200", "decimal"))
    assert trained_values(read_one(["15", "1,200"], declared, decimal=".")) == [15, 1200]
    assert trained_values(read_one(["15", "1,200"], declared, decimal=",")) == [15, 1.2]


def test_a_point_that_could_mark_thousands_is_a_decimal_point_with_a_warning():
    training = read_one(["1.200", "15"], "numeric")
    assert trained_values(training) == [1.2, 15]
    assert warned(training.warnings) == [("ambiguous_decimal", "c")]
    assert "decimal" in training.warnings[0].message
    assert read_one(["1.200", "1.5"], "numeric").warnings == []
    assert trained_values(read_one(["1.200", "15"], decimal=",")) == [1200, 15]


def test_prediction_keeps_the_trained_decimal_mark():
    training = read_one(["1,5", "2"])
    assert predicted_values(training, ["1,200", "1.200", 1.2])[0] == [1.2, 1200, 1.2]
    assert "decimal comma" in refusal(predicted_values, training, ["1.5"]).detail


def test_a_declared_type_refuses_the_stray_value_and_not_its_neighbours():
    assert [f.row for f in refusal(read_one, ["1,5", "2,5", "old"], "numeric").errors] == [2]
    dates = ["14/03/2024", "15/03/2024", "soon"]
    assert [f.row for f in refusal(read_one, dates, "datetime").errors] == [2]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("2024-03-14", 0),
        ("2024/3/14", 0),
        ("2024-03", -13 * 24 * HOUR),
        ("Mar 2024", -13 * 24 * HOUR),
        ("2024-W11-4", 0),
        ("2024-03-14T02:00:00+02:00", 0),
        ("2024-03-14 01:00:00.25Z", HOUR + 0.25),
        ("2024-03-14 01:00:00 UTC", HOUR),
        ("14/03/2024", 0),
        ("03/14/2024", 0),
        ("3/14/24 1:00 PM", 13 * HOUR),
        ("3/14/2024 12:00:30 am", 30),
        ("14.3.2024", 0),
        ("14.03.24 09:00", 9 * HOUR),
        ("14-03-2024", 0),
        ("14 Mar 2024", 0),
        ("14-MAR-24", 0),
        ("March 14th, 2024", 0),
        ("Thu, 14 Mar 2024 00:00:00 -0100", HOUR),
        ("2024年3月14日", 0),
        (date(2024, 3, 14), 0),
        (datetime(2024, 3, 14, 3, tzinfo=timezone(timedelta(hours=2))), HOUR),
        (np.datetime64("2024-03-14T01:00:00.000000001"), HOUR),
    ],
)
def test_dates(value, seconds):
    training = read_one([value, None])
    assert (type_of(training), trained_values(training)) == ("datetime", [MARCH_14 + seconds, None])
    later = [value, "2024-03-14", "20240314"]
    assert predicted_values(training, later)[0] == [MARCH_14 + seconds, MARCH_14, MARCH_14]


def test_times_of_day():
    training = read_one(["09:30", "6:00:00 PM"])
    morning, evening = trained_values(training)
    assert evening - morning == 8.5 * HOUR
    assert training.schema.columns[0].format_value(morning) == "09:30:00"
    assert refusal(predicted_values, training, ["2024-03-14"]).code == "invalid_value"


@pytest.mark.parametrize(
    ("values", "day_first"),
    [
        (["01/02/2024", "3/4/2024"], "%d/%m/%Y"),
        (["01.02.24 10:30", "03.04.24 11:00"], "%d.%m.%y %H:%M"),
        (["1/2/2024 3:04:05 PM", "2024-01-01"], "%d/%m/%Y %I:%M:%S %p"),
    ],
)
def test_swappable_dates_ask_for_a_format_that_then_works(values, day_first):
    error = refusal(read_one, values)
    assert error.code == "ambiguous_value"
    assert f'"types": {{"c": "datetime:{day_first}"}}' in error.detail
    training = read_one(values, f"datetime:{day_first}")
    assert training.schema.columns[0].format_value(trained_values(training)[0])[:10] == "2024-02-01"


def test_prediction_keeps_the_trained_order_of_day_and_month():
    training = read_one(["14/03/2024", "01/02/2024"])
    assert predicted_values(training, ["01/02/2024"])[0] == trained_values(training)[1:]
    assert "14/03/2024" in refusal(predicted_values, training, ["03/14/2024"]).detail


def test_a_format_can_read_numbers_and_leaves_date_objects_alone():
    assert trained_values(read_one([14032024, "14032024"], "datetime:%d%m%Y")) == [MARCH_14] * 2
    first_of_march = [date(2024, 3, 1), "2024-01-03"]
    assert len(set(trained_values(read_one(first_of_march, "datetime:%Y-%d-%m")))) == 1


@pytest.mark.parametrize("bad", ["dd/mm/yyyy", "%Q", "%d%d", "%Y%"])
def test_a_faulty_format_is_refused(bad):
    assert refusal(read_one, ["1", "2"], f"datetime:{bad}").code == "invalid_params"


def test_thresholds_are_shown_without_dust():
    assert read_one([0.1, 0.2]).schema.columns[0].format_value((0.1 + 0.2) / 2) == "0.15"
    column = read_one(["2024-03-14", None]).schema.columns[0]
    assert column.format_value(MARCH_14) == "2024-03-14"
    assert column.format_value(MARCH_14 + 12 * HOUR) == "2024-03-14T12:00:00"


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        ([1, 2.5, "old", "NA"], [2]),
        (["1,5", "2,5", "#vip"], [2]),
        (["2024-03-14", "2024-02-30", "2024-03-15"], [1]),
        (["14/03/2024", "15/03/2024", "03/16/2024"], [2]),
        (["$1,200.50", "€3"], [0, 1]),
        (["12 %", "7,5 %", "much"], [2]),
    ],
)
def test_stray_values_make_a_column_categorical_with_a_warning(values, rows):
    training = read_one(values)
    assert type_of(training) == "categorical"
    assert [(n.code, n.rows) for n in training.warnings] == [("mixed_column", rows)]
    assert read_one(values, "categorical").warnings == []


def test_integers_that_look_like_codes_get_a_types_entry_to_paste():
    random = np.random.default_rng(0)
    table = {
        "manager": random.choice(random.integers(10_000, 99_999, 40), 600),
        "storeId": random.integers(1, 9, 600),
        "age": random.integers(18, 90, 600),
        "year": random.integers(1990, 2024, 600),
        "salary": random.integers(20, 90, 600) * 1000,
        "price": random.integers(1000, 900_000, 600),
        "paid": random.integers(0, 50, 600),
        "y": random.integers(0, 2, 600),
    }
    notices = read(table).warnings
    assert warned(notices) == [("maybe_categorical", "manager"), ("maybe_categorical", "storeId")]
    assert '"types": {"manager": "categorical"}' in notices[0].message
    assert read(table, types={"manager": "numeric", "storeId": "categorical"}).warnings == []
