"""The warning that a column which looks like numbers or dates was read as categories or text."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import filterfalse, islice

import numpy as np

from cattree.data.cells import Indices
from cattree.data.evidence import Evidence
from cattree.data.missing import is_no_value
from cattree.data.report import notice, types_entry
from cattree.data.spellings.amounts import names_currency, split_amount
from cattree.data.spellings.dates import SPELLINGS, are_seasons, parse_moment
from cattree.data.spellings.durations import read_duration
from cattree.data.spellings.numerals import MARKS, DecimalMark, is_identifier, read_numeral
from cattree.data.values import quote, quote_all
from cattree.errors import Notice


def _read_amount(key: str, mark: DecimalMark) -> float | None:
    amount = None if key.isdigit() else split_amount(key)
    return amount.value(mark) if amount else read_numeral(key, mark)


_READERS: list[tuple[str, Callable[[str], object]]] = [
    *(("numbers", partial(_read_amount, mark=mark)) for mark in MARKS),
    *(("dates", partial(parse_moment, spelling=spelling)) for spelling in SPELLINGS),
    ("durations", read_duration),
]
# Only a text with this shape is worth showing to the readers.
_NUMBER_OR_DATE = re.compile(r"\D{0,8}\d|[A-Za-z]{3,9}[.,]? [0-9A-Za-z]")

_YEAR, _MONTH = r"(?:19|20)\d\d", r"(?:0?[1-9]|1[0-2])"
_MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_DAYS = (
    r"\d{4}\D{1,2}\d\d?\D{1,2}\d\d?\.?",
    r"\d\d?[-/. ]+\d\d?[-/. ]+\d{4}",
    r"\d\d[-/.]\d\d[-/.]\d\d",
    r"\d\d?[-/. ]+(?:de )?[^\W\d]{3,}[-/., ]+(?:de )?(?:\d\d){1,2}",
    r"[^\W\d]{3,}\.? \d\d?,? \d{4}",
    rf"(?:\d{{1,4}}(?:st|nd|rd|th)?[-/., ]*)?{_MONTH_NAME}(?:[-/.,' ]*\d{{1,4}}){{1,2}}",
    rf"\d{{1,4}}(?:st|nd|rd|th)?[-/., ]*{_MONTH_NAME}",
    rf"{_YEAR}[01]\d[0-3]\d(?=[T ])",
)
_CLOCK = r"(?:\d\d?[:h]\d\d(?::\d\d)?(?: ?[ap]\.?m\.?)?|\d\d? ?[ap]\.?m\.?)"
_PERIODS = (
    rf"{_YEAR}(?:[/.M年]{_MONTH}月?|[-/ ]?[WHQ]\d\d?)",
    rf"(?:{_MONTH}[-/.]|[WHQ]\d\d?[-/ ]){_YEAR}",
    r"[0-3]\d/[01]\d|[01]\d/\d\d",
)
_DATE_SHAPE = re.compile(
    rf"(?:{_CLOCK}[,\- ]+)?(?:[^\W\d]+[.,]? )?"  # a time, and a weekday
    rf"(?:{'|'.join(_DAYS)})(?:[T ,:일日].{{0,50}})?"
    rf"|{_CLOCK}|{'|'.join(_PERIODS)}|/Date\(.*\)/",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d(?:[\d.,\s]{0,30}\d)?")
_UNIT = re.compile(r"[^\W\d]+[.,]?|['\"°]")
_APPROXIMATE = frozenset("~≈<>≤≥=±'\"\u2013\u200e\u200f")
_LONGEST_QUANTITY = 40
_MOST_NUMBERS = 4  # as in 1d 2h 3m 4s
_FEWEST_QUANTITIES = 10
_MOST_UNITS = 4
_SAMPLE_SIZE = 300
_MOST_SHUFFLED = 50_000


def warn_if_misread(evidence: Evidence, earlier: list[Notice]) -> None:
    """Warn if categories look like numbers or dates, unless one of `earlier` has said so."""
    if any(found.code in ("mixed_column", "ambiguous_date") for found in earlier):
        return
    if not any(map(_NUMBER_OR_DATE.match, evidence.keys)):
        return
    index = evidence.distinct.index
    by_row = _sample(evidence.keys, index[index >= 0])
    samples = [by_row]
    # A word such as "unknown" may fill most rows of a column whose other values are numbers.
    if len(evidence.keys) > _FEWEST_QUANTITIES and len(set(by_row)) <= len(by_row) / 2:
        samples.append(_sample(evidence.keys, np.arange(len(evidence.keys))))
    for sample in samples:
        shaped = Counter(filter(_NUMBER_OR_DATE.match, sample))
        if shaped.total() <= len(sample) / 3 or are_seasons(sample):
            continue
        if _warn_of_strays(evidence, shaped) or _warn_of_unknown_spelling(evidence, sample):
            return


def _sample(keys: list[str], positions: Indices) -> list[str]:
    """The keys at some of these positions, less the blank ones."""
    random = np.random.default_rng(0)
    if len(positions) > _MOST_SHUFFLED:
        positions = random.choice(positions, _MOST_SHUFFLED)
    shuffled = map(keys.__getitem__, random.permutation(positions))
    return list(islice(filterfalse(is_no_value, shuffled), _SAMPLE_SIZE))


def _warn_of_strays(evidence: Evidence, sample: Counter[str]) -> bool:
    """Warn if most rows or values are numbers or dates, and the rest made them categories."""
    cells, keys, name = evidence.distinct, evidence.keys, evidence.name
    # The sample picks the reader, so that only one has to go through every value.
    counts = [sum(n for key, n in sample.items() if read(key) is not None) for _, read in _READERS]
    if max(counts) <= sample.total() / 4:
        return False
    kind, read = _READERS[int(np.argmax(counts))]
    present = evidence.positions(bool)
    fitting = {position for position in present if read(keys[position]) is not None}
    are_most_values = len(fitting) >= max(_FEWEST_QUANTITIES, 0.75 * len(present))
    are_most_rows = len(cells.rows_of(list(fitting))) > len(cells.rows_of(present)) / 2
    if not (are_most_values or are_most_rows):
        return False
    # Codes such as 00731 are meant to be categories; prices with a lone 007 are not.
    codes = [position for position in fitting if is_identifier(keys[position])]
    are_codes = len(codes) > len(fitting) / 100 or all(keys[p].isdigit() for p in present)
    strays = [position for position in present if position not in fitting]
    if not (strays := strays or ([] if are_codes else sorted(codes))):
        return False
    message = (
        f"Column {quote(name)} holds mostly {kind}, but was not read as such because of "
        f"{quote_all([cells.values[position] for position in strays])}. Mend those values, list "
        f"them in missing_values, or set {types_entry(name, 'categorical')}."
    )
    evidence.notices.append(notice("mixed_column", name, message, cells.rows_of(strays)))
    return True


def _warn_of_unknown_spelling(evidence: Evidence, sample: list[str]) -> bool:
    """Warn if most values have the shape of dates, or of numbers with a unit."""
    name = evidence.name
    has_shape: Callable[[str], object] = _DATE_SHAPE.fullmatch
    if sum(map(bool, map(has_shape, sample))) > len(sample) / 2:
        what, advice = "a date", f"Give its format, as in {types_entry(name, 'datetime:%d.%m.%Y')}"
    elif _are_quantities(sample):
        what, advice = "a number", "Write the numbers alone, and all in one way"
        has_shape = _units_of
    else:
        return False
    sentence = (
        f"looks like {what}, but in no known spelling, so the column was not read as such. "
        f"{advice}, or set {types_entry(name, 'categorical')}."
    )
    evidence.warn("mixed_column", evidence.positions(has_shape), sentence)
    return True


def _are_quantities(sample: list[str]) -> bool:
    """True if most values are numbers in the same few units."""
    units = Counter(filter(None, map(_units_of, sample)))
    usual = dict(units.most_common(_MOST_UNITS))
    quantities = [key for key in sample if _units_of(key) in usual]
    return (
        len(quantities) > max(len(sample) / 2, 0.9 * units.total())
        and len(set(quantities)) >= _FEWEST_QUANTITIES
    )


def _units_of(key: str) -> tuple[str, ...] | None:
    """The text around the numbers of "12 kg", "R 9.50" or "3h 20m". None for 00731, A12 or 1-9."""
    numbers = _NUMBER.findall(key) if len(key) <= _LONGEST_QUANTITY else []
    if not 0 < len(numbers) <= _MOST_NUMBERS or numbers[0].count(".") > 1:
        return None
    before, *after = units = tuple(part.strip() for part in _NUMBER.split(key))
    is_whole = numbers[0].isascii() and numbers[0].isdigit()
    if len(numbers) > 1:  # Each has its unit, or the first is a score, as in "4.5 out of 5".
        fits = not before and (not is_whole or all(map(_UNIT.fullmatch, after)))
    elif is_whole and before:
        fits = _APPROXIMATE.issuperset(before) or names_currency(before)
    else:
        fits = not is_whole or bool(after[0])
    return units if fits and not is_identifier(numbers[0]) else None
