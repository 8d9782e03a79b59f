"""Scores of text, tags and untidy categories: their kernels, their folds and what they learn."""

import io
import random
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

import cattree
from cattree.data.reading import read_training
from cattree.learning.row_orders import in_time_order
from cattree.learning.text_scores import TextScorer
from cattree.limits import Limits
from cattree.params import TrainOptions
from cattree.text import incidence, ridge
from cattree.text.matrix import N_FITS, TermMatrix
from cattree.text.terms import CLASSES, NO_TERM, grams_of, normal_form, split
from cattree.training import make_problem
from tests.engine.helpers import answers, file_of
from tests.engine.test_time_and_group import may_teach

both_algorithms = pytest.mark.parametrize("algorithm", ["tree", "boosting"])
JAPANESE = ["配達", "商品", "注文", "店員", "値段", "品質", "対応", "発送", "包装", "説明", "写真"]
JAPANESE += ["色合い", "サイズ", "デザイン", "時間", "連絡"]
PARTICLES = ["が", "を", "に", "は", "です。", "でした。", "と", "も"]


def made_up_words(chance, count):
    return ["".join(chance.choices("abcdefgh", k=chance.randrange(1, 8))) for _ in range(count)]


def odd_texts(seed, count=40):
    chance = random.Random(seed)
    pieces = [*made_up_words(chance, 25), "ＡＢ", "Straße", "0871", "故障した", "箱", "キャンセル"]
    pieces += [" ", " ", " ", "\n", "!", "、", "😀", "x" * 60]
    return ["".join(chance.choices(pieces, k=chance.randrange(30))) for _ in range(count)]


def plain_words(text):
    words = []
    for run in re.findall("[a-z0-9]+|[ァ-ー]+|[ぁ-ゟ一-鿿]+|[^ \n]", normal_form(text)):
        is_unspaced = re.match("[ぁ-ゟ一-鿿]{2}", run)
        words += [run[at : at + 2] for at in range(len(run) - 1)] if is_unspaced else [run]
    return words


def plain_grams(word):
    if re.match("[ぁ-ゟ一-鿿]", word):
        return list(word)
    if not word[0].isalnum():
        return []
    marked = f"<{word[:40]}>"
    grams = [marked[at : at + size] for size in (3, 4) for at in range(len(marked) - size + 1)]
    return [len(word)] * word[0].isdigit() + grams


def are_one_to_one(pairs):
    pairs = set(pairs)
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(4))
def test_terms_are_those_of_a_plain_reading(seed):
    texts = odd_texts(seed)
    points, terms = split(texts)
    words, expected = [], []
    for own in map(plain_words, texts):
        words += own
        pairs = [None, *pairwise(own)][: len(own)]
        in_turn = [term for both in zip(own, pairs, strict=True) for term in both]
        expected += [None if term in in_turn[:at] else term for at, term in enumerate(in_turn)]
    assert ["".join(map(chr, points[start:stop])) for start, stop in terms.spans] == words
    assert are_one_to_one([(None, NO_TERM), *zip(expected, terms.hashes.flat, strict=True)])
    grams = [gram for word in words for gram in plain_grams(word)]
    assert are_one_to_one(zip(grams, grams_of(CLASSES, points, terms.spans)[0], strict=True))


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(3))
def test_each_fit_is_the_ridge_regression_of_its_rows(seed, monkeypatch):
    monkeypatch.setattr(ridge, "_TOLERANCE", 1e-5)
    monkeypatch.setattr(incidence, "_ENTRIES_A_THREAD", 10)
    draw, texts = np.random.default_rng(seed), odd_texts(seed, 24)
    matrix = TermMatrix(texts, np.ones(len(texts)), most_terms=60)
    columns = np.eye(len(matrix.hashes), dtype=np.float32)[:, :, None].repeat(N_FITS, axis=2)
    dense = np.column_stack([matrix.times(column, 1)[0] for column in columns])
    weights, y = draw.integers(3, size=(N_FITS, 24)) * 1.0, draw.normal(size=(N_FITS, 24))
    assert matrix.transposed_times(y, 2) == approx(dense.T @ y.T, rel=1e-4, abs=1e-4)
    assert np.count_nonzero(matrix.variances) <= 90

    fits = ridge.Ridge(matrix, weights, weights * y, 2)
    fits.solve(5.0)
    scores = fits.solve(0.5)
    for fit in range(N_FITS):
        own, rows = weights[fit], weights[fit] > 0
        centred = dense - np.average(dense, axis=0, weights=own)
        kernel = centred * fits._variances[:, fit] @ centred.T
        noise = np.diag(ridge._OWN_VARIANCE + 0.5 / own[rows])
        target = (y[fit] - np.average(y[fit], weights=own))[rows]
        dual = np.linalg.solve(kernel[np.ix_(rows, rows)] + noise, target)
        assert scores[fit] == approx(kernel[:, rows] @ dual, abs=1e-3)


def reviews(count, seed):
    """Two texts and tags, each of which says something of y."""
    chance, words = random.Random(seed), made_up_words(random.Random(0), 200)
    rows = []
    for _ in range(count):
        y = chance.random() < 0.5
        title, body, tags = (
            [*chance.choices(words, k=size), chance.choice([hint, hint, "plain"])]
            for size, hint in zip((4, 12, 2), ["superb" if y else "awful"] * 3, strict=True)
        )
        texts = {"title": " ".join(title), "body": " ".join(body)}
        texts = {name: None if chance.random() < 0.1 else text for name, text in texts.items()}
        rows.append({**texts, "tags": tags, "y": y})
    return rows


def scorer_of(rows, **roles):
    options = TrainOptions.model_validate({"target": "y", **roles})
    table = read_training(rows, options, Limits())
    scorer = TextScorer(make_problem(table, options.params), table)
    return scorer, table, in_time_order(table.examples, options.params)


@pytest.mark.kernel
def test_a_stored_score_gives_what_its_fit_gave_and_is_the_sum_of_its_words():
    scorer, table, examples = scorer_of(reviews(150, 0))
    fitted = scorer.fit(examples.take(np.arange(120)), None)
    assert [score.sources for score in fitted.features] == [(0,), (1,), (2,), (0, 2)]
    for score, expected in zip(fitted.features, fitted.stored, strict=True):
        assert score.compute(table.texts) == approx(expected, abs=1e-12, nan_ok=True)
        for row in range(len(expected)):
            contents = {at: each.content for at, each in table.texts.items()}
            cells = {at: (0, [*c.values, None][c.index[row]]) for at, c in contents.items()}
            assert score.compute_row(cells) == approx(expected[row], abs=1e-12, nan_ok=True)
            words = score.words(cells)
            assert all(word in cells[at][1] for at in words for word, _ in words[at])
            if words:
                total = sum(part for own in words.values() for _, part in own)
                assert score.intercept + total == approx(expected[row], abs=1e-12)


@pytest.mark.parametrize(
    "roles", [{}, {"time": "t"}, {"group": "g"}, {"time": "t", "group": "g"}], ids=str
)
def test_a_score_takes_no_label_of_its_row_of_its_group_or_of_a_later_row(roles):
    chance = random.Random(1)
    rows = [row | {"t": chance.randrange(40), "g": chance.randrange(25)} for row in reviews(120, 1)]
    scorer, table, examples = scorer_of(rows, **roles)
    names = [column.name for column in table.schema.columns]
    penalties = {((names.index(name),), 1): 1.0 for name in ("body", "tags")}
    before, allowed = np.array(scorer.fit(examples, penalties).out_of_fold), may_teach(examples)
    n_moved = 0
    for teacher in range(0, 120, 9):
        y = examples.y.copy()
        y[teacher] = 1 - y[teacher]
        after = np.array(scorer.fit(replace(examples, y=y), penalties).out_of_fold)
        moved = (np.nan_to_num(after) != np.nan_to_num(before)).any(axis=0)
        assert not (moved & ~allowed[:, teacher]).any()
        n_moved += moved.sum()
    assert n_moved > 100


def japanese_notes(count, seed, word):
    chance, rows = random.Random(seed), []
    for _ in range(count):
        nouns = chance.choices(JAPANESE, k=chance.randrange(4, 14))
        if is_broken := chance.random() < 0.3:
            nouns[chance.randrange(len(nouns))] = word
        note = "".join(noun + chance.choice(PARTICLES) for noun in nouns)
        rows.append({"note": note, "noise": chance.random(), "y": is_broken})
    return rows


@pytest.mark.parametrize(
    ("algorithm", "word"), [("tree", "故障"), ("boosting", "故障"), ("tree", "傷")]
)
def test_one_word_of_japanese_is_learned(algorithm, word):
    model = cattree.train(japanese_notes(700, 0, word), target="y", params={"algorithm": algorithm})
    assert {"name": "note", "type": "text"} in model.columns
    assert model.evaluate(japanese_notes(500, 1, word)).metrics["accuracy"] >= 0.97


@both_algorithms
def test_shuffled_labels_score_no_better_than_chance(algorithm):
    areas = []
    for seed in range(4):
        rows = reviews(500, seed)
        labels = random.Random(seed).sample([row["y"] for row in rows], len(rows))
        rows = [row | {"y": y} for row, y in zip(rows, labels, strict=True)]
        params = {"algorithm": algorithm, "validation_fraction": 0.4}
        scores = cattree.train(rows, target="y", params=params).metrics["held_out"]
        assert scores["log_loss"] > scores["baseline"]["log_loss"] - 0.02
        areas.append(scores["auc"])
    assert np.mean(areas) < 0.55


@both_algorithms
def test_an_unseen_title_learns_from_its_neighbours(algorithm):
    levels = {"Trainee": 0, "Junior": 10, "Staff": 25, "Senior": 45, "Principal": 60, "Chief": 80}
    fields = {"Data": 15, "Sales": 0, "Payroll": 5, "Software": 20}
    roles = {"Analyst": 10, "Engineer": 20, "Clerk": 0, "Manager": 30}
    pay = {
        f"{level} {field} {role}": levels[level] + fields[field] + roles[role]
        for level in levels
        for field in fields
        for role in roles
    }
    chance = random.Random(0)
    unseen = ["Senior Data Analyst", *chance.sample(sorted(pay), 9)]
    titles = chance.choices(sorted(pay.keys() - unseen), k=900)
    table = {"title": titles, "y": [pay[title] + chance.gauss(0, 3) for title in titles]}
    model = cattree.train(table, target="y", params={"algorithm": algorithm})
    assert model.columns == [{"name": "title", "type": "categorical"}]
    errors = np.subtract(model.predict({"title": unseen}).predictions, [pay[t] for t in unseen])
    assert np.abs(errors).mean() < np.std(list(pay.values())) / 3


def test_each_of_many_classes_gets_a_score_that_survives_saving_and_any_threads():
    chance, words = random.Random(0), made_up_words(random.Random(0), 100)
    teams = chance.choices(["billing", "delivery", "returns", "login"], k=400)
    notes = [" ".join([*chance.choices(words, k=8), f"my {team} failed"]) for team in teams]
    rows, later = {"note": notes[:300], "y": teams[:300]}, {"note": notes[300:], "y": teams[300:]}
    first, second = (
        cattree.train(rows, target="y", validation_rows=later, params={"threads": threads})
        for threads in (1, 2)
    )
    assert file_of(first) == file_of(second)
    assert first.metrics["validation"]["accuracy"] >= 0.97
    loaded = cattree.load(io.BytesIO(file_of(first)))
    assert (answers(loaded, later) == answers(first, later)).all()
    assert (answers(loaded, [{"note": notes[300]}]) == answers(first, later)[:1]).all()


@pytest.mark.parametrize(
    "texts",
    [[None] * 40, ["same words"] * 40, ["", " ", "!"] * 13 + ["a"], ["a b"] + [None] * 39],
    ids=["missing", "same", "no words", "one"],
)
@pytest.mark.parametrize("kind", ["text", "tags:;"])
def test_a_column_with_nothing_to_learn_still_trains(texts, kind):
    table = {"a": texts, "b": texts[::-1], "y": [1e90 * (row % 3) for row in range(40)]}
    model = cattree.train(table, target="y", task="regression", types={"a": kind, "b": kind})
    assert np.isfinite(model.predict(table).predictions).all()
