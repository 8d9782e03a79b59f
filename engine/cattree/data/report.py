"""Warnings and refusals that point at rows."""

import json
from collections.abc import Sequence

import numpy as np

from cattree.data.cells import Distinct, Floats, Indices, Mask
from cattree.data.values import UnusableValueError, all_keys, key_of, quote
from cattree.errors import ErrorCode, Fault, InputError, Notice, WarningCode

LISTED_ROWS = 100
_LISTED_FAULTS = 20


def notice(
    code: WarningCode, column: str | None, message: str, rows: Indices | Sequence[int] = ()
) -> Notice:
    return Notice(code, column, list(map(int, rows[:LISTED_ROWS])), len(rows), message)


def refusal(
    column: str,
    cells: Distinct,
    positions: list[int] | Indices,
    reason: str,
    advice: str = "",
    code: ErrorCode = "invalid_value",
) -> InputError:
    """The error for the values at `positions`. `reason` completes "the value ..."."""
    rows = cells.rows_of(positions)
    faults = [
        Fault(row, column, f"{quote(cells.values[cells.index[row]])} {reason}.")
        for row in rows[:_LISTED_FAULTS].tolist()
    ]
    others = f" ({len(rows):,} rows in all)" if len(rows) > 1 else ""
    detail = f"Row {faults[0].row}{others}, column {quote(column)}: {faults[0].message} {advice}"
    return InputError(code, detail.rstrip(), faults)


def refuse_numbers(column: str, numbers: Floats, faulty: Mask, reason: str) -> None:
    if faulty.any():
        shown = [None if np.isnan(number) else number for number in numbers[faulty].tolist()]
        index = np.where(faulty, np.cumsum(faulty) - 1, -1)
        raise refusal(column, Distinct(shown, index), np.arange(len(shown)), reason)


def keys_of(column: str, cells: Distinct, only: list[int] | None = None) -> list[str]:
    """The key of each distinct value, or of some. Refuses values that no column can hold."""
    try:
        return all_keys(cells.values if only is None else [cells.values[at] for at in only])
    except UnusableValueError as error:
        reason = str(error)
    alike = [position for position, value in enumerate(cells.values) if _fault(value) == reason]
    raise refusal(column, cells, alike, reason)


def _fault(value: object) -> str | None:
    try:
        key_of(value)
    except UnusableValueError as error:
        return str(error)
    return None


def types_entry(column: str, declared: str) -> str:
    """An option that can be pasted into a request."""
    return f'"types": {json.dumps({column: declared}, ensure_ascii=False)}'
