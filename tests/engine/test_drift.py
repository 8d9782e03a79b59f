"""The profile that training keeps, and what new rows are found to differ in."""

import io
import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import stats

import cattree
from benchmarks import tables
from benchmarks.drift import FAULTS, Trial, drifted
from cattree.drift.statistics import chi_squared_tail, p_value
from cattree.internal.serving import ServedModel
from cattree.scoring.profile import MISSING, UNSEEN, WIDTH, Histogram, Profile

START = datetime(2024, 1, 1, tzinfo=UTC)
WORDS = ["parcel", "came", "late", "box", "was", "fine", "again", "please", "call", "today"]


def orders(n_rows, seed):
    random, rows = np.random.default_rng(seed), []
    for _ in range(n_rows):
        plan, days = random.choice(["free", "team", "pro"]), int(random.integers(1, 30))
        is_broken = random.random() < 0.4
        words = [*random.choice(WORDS, random.integers(4, 12)), "broken" if is_broken else "intact"]
        rows.append(
            {
                "days": days,
                "seats": 1 if random.random() < 0.9 else 100,
                "plan": str(plan),
                "zip": f"z{random.zipf(1.3) % 5000:04}",
                "joined": (START + timedelta(int(random.integers(300)))).date().isoformat(),
                "wait": f"PT{random.integers(1, 50)}M",
                "tags": [tag for tag in ("gift", "rush", "bulk") if random.random() < 0.4],
                "note": " ".join(words),
                "ship": {"kg": round(random.lognormal(), 2)},
                "empty": None,
                "y": bool(is_broken and (days > 10 or plan == "pro")),
            }
        )
    return rows


@pytest.fixture(scope="module")
def model():
    return cattree.train(orders(1500, 0), target="y")


NEW = orders(200, 1)


def entry(report, name):
    return next(column for column in report.columns if column["name"] == name)


def test_rows_like_those_of_training_raise_no_alarm(model):
    report = model.drift(NEW)
    assert sorted(c["name"] for c in report.columns) == sorted(c["name"] for c in model.columns)
    assert {each["drifted"] for each in (*report.columns, report.prediction)} == {False}
    scores = [column["score"] for column in report.columns]
    assert (report.rows, report.prediction["name"]) == (200, "y")
    assert scores == sorted(scores, reverse=True)
    assert "does not read it" in entry(report, "empty")["message"]


@pytest.mark.parametrize(
    ("key", "change", "said"),
    [
        ("days", lambda days: days * 24, "The days has risen: it is above 29 in "),
        ("seats", lambda seats: 24 if seats == 1 else seats, "0% of the rows, against"),
        ("days", lambda _: None, "It is missing in 100% of the rows, against 0% in training."),
        ("plan", lambda plan: plan.replace("pro", "plus"), 'expected, and "pro" fell from 3'),
        ("plan", lambda _: "free", 'The share of "free" rose from 3'),
        ("zip", lambda code: code + "-1", "never saw is in 100% of the rows"),
        ("joined", lambda day: day.replace("2024", "2028"), "has risen: it is above 2024-10-26"),
        ("wait", lambda wait: wait.replace("M", "H"), "The wait has risen"),
        ("tags", lambda tags: [tag.replace("rush", "fast") for tag in tags], "rush"),
        ("tags", lambda _: None, "It is missing in 100%"),
        ("note", lambda note: note + " thanks" * 20, "The length of note has risen"),
        ("note", lambda note: note.replace("a", "o").replace("e", "u"), "word score of note"),
        ("ship", lambda ship: {"kg": ship["kg"] / 1000}, "The ship.kg has fallen: it is below"),
        ("days", lambda days: (days - 15) * 24, "has spread: it is below 1 or above 29 in 9"),
    ],
)
def test_a_change_in_any_kind_of_column_flags_it_alone(model, key, change, said):
    report = model.drift([row | {key: change(row[key])} for row in NEW])
    assert drifted(report) == [key.replace("ship", "ship.kg")]
    assert said in report.columns[0]["message"]


def test_fewer_unseen_values_than_expected_are_called_known():
    rows = [{"id": f"id{at}", "x": at % 7, "y": at % 7 > 3} for at in range(200)]
    report = cattree.train(rows, target="y", types={"id": "categorical"}).drift(rows)
    assert "known from training in 100% of the rows, where 0%" in entry(report, "id")["message"]


def test_changed_answers_are_flagged(model):
    assert model.drift([row for row in orders(600, 2) if row["y"]]).prediction["drifted"]
    for target in ("plan", "days"):  # several classes, and a regression
        rows = [row | {"twin": row[target]} for row in orders(400, 3)]
        own = cattree.train(rows, target=target, features=["twin"])
        assert own.drift(rows[:200]).prediction["drifted"] is False
        assert own.drift(rows[:1] * 200).prediction["drifted"]


def test_a_word_score_that_knows_its_own_rows_raises_no_alarm():
    def notes(n_rows, seed):
        random = np.random.default_rng(seed)
        words = random.integers(6000, size=(n_rows, 12))
        is_odd = random.random(n_rows) < 0.5
        words[:, 0] = 2 * random.integers(40, size=n_rows) + is_odd
        texts = [" ".join(f"w{word}x" for word in row) for row in words]
        return {"note": texts, "y": is_odd ^ (random.random(n_rows) < 0.15)}

    report = cattree.train(notes(1500, 0), target="y").drift(notes(1000, 1))
    assert max(report.columns[0]["score"], report.prediction["score"]) < 0.1


def test_tags_that_repeat_raise_no_alarm():
    def posts(seed):
        random = np.random.default_rng(seed)
        sets = random.zipf(1.3, 2000) % 500
        tags = [[f"a{n % 7}", f"b{n % 11}", f"c{n % 13}"] for n in sets]
        return {"tags": tags, "y": sets % 7 + sets % 11 + random.normal(size=len(sets))}

    model = cattree.train(posts(0), target="y")
    assert "tag score of tags" in str(model.tree())
    assert model.drift(posts(1)).columns[0]["score"] < 0.1


def test_the_score_is_the_population_stability_index():
    model = cattree.train({"c": ["a"] * 600 + ["b"] * 400, "y": [0, 1] * 500}, target="y")
    (found,) = model.drift({"c": ["a"] * 30 + ["b"] * 70}).columns
    assert found["score"] == pytest.approx(-0.3 * math.log(0.3 / 0.6) + 0.3 * math.log(0.7 / 0.4))


def test_a_change_must_be_both_large_and_beyond_chance():
    def verdict(n_trained, n_rows, share):
        table = {"c": ["a", "b"] * (n_trained // 2), "y": np.arange(n_trained) % 3}
        rows = {"c": np.where(np.arange(n_rows) < share * n_rows, "a", "b")}
        (found,) = cattree.train(table, target="y").drift(rows).columns
        return found["score"] >= 0.2, found["drifted"]

    assert verdict(2000, 5000, 0.74) == (True, True)
    assert verdict(2000, 5000, 0.6) == (False, False)
    assert verdict(20, 5000, 0.74) == (True, False)  # The profile is itself a small sample.
    assert verdict(2000, 49, 1.0) == (True, None)


def test_the_unseen_share_that_is_expected_is_near_that_of_new_rows(model):
    report = model.drift(orders(1500, 4))
    unseen = entry(report, "zip")["unseen"]
    assert unseen["now"] > 0.1
    assert unseen["then"] == pytest.approx(unseen["now"], abs=0.04)
    assert entry(report, "plan")["unseen"] == {"then": 0, "now": 0}
    assert entry(report, "days")["unseen"] is None


def test_time_may_move_on_but_not_go_missing():
    def days(start, stop):
        at, random = np.arange(start, stop), np.random.default_rng(start)
        day, x = np.datetime64("2020-01-01") + at, random.normal(size=len(at))
        return {"day": day, "due": day + 30, "x": x, "lot": [f"l{n // 20}" for n in at], "y": x}

    model, later = cattree.train(days(0, 800), target="y", time="day"), days(800, 1000)
    report = model.drift(later)
    assert drifted(report) == []
    assert entry(report, "day")["score"] == 0
    assert "expected to move on" in entry(report, "day")["message"]
    assert drifted(model.drift(later | {"day": [None] * 200})) == ["day"]
    assert {"day", "due", "lot"} == {*drifted(cattree.train(days(0, 800), target="y").drift(later))}


def test_new_groups_are_expected_to_differ_as_groups_do():
    def visits(first, n_patients):
        patient, random = np.arange(first, first + n_patients), np.random.default_rng(first)
        own = {"patient": patient, "age": random.normal(50, 9, n_patients)}
        own["doctor"] = [f"d{n}" for n in patient]
        table = {name: np.repeat(values, 25) for name, values in own.items()}
        pulse = random.normal(70, 9, 25 * n_patients)
        return table | {"pulse": pulse, "y": pulse + table["age"]}

    model = cattree.train(visits(0, 60), target="y", group="patient")
    reports = [model.drift(visits(first, 8)) for first in range(100, 300, 10)]
    assert not any(map(drifted, reports))
    assert entry(reports[0], "doctor")["unseen"] == {"then": 1, "now": 1}
    new = visits(100, 8)
    assert drifted(model.drift(new | {"pulse": new["pulse"] + 9})) == ["pulse"]
    assert drifted(model.drift(visits(100, 20) | {"age": np.full(500, 1200)})) == ["age"]
    assert "age" in drifted(cattree.train(visits(0, 60), target="y", ignore=["patient"]).drift(new))


def test_counts_of_single_rows_add_up_to_the_report_on_all(model):
    served = ServedModel(model)
    counts = served.baseline.no_counts()
    assert served.baseline.report(counts).prediction["score"] is None
    for row in NEW:
        served.score(served.read([row], strict=False), None, 0.9, into=counts)
    assert served.baseline.report(counts) == replace(model.drift(NEW), warnings=[])
    columns, answers = served.baseline.bins(counts)
    assert columns["plan"].labels == ["free", "pro", "team"]
    for bins in (*columns.values(), answers):
        assert (sum(bins.then), sum(bins.now)) == pytest.approx((1, 1))
        assert all(bins.labels)
    with pytest.raises(ValueError, match="another model"):
        served.score(served.read(NEW, strict=False), None, None, into=counts[:-1])


def test_refusals(model):
    old = cattree.load(Path(__file__).with_name("models") / "format-1-tree.joblib")
    with pytest.raises(cattree.InputError, match="Train it again") as refusal:
        old.drift([{}])
    assert refusal.value.code == "no_profile"
    with pytest.raises(cattree.InputError, match="no rows"):
        model.drift([])
    with pytest.raises(cattree.InputError, match="unseen_category"):
        model.drift(NEW, strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda profile: profile["features"][0].update(source=99),
        lambda profile: profile["features"][0].update(edges=list(range(12))),
        lambda profile: profile["features"][0]["edges"].reverse(),
        lambda profile: profile["features"][0].update(size=0),
        lambda profile: profile["features"][0]["shares"].pop(),
        lambda profile: profile["features"][2].update(category_bins="0001c8"),
        lambda profile: profile["features"][2].update(category_bins="0001"),
        lambda profile: profile["features"].pop(0),
        lambda profile: profile["answers"][0].update(source=2),
        lambda profile: profile["answers"].clear(),
    ],
)
def test_a_profile_is_stored_and_checked(model, damage):
    model.save(file := io.BytesIO())
    assert cattree.load(io.BytesIO(file.getvalue())).drift(NEW) == model.drift(NEW)
    plain = joblib.load(io.BytesIO(file.getvalue()))
    damage(plain["profile"])
    joblib.dump(plain, damaged := io.BytesIO())
    with pytest.raises(cattree.ModelFileError, match="profile's"):
        cattree.load(io.BytesIO(damaged.getvalue()))


def slow_bin(histogram, value):
    if math.isnan(value):
        return MISSING
    if bins := histogram.category_bins:
        return bins[int(value)] if value < len(bins) else UNSEEN
    edges = enumerate(histogram.edges)
    return sum(value > edge if histogram.starts_above(at) else value >= edge for at, edge in edges)


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_and_training_bin_as_their_slow_twin_does(seed):
    random = np.random.default_rng(seed)

    def numbers(source):
        edges = np.sort(random.integers(-4, 5, random.integers(12))).astype(float)
        return Histogram(source, tuple(edges.tolist()))

    def categories(source, size):
        return Histogram(source, category_bins=bytes(random.integers(0, UNSEEN, size).tolist()))

    n_rows = int(random.integers(60))
    codes = np.stack([random.integers(-10, 11, n_rows) / 2, random.integers(0, 30, n_rows)])
    codes[random.random(codes.shape) < 0.1] = np.nan
    answers = random.integers(-5, 6, (n_rows, 3)).astype(float)
    profile = Profile((categories(1, 20), numbers(0)), (numbers(2), categories(0, 3)))
    counts = np.ones(profile.size, np.int64)
    profile.count(codes, answers, counts)
    expected = [n_rows]
    binned = codes[1], codes[0], answers[:, 2], answers.argmax(1)
    for histogram, values in zip(profile.histograms, binned, strict=True):
        bins = [slow_bin(histogram, value) for value in values]
        assert histogram.bins_of(values).tolist() == bins
        expected += map(bins.count, range(WIDTH))
    assert (counts - 1).tolist() == expected


def test_the_g_test_agrees_with_scipys():
    for degrees in range(1, WIDTH):
        for x in (0, 0.5, 9, 60, 1e12):
            assert chi_squared_tail(x, degrees) == pytest.approx(stats.chi2.sf(x, degrees))
    then, now = np.array([40, 50, 0, 10]), np.array([10, 25, 5, 10])
    expected = stats.chi2_contingency([then, now], lambda_="log-likelihood").pvalue
    assert p_value(then / 100, 100, now / 50, 50) == pytest.approx(expected)


@pytest.mark.parametrize("name", FAULTS)
def test_real_tables_raise_few_false_alarms_and_each_fault_is_found(test_data, name):
    trial = Trial(name)
    assert trial.false_alarms() <= 5
    assert trial.found(FAULTS[name], n_samples=3) == [3, 3, 3]


def test_a_tree_that_knows_its_own_rows_by_their_categories_raises_no_alarm(test_data):
    table = tables.load("amazon_access")
    known, unseen = table.fold()
    assert cattree.train(known, **table.options).drift(unseen).prediction["score"] < 0.1
