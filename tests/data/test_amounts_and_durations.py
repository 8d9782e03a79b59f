import math
from datetime import timedelta

import pandas as pd
import pytest

import cattree
from tests.data.helpers import predicted_values, read, read_one, refusal, trained_values, warned

HOUR, DAY = 3600, 86_400


def reading(values, *arguments, **options):
    training = read_one(values, *arguments, **options)
    codes = [notice.code for notice in training.warnings]
    return training.schema.columns[0].type, trained_values(training), codes


@pytest.mark.parametrize(
    "amounts",
    [
        {"$5": 5, "-$5": -5, "$-5": -5, "($1,200.50)": -1200.5, "$(5)": -5, "$.50": 0.5, "$ -": 0},
        {"US$100.50": 100.5, "USD 5": 5, "5 USD": 5, "USD -5": -5, "USD$5": 5, "7": 7},
        {"€1.240,50": 1240.5, "-5 €": -5, "(5 €)": -5, "1,2 M€": 1.2e6, "\u2212€5": -5, "EUR5": 5},
        {"$5 CAD": 5, "CA$6": 6},
        {"Rs. 1,00,000": 1e5, "₹5": 5, "Rs.500": 500},
        {"CHF 1'200.50": 1200.5, "CHF 3": 3},
        {"1 200,50 zł": 1200.5, "3 PLN": 3},
        {"RD$500": 500, "RD$2.5": 2.5},
        {"66.7K": 66_700, "1.2M": 1.2e6, "3bn": 3e9, "950": 950, "(45)": -45},
        {"12%": 0.12, "7 %": 0.07, "-0.5%": -0.005, "0": 0},
    ],
    ids=lambda amounts: next(iter(amounts)),
)
def test_amounts(amounts):
    assert reading(list(amounts)) == ("numeric", list(amounts.values()), [])
    training = read_one(list(amounts))
    for text, number in amounts.items():
        assert predicted_values(training, [text]) == ([number], [])


@pytest.mark.parametrize("label", ["A12", "TOP10", "5m", "--5", "(-5)", "(5", "5,-", "$", "5 kg"])
def test_what_only_resembles_an_amount_is_a_category(label):
    assert reading([label, label])[0] == "categorical"


@pytest.mark.parametrize(
    ("values", "numbers", "code"),
    [
        (["$1,200", "$15"], [1200, 15], "ambiguous_decimal"),
        (["€1.200", "€15"], [1.2, 15], "ambiguous_decimal"),
        (["12%", "15"], [0.12, 15], "guessed_unit"),
        (["3M", "6M"], [3e6, 6e6], "guessed_unit"),
        (["1:30", "26:00"], [1.5 * HOUR, 26 * HOUR], "guessed_unit"),
        (["59:30", "1:02:10"], [3570, 3730], "guessed_unit"),
        (["P1M", "P1D"], [30 * DAY, DAY], "guessed_unit"),
    ],
)
def test_no_guess_is_silent(values, numbers, code):
    assert reading(values)[1:] == (numbers, [code])


@pytest.mark.parametrize("values", [["$5", "€3"], ["$5", "CA$3"], ["5%", "£3"]])
def test_two_units_stay_categories_with_a_warning(values):
    assert reading(values)[::2] == ("categorical", ["mixed_column"])
    assert "unit" in refusal(read_one, values, "numeric").detail


def test_numbers_with_an_unknown_unit_get_a_warning_and_codes_do_not():
    assert reading([f"{n} kg" for n in range(20)])[::2] == ("categorical", ["mixed_column"])
    for codes in ([f"A{n}" for n in range(20)], [f"{n}0-{n}9" for n in range(1, 20)]):
        assert reading(codes)[::2] == ("categorical", [])


def test_a_guessed_amount_reads_a_misfit_as_missing_and_a_declared_one_refuses_it():
    training = read_one(["$5", "$7.50"])
    numbers, notices = predicted_values(training, ["$1,200", "€5", "free", True, 9])
    assert numbers == [1200, None, None, None, 9]
    assert [(notice.code, notice.rows) for notice in notices] == [("unreadable_value", [1, 2, 3])]
    assert refusal(predicted_values, training, ["free"], strict=True).code == "strict_violation"
    assert refusal(predicted_values, read_one(["$5"], "numeric"), ["free"]).code == "invalid_value"


def test_a_target_of_amounts_is_a_regression_unless_an_option_needs_classes():
    table = {"c": [1, 2, 3], "y": ["US$100.50", "US$107.50", "US$100.50"]}
    assert read(table).examples.y.tolist() == [100.5, 107.5, 100.5]
    for options in ({"positive_class": "US$100.50"}, {"params": {"criterion": "gini"}}):
        assert read(table, **options).target.classes == ["US$100.50", "US$107.50"]


def test_a_column_that_the_encoding_names_stays_categories():
    training = read_one(["$5", "$7"], params={"encoding": {"columns": ["c"]}})
    assert (training.schema.columns[0].categories, training.warnings) == (("$5", "$7"), [])


@pytest.mark.parametrize("good", [5, "2024-03-14", "PT5M", "$5"])
def test_error_cells_and_null_markers_are_missing_however_many(good):
    markers = ["#N/A", "#DIV/0!", "#¡VALOR!", "#WERT!", "#NV", "#ДЕЛ/0!", "#NAME?", "\\N", "(null)"]
    kind, values, codes = reading([good, *markers])
    assert (kind != "categorical", values[1:], codes) == (True, [None] * len(markers), [])
    assert predicted_values(read_one([good]), markers) == ([None] * len(markers), [])


def test_hashtags_are_not_error_cells():
    assert reading(["#vip", "#NEW", "2024"])[0] == "categorical"


@pytest.mark.parametrize("listed", [["inf"], ["Infinity"], [math.inf]])
def test_a_listed_infinity_is_missing_in_a_frame_as_in_text(listed):
    frame = pd.DataFrame({0: [1.0, 2.0, math.inf], 1: ["a", "a", "b"]})
    model = cattree.train(frame, target=1, missing_values={0: listed})
    answers = model.predict([{"0": value} for value in (math.inf, "inf", None)])
    assert len({tuple(row) for row in answers.probabilities}) == 1
    assert "missing_values" in refusal(model.predict, [{"0": "-inf"}]).detail


@pytest.mark.parametrize(
    "durations",
    [
        {"PT1H30M": 1.5 * HOUR, "P1DT2H": 26 * HOUR, "-PT0.5S": -0.5, "P2W": 14 * DAY, "0": 0},
        {"1:30:00": 1.5 * HOUR, "26:00:00": 26 * HOUR},
        {"1 days 02:00:00": 26 * HOUR, "-1 days +23:00:00": -HOUR, "2 days, 0:00:01": 2 * DAY + 1},
        {"1.02:00:00": 26 * HOUR, "1:23.456": 83.456},
        {timedelta(hours=26): 26 * HOUR, pd.Timedelta("1.5s"): 1.5},
    ],
)
def test_durations(durations):
    assert reading(list(durations)) == ("duration", list(durations.values()), [])


def test_a_duration_is_seconds_however_it_arrives():
    training = read_one(pd.Series(pd.to_timedelta([90, 30], "s")))
    later = [90, "90", "PT1M30S", "0:01:30", timedelta(seconds=90)]
    assert predicted_values(training, later) == ([90] * 5, [])
    assert "is not a duration" in refusal(predicted_values, training, ["soon"]).detail
    assert training.schema.columns[0].format_value(1.5 * HOUR) == "1.5 hours"
    assert reading(["9:30:00", "PT0S"], "duration", missing_values=[0])[1] == [9.5 * HOUR, None]
    assert warned(read_one(["PT1H", "PT2H", "soon"]).warnings) == [("mixed_column", "c")]


def test_clocks_stay_times_of_day_and_read_a_later_one_as_above_all_others():
    training = read_one(["09:30:00", "23:59:59"])
    assert training.schema.columns[0].type == reading(["09:30", "24:00"])[0] == "datetime"
    (midnight, later), notices = predicted_values(training, ["24:00", "25:10:00"])
    assert (max(trained_values(training)) < midnight < later, notices) == (True, [])


@pytest.mark.parametrize(
    "spelling", ["~{}", "${}/mo", "cad {}", "Rs. {}/-", '="{}"', "{}h 5m", "{}.5 out of 50"]
)
def test_numbers_among_other_signs_or_words_get_a_warning(spelling):
    assert warned(read_one([spelling.format(n) for n in range(1, 30)]).warnings) == [
        ("mixed_column", "c")
    ]


@pytest.mark.parametrize("spelling", ["Store {}", "#{}", "SKU-{}-1", "{} {} Road", "{}{}"])
def test_labels_with_a_number_in_them_get_no_warning(spelling):
    assert read_one([spelling.format(n, "ACDEFGH"[n % 7]) for n in range(1, 30)]).warnings == []


def test_numbers_get_a_warning_though_a_word_fills_most_rows():
    [warning] = read_one(["unknown"] * 200 + [f"{n}.5" for n in range(20)]).warnings
    assert (warning.code, warning.count) == ("mixed_column", 200)


def test_a_whole_number_with_a_b_may_be_bytes():
    assert reading(["813B", "12K", "5M"])[2] == ["guessed_unit"]
    assert reading(["1.2B", "12K", "5M"])[2] == reading(["12K", "5M"])[2] == []
