"""The columns that say when each training row was, and which group it belongs to."""

import numpy as np

from cattree.data.cells import Floats, Indices, Mask
from cattree.data.evidence import Evidence
from cattree.data.inference import settle
from cattree.data.report import types_entry
from cattree.data.values import quote
from cattree.errors import Fault, InputError

TIME_TYPES = ("numeric", "datetime", "duration")
_FEWEST = 3  # one each to fit, to stop or prune, and to score


def read_times(evidence: Evidence, declared: str | None, keep: Mask) -> Floats:
    """The times of the rows in `keep`."""
    column, reading = settle(evidence, declared)
    if column.type not in TIME_TYPES:
        raise InputError(
            "invalid_params",
            f"time names {quote(evidence.name)}, which does not hold dates or numbers. To see "
            f"which values are in the way, set {types_entry(evidence.name, 'datetime')}. "
            'For dates in another spelling, give their format there as "datetime:<format>".',
        )
    return _checked("time", evidence.name, reading.codes, keep)


def read_groups(evidence: Evidence, keep: Mask) -> Indices:
    """The groups of the rows in `keep`, numbered from 0."""
    codes = settle(evidence, "categorical").reading.codes
    return _checked("group", evidence.name, codes, keep).astype(np.intp)


def _checked(role: str, name: str, values: Floats, keep: Mask) -> Floats:
    if len(rows := np.flatnonzero(keep & np.isnan(values))):
        others = f" ({len(rows):,} rows in all)" if len(rows) > 1 else ""
        raise InputError(
            "invalid_value",
            f"Row {rows[0]}{others}, column {quote(name)}: the {role} is missing. "
            f"Give every row a {role}, or leave such rows out.",
            [Fault(row, name, f"The {role} is missing.") for row in rows[:20].tolist()],
        )
    kept = values[keep]
    if (count := len(np.unique(kept))) < _FEWEST:
        raise InputError(
            "invalid_data",
            f"The {role} column {quote(name)} has too few different values to split the rows by: "
            f"{count}, where {_FEWEST} are needed. Send rows of more {role}s, or leave out {role}.",
        )
    return kept
