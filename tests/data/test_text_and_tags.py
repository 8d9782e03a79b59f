import math
import random
import subprocess
import sys
import uuid

import numpy as np
import pytest

from cattree.data.kinds.categorical import LONGEST_TEXT
from cattree.data.kinds.tags import LONGEST_LIST
from tests.data.helpers import predicted_values, read, read_one, refusal, warned

SCRIPTS = {
    "english": ("the parcel came late and broken but support was kind", " "),
    "hindi": ("पार्सल देर से आया और टूटा हुआ था लेकिन सहायता", " "),
    "japanese": ("荷物 が 遅れて 届き 壊れて いました 対応 は 丁寧", ""),
    "thai": ("พัสดุ มา ช้า และ แตก แต่ บริการ ดี มาก", ""),
}
TITLES = [f"{a} {b}" for a in ("Junior", "Senior", "Lead") for b in ("Analyst", "Cook", "Nurse")]


def sentences(script="english", count=60):
    words, space = SCRIPTS[script]
    chance = random.Random(0)
    return [space.join(chance.choices(words.split(), k=chance.randint(5, 9))) for _ in range(count)]


def contents(training):
    content = training.texts[0].content
    return [[*content.values, None][at] for at in content.index]


def by_name(schema, codes):
    return dict(zip((feature.name for feature in schema.features), codes.tolist(), strict=True))


@pytest.mark.parametrize("script", SCRIPTS)
def test_free_text_is_inferred_in_any_script(script):
    texts = sentences(script)
    training = read_one([*texts, None])
    column = training.schema.columns[0]
    assert (column.type, column.categories, training.warnings) == ("text", (), [])
    assert contents(training) == [*texts, None]
    np.testing.assert_array_equal(training.examples.codes[1], [*map(len, texts), math.nan])
    assert predicted_values(training, ["new words", 5], strict=True) == ([0, 0], [])


def test_texts_that_repeat_are_categories_too_and_a_new_one_is_ordinary():
    texts = sentences() + sentences()[:30]
    schema = read_one(texts).schema
    known = len(schema.columns[0].categories)
    assert (schema.columns[0].type, known) == ("text", len(set(texts)))
    later = [min(texts).upper(), "new", "other", "new"]
    for data in ([{"c": text} for text in later], {"c": later}):
        codes, notices = schema.read(data)
        assert (codes[0].tolist(), notices) == ([0, known, known + 1, known], [])


def test_text_stays_plain_categories_when_declared_so_or_when_nothing_is_derived():
    for options in ({"declared": "categorical"}, {"params": {"derive": False}}):
        training = read_one(sentences(), **options)
        assert ([f.type for f in training.schema.features], training.texts) == (["categorical"], {})


@pytest.mark.parametrize(
    ("values", "is_untidy"),
    [
        (TITLES * 5, True),
        (["Self-emp-inc", "Self-emp-not", "State-gov", "Local-gov", "Fed-gov", "Private"], False),
        (["red", "green", "blue", "black", "white", "yellow", "purple"] * 5, False),
        ([str(uuid.UUID(int=random.Random(n).getrandbits(128))) for n in range(50)], False),
        ([f"user_{n}" for n in range(50)], False),
    ],
)
def test_untidy_categories_stay_categories_and_lend_their_words(values, is_untidy):
    training = read_one(values)
    assert training.schema.columns[0].type == "categorical"
    assert contents(training) == values if is_untidy else training.texts == {}


def test_texts_follow_the_rows_that_are_kept():
    texts = sentences()
    training = read({"c": texts, "y": [None, *["a"] * (len(texts) - 1)]})
    assert contents(training) == texts[1:]
    assert training.schema.read_sources({"c": [" new "]})[0].content.values == ["new"]


def test_the_fingerprint_follows_the_words():
    texts = sentences()
    assert read_one(texts).sha256 != read_one([texts[0][::-1], *texts[1:]]).sha256


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([["vip", "app", "vip"], [], None, ["app", 2, None], ["vip", "2.0"]], None),
        ([("vip", "app"), set(), math.nan, np.array(["app", "2"]), {"vip", 2}], None),
        (['["vip", "app"]', "[]", "", "['app', '2']", '["vip", 2]'], None),
        (["vip; app;vip", ";", None, "app;2", ["vip", 2]], "tags:;"),
    ],
)
def test_tags_are_sets_and_an_empty_one_is_not_missing(values, declared):
    training = read_one(values, declared)
    assert contents(training) == [("app", "vip"), (), None, ("2", "app"), ("2", "vip")]
    found = by_name(training.schema, training.examples.codes.matrix())
    np.testing.assert_array_equal(found["c has vip"], [1, 0, math.nan, 0, 1])
    np.testing.assert_array_equal(found["length of c"], [2, 0, math.nan, 2, 2])
    codes, notices = training.schema.read([{"c": value} for value in values])
    np.testing.assert_array_equal(codes, training.examples.codes.matrix())
    assert training.warnings == notices == []


def test_conditions_on_tags():
    schema = read_one([["vip"], ["vip", "a"], []]).schema
    length, has_vip = schema.derived
    assert has_vip.condition(schema.columns, 0.5, math.inf) == "c has vip"
    assert has_vip.condition(schema.columns, -math.inf, 0.5) == "c does not have vip"
    assert length.condition(schema.columns, 1.5, math.inf) == "c has more than 1 item"
    assert length.condition(schema.columns, -math.inf, 0.5) == "c is empty"


def test_single_tag_features_are_bounded():
    chance = random.Random(0)
    assert len(read_one([chance.sample(range(500), 50) for _ in range(50)]).schema.derived) == 128


def test_a_list_of_objects_gives_its_length_and_a_warning():
    training = read_one([[{"sku": 1}], [{"sku": 1}, {"sku": 1}], []])
    assert training.examples.codes.matrix()[1:].tolist() == [[1, 2, 0]]
    assert (warned(training.warnings), training.texts) == ([("list_of_objects", "c")], {})


def test_tags_that_derive_leaves_out_get_a_warning():
    training = read_one([["a"], None], params={"derive": False})
    assert warned(training.warnings) == [("unused_column", "c")]


def test_limits_on_lists_and_texts_hold_at_their_value():
    tags, text = read_one([["a"], []]), read_one(["a", "b"], "text")
    assert predicted_values(tags, [list(range(LONGEST_LIST))]) == ([0], [])
    assert predicted_values(text, ["x" * LONGEST_TEXT]) == ([0], [])
    error = refusal(predicted_values, tags, [[], ["a"] * (LONGEST_LIST + 1)])
    assert (error.code, error.errors[0].row) == ("limit_exceeded", 1)
    # An inferred column could have been categories, which take any text.
    codes, notices = read_one(sentences()).schema.read([{"c": "x" * (LONGEST_TEXT + 1)}])
    assert (codes[1, 0], warned(notices)) == (LONGEST_TEXT, [("text_cut", "c")])


PAST_THE_LIMITS = f"""
import resource, psutil
from tests.data.helpers import read_one, refusal
cap = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for value, declared in [
    (list(range({LONGEST_LIST} + 1)), None),
    ("a;" * {LONGEST_LIST} + "a", "tags:;"),
    ("ab;" * 10_000_000, "tags:;"),
    ("[" + "[]," * 10_000_000 + "1]", "tags"),
    ("x" * ({LONGEST_TEXT} + 1), "text"),
]:
    error = refusal(read_one, [value], declared, params={{"threads": 1}})
    assert error.code == "limit_exceeded", error.detail
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_lists_and_texts_past_a_limit_are_refused_in_little_memory():
    subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], check=True)


def test_lists_as_numpy_prints_them_and_a_null_marker_among_them():
    written = read_one(["['a' 'b c'\n \"d's\"]", "['a', 'b c']", "[]", "NULL"])
    lists = read_one([["a", "b c", "d's"], ["a", "b c"], [], None])
    assert (written.sha256, written.warnings) == (lists.sha256, [])
