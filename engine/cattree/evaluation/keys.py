"""Whether a column's values look like the ids of rows, or of entities with several rows."""

import re

import numpy as np

from cattree.data.code_table import CodeTable
from cattree.data.column import Column
from cattree.data.sorting import count_values
from cattree.runtime.jit import Array

_NAMED_AS_ID = re.compile(r"(?:(?:^|[\W_])(?i:id|key|no|nr|number)|[a-z](?:Id|ID)|#)$")
_NUMBERED_LABEL = re.compile(r"\S*[0-9]\S*")
_SCREENED = 50
_DISTINCT_SHARE = 0.98  # real ids have the odd duplicate
_FEWEST_EXPECTED_TIES = 8
_LONGEST_NAME = 6  # words; longer labels are texts


def is_named_as_id(column: Column) -> bool:
    """Never evidence enough by itself."""
    return _NAMED_AS_ID.search(column.name) is not None


def has_numbered_labels(column: Column) -> bool:
    """Such as 1041 or P-0017."""
    return all(_NUMBERED_LABEL.fullmatch(label) for label in _some_labels(column))


def could_be_key(column: Column, codes: CodeTable, position: int) -> bool:
    """A quick screen for whole numbers, or for labels that are not sentences."""
    if column.categories:
        words = [len(label.split()) for label in _some_labels(column)]
        return 0 < sum(words) <= _LONGEST_NAME * len(words)
    some = codes.at(position, np.arange(0, codes.n_rows, max(codes.n_rows // _SCREENED, 1)))
    return column.type == "numeric" and not (some - np.floor(some) > 0).any()


def looks_like_row_id(column: Column, values: Array) -> bool:
    """`values` are those of all the rows, in the table's order, and have passed `could_be_key`."""
    if column.categories:
        is_distinct = len(column.categories) >= _DISTINCT_SHARE * len(values)
        return is_distinct and (has_numbered_labels(column) or is_named_as_id(column))
    span = float(np.fmax.reduce(values)) - float(np.fmin.reduce(values))  # which may be infinite
    if span + 1 < _DISTINCT_SHARE * len(values):
        return False  # Too few whole numbers lie between, which spares the sort.
    distinct = count_values(values)[0]
    if len(distinct) < _DISTINCT_SHARE * len(values) or (distinct != np.floor(distinct)).any():
        return False
    gaps = np.diff(distinct)
    return is_named_as_id(column) or _avoids_ties(gaps, len(values)) or _counts_up(values, gaps)


def _avoids_ties(gaps: Array, n_rows: int) -> bool:
    """Measurements this close together would often be equal. Ids are handed out only once."""
    steps = gaps / gaps.min() if not (gaps % gaps.min()).any() else gaps
    # Of random integers that lie this densely, about one in twice the mean gap repeats another.
    expected = n_rows / (2 * np.median(steps) / np.log(2))
    return bool(expected >= max(_FEWEST_EXPECTED_TIES, 5 * (n_rows - len(gaps) - 1)))


def _counts_up(values: Array, gaps: Array) -> bool:
    """The table is in the column's order, and the values are spread evenly, unlike most amounts."""
    steps = np.diff(values)
    is_sorted = not (steps < 0).any() or not (steps > 0).any()
    middle_half = gaps[len(gaps) // 4 : -(len(gaps) // 4)]
    return is_sorted and bool(middle_half.sum() >= 0.4 * gaps.sum())


def sizes_of(values: Array) -> Array:
    """The number of rows of each value, leaving out missing ones."""
    return count_values(values)[1]


def effective_count(sizes: Array) -> float:
    """The number of equally common values that would make two rows match as often."""
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))


def is_attribute(entities: Array, values: Array) -> bool:
    """Whether `values` differ between entities, but hardly ever within one. Sorted by entity."""
    is_same_entity = np.diff(entities) == 0
    in_order = np.fmin(values, np.inf)  # so that missing equals missing
    changes = in_order[1:] != in_order[:-1]
    within, between = changes[is_same_entity], changes[~is_same_entity]
    if not len(within) or not between.any():
        return False
    return bool(within.mean() <= 0.02 * between.mean())


def _some_labels(column: Column) -> list[str]:
    step = max(len(column.categories) // _SCREENED, 1)
    return [str(label) for label in column.categories[::step]]
