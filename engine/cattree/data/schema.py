"""The columns that a model uses, and the reading of new rows by their rules."""

import math
from collections.abc import Collection, Container, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cattree.data.cells import Floats
from cattree.data.column import Column
from cattree.data.report import notice
from cattree.data.sources.nested import flat_rows, open_objects
from cattree.data.sources.table import Table, as_table
from cattree.data.values import quote
from cattree.errors import Fault, InputError, Notice

__all__ = ["Codes", "Column", "Schema"]

Codes = Floats
"""[columns, rows]: a number, seconds since 1970, or a category's code. NaN is missing."""

_FEW_ROWS = 64
"""Up to here, a loop over the cells beats the fixed cost of numpy calls for each column."""

_STRICT_CODES = ("absent_column", "matched_loosely", "unseen_category")


class Schema:
    def __init__(self, columns: Iterable[Column], objects: Iterable[str] = ()) -> None:
        self.columns = tuple(columns)
        self.objects = frozenset(objects)  # in which rows may hold the columns with dotted names
        self.names = frozenset(column.name for column in self.columns)
        self._positions: Collection[int] = range(len(self.columns))
        self._used_names = [column.name for column in self.columns if not column.unused]
        self._shortcuts = [_shortcut(column) for column in self.columns]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.columns == other.columns

    def open(self, data: Any) -> Table:
        """The data as a table in which the columns can be found."""
        return open_objects(as_table(data), self.objects)

    def read(self, data: Any, *, strict: bool = False) -> tuple[Codes, list[Notice]]:
        """Read rows by the stored rules. Unseen categories get codes past the known ones."""
        few = type(data) is list and 0 < len(data) <= _FEW_ROWS and self._read_few(data)
        if few:
            codes, pending = few
            if not pending:
                return codes, []
            table = self.open(data)
        else:
            table = self.open(data)
            codes, pending = np.empty((len(self.columns), table.n_rows)), self._positions
            table.expect(self._used_names)
        notices: list[Notice] = []
        for position in sorted(pending):
            codes[position] = read_column(self.columns[position], table, self.names, notices)
        if strict:
            refuse_if_strict(notices)
        return codes, notices

    def _read_few(self, rows: list[Any]) -> tuple[Codes, Collection[int]] | None:
        """The codes of values that need no interpreting, and the columns that hold any other."""
        cells: list[float] = []
        pending = set()
        for row in flat_rows(rows, self.objects) if self.objects else rows:
            if type(row) is not dict:
                return None
            for name, exact, exact_types in self._shortcuts:
                value = row.get(name, row)  # An absent key gives a dict, which nothing accepts.
                kind = type(value)
                if exact is not None:
                    code = exact.get(value) if kind in exact_types else None
                elif kind is int or (kind is float and value - value == 0.0):
                    code = value
                else:
                    code = math.nan if value is None else None
                if code is None:
                    pending.add(len(cells) % len(self.columns))
                    code = math.nan
                cells.append(code)
        try:
            codes = np.fromiter(cells, np.float64, len(cells))
        except OverflowError:
            return None
        if len(rows) == 1:
            return codes.reshape(-1, 1), pending
        return codes.reshape(len(rows), -1).T.copy(), pending

    def to_plain(self) -> dict[str, Any]:
        return {
            "columns": [column.to_plain() for column in self.columns],
            "objects": sorted(self.objects),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(map(Column.from_plain, plain["columns"]), plain.get("objects", ()))


def _shortcut(column: Column) -> tuple[str, dict[Any, float] | None, frozenset[type]]:
    """The name, the ready answers (None: a number is its own), and the types that they are for."""
    is_plain = column.type == "numeric" and not column.missing_numbers and not column.unused
    return column.name, None if is_plain else column.index.exact, column.index.exact_types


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
    merged = notice("matched_loosely", column.name, message, loose)
    if own and own[0].code == "matched_loosely":  # One warning for each code and column.
        of_values = own.pop(0)
        rows = sorted({*loose, *of_values.rows})
        merged = notice("matched_loosely", column.name, f"{message} {of_values.message}", rows)
        merged = replace(merged, count=max(merged.count, of_values.count))
    notices += [merged, *own]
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
