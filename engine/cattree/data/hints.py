"""Warnings that a column's inferred type may not be the one that the user meant."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from cattree.data.cells import Floats
from cattree.data.evidence import Evidence
from cattree.data.kinds.text import NEARLY_ALL
from cattree.data.missing import is_no_value
from cattree.data.report import notice, types_entry
from cattree.data.schema import Schema
from cattree.data.spellings.amounts import split_amount
from cattree.data.spellings.dates import SPELLINGS, are_seasons, parse_moment
from cattree.data.spellings.durations import read_duration
from cattree.data.spellings.numerals import MARKS, DecimalMark, is_identifier, read_numeral
from cattree.data.values import quote, quote_all
from cattree.errors import Notice


def _read_amount(key: str, mark: DecimalMark) -> float | None:
    amount = split_amount(key)
    return amount.value(mark) if amount else read_numeral(key, mark)


_READERS: list[tuple[str, Callable[[str], object]]] = [
    *(("numbers", partial(_read_amount, mark=mark)) for mark in MARKS),
    *(("dates", partial(parse_moment, spelling=spelling)) for spelling in SPELLINGS),
    ("durations", read_duration),
]
# Only a text with this shape is worth showing to the readers.
_NUMBER_OR_DATE = re.compile(r"\D{0,8}\d|[A-Za-z]{3,9}[.,]? [0-9A-Za-z]")
_DATE_SHAPE = re.compile(
    r"(?:[^\W\d]+[.,]? )?"  # a weekday
    r"(?:\d{4}\D{1,2}\d\d?\D{1,2}\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d([-/.])\d\d\1\d\d"
    r"|\d\d?[-/. ]+(?:de )?[^\W\d]{3,}[-/., ]+(?:de )?(?:\d\d){1,2}|[^\W\d]{3,}\.? \d\d?,? \d{4}"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)-\d\d|\d\d?/(?:19|20)\d\d)"
    r"(?:[T ,:일日].{0,50})?"
)
_QUANTITY_SHAPE = re.compile(r"(\D{0,5}?)(\d(?:[\d.,\s]{0,30}\d)?)(\D{0,12})")
_FEWEST_QUANTITIES = 10
_MOST_UNITS = 3
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CODE_WORDS = frozenset(
    {"id", "code", "zip", "zipcode", "postcode", "postal", "plz", "sku", "fips", "key", "type"}
    | {"category", "userid", "itemid", "uid"}
)
_SCREENED_ROWS = 300
_SAMPLE_ROWS = 2000
_LEAST_TOTALLED = 10
_FEWEST_DISTINCT = 30
_LEAST_IMPORTANCE = 0.05


def warn_if_misread(evidence: Evidence, earlier: list[Notice]) -> None:
    """Warn if categories look like numbers or dates, unless one of `earlier` has said so."""
    if any(found.code in ("mixed_column", "ambiguous_date") for found in earlier):
        return
    cells, keys = evidence.distinct, evidence.keys
    if not any(map(_NUMBER_OR_DATE.match, keys)):
        return
    present = [position for position, key in enumerate(keys) if not is_no_value(key)]
    rows = cells.rows_of(present)
    # A sample picks the reader, so that only one has to go through every value.
    sampled = np.random.default_rng(0).choice(rows, min(len(rows), _SCREENED_ROWS), replace=False)
    sample = [keys[position] for position in cells.index[sampled].tolist()]
    shaped = Counter(filter(_NUMBER_OR_DATE.match, sample))
    if shaped.total() <= len(sample) / 3 or are_seasons(sample):
        return
    if found := _strays(evidence, present, shaped):
        evidence.notices += found
    else:
        _warn_of_unknown_spelling(evidence, sample)


def _strays(evidence: Evidence, present: list[int], sample: Counter[str]) -> list[Notice]:
    """A warning if most rows hold numbers or dates, and the rest made the column categorical."""
    cells, keys, name = evidence.distinct, evidence.keys, evidence.name
    rows = cells.rows_of(present)
    counts = [sum(n for key, n in sample.items() if read(key) is not None) for _, read in _READERS]
    if max(counts) <= sample.total() / 4:
        return []
    kind, read = _READERS[int(np.argmax(counts))]
    fitting = {position for position in present if read(keys[position]) is not None}
    if len(cells.rows_of(list(fitting))) <= len(rows) / 2:
        return []
    # Codes such as 00731 are meant to be categories; prices with a lone 007 are not.
    codes = [position for position in fitting if is_identifier(keys[position])]
    are_codes = len(codes) > len(fitting) / 100 or all(keys[p].isdigit() for p in present)
    strays = [position for position in present if position not in fitting]
    if not (strays := strays or ([] if are_codes else sorted(codes))):
        return []
    message = (
        f"Column {quote(name)} holds mostly {kind}, but was read as categorical because of "
        f"{quote_all([cells.values[position] for position in strays])}. Mend those values, list "
        f"them in missing_values, or set {types_entry(name, 'categorical')}."
    )
    return [notice("mixed_column", name, message, cells.rows_of(strays))]


def _warn_of_unknown_spelling(evidence: Evidence, sample: list[str]) -> None:
    """Warn if most values have the shape of dates, or of numbers with a unit."""
    shape, name = _DATE_SHAPE, evidence.name
    if sum(bool(shape.fullmatch(key)) for key in sample) > len(sample) / 2:
        what, advice = "a date", f"Give its format, as in {types_entry(name, 'datetime:%d.%m.%Y')}"
    elif _are_quantities(sample):
        what, advice = "a number", "Write the numbers alone, and all in one way"
        shape = _QUANTITY_SHAPE
    else:
        return
    sentence = (
        f"looks like {what}, but in no known spelling, so the column was read as categorical. "
        f"{advice}, or set {types_entry(name, 'categorical')}."
    )
    evidence.warn("mixed_column", evidence.positions(shape.fullmatch), sentence)


def _are_quantities(sample: list[str]) -> bool:
    """True for "12 kg" or "R 9.50", and false for codes such as 00731, A12 and 14C."""
    found = [match.groups() for match in map(_QUANTITY_SHAPE.fullmatch, sample) if match]
    quantities = [
        (before, number, after)
        for before, number, after in found
        if (not number.isascii() or not number.isdigit() or (after and not before))
        and not (is_identifier(number) or number.count(".") > 1)
    ]
    return (
        len(quantities) > len(sample) / 2
        and len(set(quantities)) >= _FEWEST_QUANTITIES
        and len({(before, after) for before, _, after in quantities}) <= _MOST_UNITS
    )


def mostly_distinct(
    schema: Schema, codes: Floats, importances: Mapping[str, float]
) -> list[Notice]:
    """Warnings of categorical columns whose values nearly all differ, and that taught nothing."""
    notices = []
    for column, values in zip(schema.columns, codes, strict=False):
        count = len(column.categories)
        if column.type != "categorical" or count < _FEWEST_DISTINCT:
            continue
        n_present = np.count_nonzero(~np.isnan(values))
        if count >= NEARLY_ALL * n_present and importances[column.name] < _LEAST_IMPORTANCE:
            message = (
                f"Column {quote(column.name)} has {count:,} different values in {n_present:,} "
                "rows, and the model learned next to nothing from it. If it is an id, list it in "
                "ignore. If it holds text, tags or dates, say so in types."
            )
            notices.append(notice("mostly_distinct", column.name, message))
    return notices


def total_row(name: str, y: Floats, row: int) -> list[Notice]:
    """A warning if a regression's last row is a spreadsheet's total, which would wreck the fit."""
    if np.count_nonzero(y) < _LEAST_TOTALLED or not np.isclose(y[-1], y[:-1].sum(), 1e-6, 0):
        return []
    message = (
        f"In the last row, {quote(name)} is the sum of all the other rows. If that row is a "
        "total, remove it."
    )
    return [notice("total_row", name, message, [row])]


def maybe_categorical(name: str, numbers: Floats) -> list[Notice]:
    """A warning if a numeric column looks like codes, by its name or by its values."""
    sample = numbers[:: -(-len(numbers) // _SAMPLE_ROWS)]
    sample = sample[~np.isnan(sample)]
    if not len(sample) or sample.min() < -1 or (sample != np.floor(sample)).any():
        return []
    words = _WORDS.findall(name)
    if words and words[-1].lower() in _CODE_WORDS:
        looks_like_codes = len(np.unique(sample)) > 2
    else:
        looks_like_codes = float(np.mean(sample >= 1000)) > 0.75 and _repeats_far_apart(numbers)
    if not looks_like_codes:
        return []
    message = (
        f"Column {quote(name)} was read as numbers, but looks like codes. If its order means "
        f"nothing, set {types_entry(name, 'categorical')}."
    )
    return [notice("maybe_categorical", name, message)]


def _repeats_far_apart(integers: Floats) -> bool:
    """Measurements repeat only if they are close together or rounded. Codes repeat anyway."""
    integers = integers[~np.isnan(integers)]
    distinct = np.unique(integers)
    return bool(
        5 <= len(distinct) <= len(integers) / 3
        and distinct[-1] - distinct[0] >= 10 * len(distinct)
        and np.mean(distinct % 10 == 0) < 0.5
    )
