"""Warnings that a column's inferred type may not be the one that the user meant."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from cattree.data.cells import Distinct, Floats
from cattree.data.column import Column
from cattree.data.report import notice, types_entry
from cattree.data.spellings.dates import SPELLINGS, read_moment
from cattree.data.spellings.numerals import MARKS, NO_VALUE, is_identifier, read_numeral
from cattree.data.values import quote, quote_all
from cattree.errors import Notice

_READERS: list[tuple[str, Callable[[str], float | None]]] = [
    *(("numbers", partial(read_numeral, mark=mark)) for mark in MARKS),
    *(("dates", partial(read_moment, spelling=spelling)) for spelling in SPELLINGS),
]
# Only a text with this shape is worth showing to the readers.
_NUMBER_OR_DATE = re.compile(r"[+\-\u2212.,]?[0-9]|[A-Za-z]{3,9}[.,]? [0-9A-Za-z]")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CODE_WORDS = frozenset(
    {"id", "code", "zip", "zipcode", "postcode", "postal", "plz", "sku", "fips", "key", "type"}
    | {"category", "userid", "itemid", "uid"}
)
_SIGN = re.compile("[$€£¥₹₩₽%]")
_AMOUNT = re.compile(rf"[-(]?{_SIGN.pattern}?\s?-?[0-9][0-9.,\s]*{_SIGN.pattern}?\)?")
_SCREENED_ROWS = 300
_SAMPLE_ROWS = 2000
_LEAST_TOTALLED = 10


def mixed_column(rules: Column, cells: Distinct, keys: list[str]) -> list[Notice]:
    """A warning if most rows hold numbers or dates, and the rest made the column categorical."""
    if not any(map(_NUMBER_OR_DATE.match, keys)):
        return []
    present = [position for position, key in enumerate(keys) if not rules.is_blank(key)]
    rows = cells.rows_of(present)
    # A sample picks the reader, so that only one has to go through every value.
    sampled = np.random.default_rng(0).choice(rows, min(len(rows), _SCREENED_ROWS), replace=False)
    sample = [keys[position] for position in cells.index[sampled].tolist()]
    shaped = Counter(filter(_NUMBER_OR_DATE.match, sample))
    if shaped.total() < len(sample) / 3:
        return []
    kind, read = max(
        _READERS,
        key=lambda reader: sum(n for key, n in shaped.items() if reader[1](key) is not None),
    )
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
        f"Column {quote(rules.name)} holds mostly {kind}, but was read as categorical because of "
        f"{quote_all([cells.values[position] for position in strays])}. Mend those values, list "
        f"them in missing_values, or set {types_entry(rules.name, 'categorical')}."
    )
    return [notice("mixed_column", rules.name, message, cells.rows_of(strays))]


def amounts_as_text(name: str, cells: Distinct, keys: list[str]) -> list[Notice]:
    """A warning if every value is a number with a currency or percent sign."""
    if not all(key.lower() in NO_VALUE or _AMOUNT.fullmatch(key) for key in keys):
        return []
    signed = [position for position, key in enumerate(keys) if _SIGN.search(key)]
    if len(signed) < 2:
        return []
    message = (
        f"Column {quote(name)} holds amounts such as {quote(cells.values[signed[0]])}, and was "
        f"read as categorical. Remove the signs, or set {types_entry(name, 'categorical')}."
    )
    return [notice("mixed_column", name, message, cells.rows_of(signed))]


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
