"""Warnings that a column of numbers holds codes or a total, or that categories are ids."""

import re
from collections.abc import Mapping

import numpy as np

from cattree.data.cells import Floats
from cattree.data.code_table import CodeTable
from cattree.data.kinds.text import NEARLY_ALL
from cattree.data.report import notice, types_entry
from cattree.data.schema import Schema
from cattree.data.sorting import count_values
from cattree.data.values import quote
from cattree.errors import Notice

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CODE_WORDS = frozenset(
    {"id", "code", "zip", "zipcode", "postcode", "postal", "plz", "sku", "fips", "key", "type"}
    | {"category", "userid", "itemid", "uid"}
)
_SAMPLE_ROWS = 2000
_LEAST_TOTALLED = 10
_FEWEST_DISTINCT = 30
_LEAST_IMPORTANCE = 0.05


def mostly_distinct(
    schema: Schema, codes: CodeTable, importances: Mapping[str, float]
) -> list[Notice]:
    """Warnings of categorical columns whose values nearly all differ, and that taught nothing."""
    notices = []
    for position, column in enumerate(schema.columns):
        count = len(column.categories)
        if column.type != "categorical" or count < _FEWEST_DISTINCT:
            continue
        n_present = np.count_nonzero(~np.isnan(codes[position]))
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
    distinct, counts = count_values(integers)
    return bool(
        5 <= len(distinct) <= counts.sum() / 3
        and distinct[-1] - distinct[0] >= 10 * len(distinct)
        and np.mean(distinct % 10 == 0) < 0.5
    )
