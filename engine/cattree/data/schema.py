"""The columns that a model uses, and the reading of new rows by their rules."""

import math
from collections.abc import Container, Iterable
from typing import Any, Self

import numpy as np

from cattree.data.cells import Floats
from cattree.data.column import Column
from cattree.data.report import notice
from cattree.data.table import Table, as_table
from cattree.data.values import LARGEST_EXACT, quote
from cattree.errors import Fault, InputError, Notice

__all__ = ["Codes", "Column", "Schema"]

Codes = Floats
"""[columns, rows]: a number, seconds since 1970, or a category's code. NaN is missing."""

_FEW_ROWS = 24
"""Up to here, a loop over the cells beats the fixed cost of numpy calls for each column."""

_STRICT_CODES = ("absent_column", "matched_loosely", "unseen_category")


class Schema:
    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(columns)
        self.names = frozenset(column.name for column in self.columns)
        self._shortcuts = [_shortcut(column) for column in self.columns]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.columns == other.columns

    def read(self, data: Any, *, strict: bool = False) -> tuple[Codes, list[Notice]]:
        """Read rows by the stored rules. Unseen categories get codes past the known ones."""
        if type(data) is list and 0 < len(data) <= _FEW_ROWS:
            for row in data:
                if type(row) is not dict:
                    break
            else:
                codes, pending = self._read_few(data)
                if not pending:
                    return codes, []
                return codes, self._fill(codes, pending, as_table(data), strict)
        table = as_table(data)
        codes = np.empty((len(self.columns), table.n_rows))
        return codes, self._fill(codes, range(len(self.columns)), table, strict)

    def _read_few(self, rows: list[dict[str, Any]]) -> tuple[Codes, list[int]]:
        """The codes of values that need no interpreting, and the columns that hold any other."""
        cells: list[float] = []
        pending: list[int] = []
        for name, exact, exact_types in self._shortcuts:
            for row in rows:
                value = row.get(name, row)  # An absent key gives a dict, which nothing accepts.
                kind = type(value)
                if kind in exact_types:
                    code = exact.get(value)
                elif exact is _NUMBERS and (kind is int or kind is float):
                    code = value if -LARGEST_EXACT < value < LARGEST_EXACT else None
                else:
                    code = None
                if code is None:
                    pending.append(len(cells) // len(rows))
                    code = math.nan
                cells.append(code)
        codes = np.array(cells, np.float64).reshape(len(self.columns), len(rows))
        return codes, sorted(set(pending)) if pending else pending

    def _fill(
        self, codes: Codes, positions: Iterable[int], table: Table, strict: bool
    ) -> list[Notice]:
        notices: list[Notice] = []
        for position in positions:
            codes[position] = read_column(self.columns[position], table, self.names, notices)
        if strict:
            refuse_if_strict(notices)
        return notices

    def to_plain(self) -> dict[str, Any]:
        return {"columns": [column.to_plain() for column in self.columns]}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(map(Column.from_plain, plain["columns"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns,)  # The shortcuts rely on an object's identity.


_NUMBERS: dict[Any, float] = {None: math.nan}


def _shortcut(column: Column) -> tuple[str, dict[Any, float], frozenset[type]]:
    """The column's name, a table of ready answers, and the types of value that it answers for."""
    if column.type == "numeric" and not column.missing_numbers and not column.unused:
        return column.name, _NUMBERS, frozenset({type(None)})
    return column.name, column.index.exact, column.index.exact_types


def read_column(
    column: Column, table: Table, taken: Container[str], notices: list[Notice]
) -> Floats:
    """Find a model's column in a table and read it."""
    if column.unused:
        return np.full(table.n_rows, np.nan)
    raw, absent, loose = table.find(column.name, taken)
    if absent:
        message = f"Column {quote(column.name)} is absent, so it was read as missing."
        notices.append(notice("absent_column", column.name, message, absent))
    if not loose:
        return column.read(raw, notices)
    own: list[Notice] = []
    codes = column.read(raw, own)
    message = f"Column {quote(column.name)} was found only when letter case was ignored."
    rows = loose
    if own and own[0].code == "matched_loosely":  # One warning for each code and column.
        of_values = own.pop(0)
        message, rows = f"{message} {of_values.message}", sorted({*loose, *of_values.rows})
    notices += [notice("matched_loosely", column.name, message, rows), *own]
    return codes


def refuse_if_strict(notices: list[Notice]) -> None:
    if broken := [found for found in notices if found.code in _STRICT_CODES]:
        first = broken[0]
        raise InputError(
            "strict_violation",
            f"Row {first.rows[0]}: {first.message} With strict, {first.code} is an error.",
            [Fault(row, found.column, found.message) for found in broken for row in found.rows][
                :100
            ],
        )
