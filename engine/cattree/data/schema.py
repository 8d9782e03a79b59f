"""The columns that a model uses, and the reading of new rows by their rules."""

from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cattree.data.cells import Floats
from cattree.data.column import Column, Reading
from cattree.data.derived import Derived, Feature
from cattree.data.kinds import DERIVED, column_from_plain
from cattree.data.report import LISTED_ROWS, notice
from cattree.data.row_reader import RowReader
from cattree.data.sources.nested import open_objects
from cattree.data.sources.table import Table, as_table
from cattree.data.values import quote
from cattree.errors import Fault, InputError, Notice

__all__ = ["Codes", "Column", "Feature", "Schema"]

Codes = Floats
"""[features, rows]: a number, seconds since 1970, or a category's code. NaN is missing."""

_FEW_ROWS = 64
"""Up to here, a loop over the cells beats the fixed cost of numpy calls for each column."""

_STRICT_CODES = ("absent_column", "matched_loosely", "unreadable_value", "unseen_category")


class Schema:
    def __init__(
        self,
        columns: Iterable[Column],
        derived: Iterable[Derived] = (),
        objects: Iterable[str] = (),
    ) -> None:
        self.columns, self.derived = tuple(columns), tuple(derived)
        self.features: tuple[Feature, ...] = (*self.columns, *self.derived)
        self.objects = frozenset(objects)  # in which rows may hold the columns with dotted names
        self.names = frozenset(column.name for column in self.columns)
        self._positions: Collection[int] = range(len(self.features))
        self._sources = frozenset(at for feature in self.derived for at in feature.sources)
        self._used_names = [column.name for column in self.columns if not column.unused]

    @cached_property
    def _row_reader(self) -> RowReader:
        """It indexes every category, which training has no use for."""
        return RowReader(self.columns, self.derived, self.objects)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.features == other.features

    def with_derived(self, more: Iterable[Derived]) -> Self:
        """The same schema, with these features after the others."""
        return type(self)(self.columns, (*self.derived, *more), self.objects)

    def without(self, dropped: Container[int]) -> Self:
        """The same schema, less the derived features at these positions of `features`."""
        numbered = enumerate(self.derived, len(self.columns))
        kept = (feature for at, feature in numbered if at not in dropped)
        return type(self)(self.columns, kept, self.objects)

    def open(self, data: Any) -> Table:
        """The data as a table in which the columns can be found."""
        return open_objects(as_table(data), self.objects)

    def read(self, data: Any, *, strict: bool = False) -> tuple[Codes, list[Notice]]:
        """Read rows by the stored rules. Unseen categories get codes past the known ones."""
        few = type(data) is list and 0 < len(data) <= _FEW_ROWS and self._row_reader.read(data)
        if few:
            codes, pending, absent = few
            if not pending and not absent:
                return codes, []
            table = self.open(data)
        else:
            table = self.open(data)
            codes, pending = np.empty((len(self.features), table.n_rows)), self._positions
            table.expect(self._used_names)
            absent = {}
        notices: list[Notice] = []
        n_columns = len(self.columns)
        derived = {at: self.derived[at - n_columns] for at in pending if at >= n_columns}
        sources = {source for feature in derived.values() for source in feature.sources}
        readings = {}
        unread = sources.union(pending) - derived.keys()
        for at in sorted(unread.union(absent)):
            if at not in unread:
                notices.append(_absence(self.columns[at], absent[at]))
                continue
            reading = read_column(self.columns[at], table, self.names, notices, at in sources)
            codes[at] = reading.codes
            if at in sources:
                readings[at] = reading
        for at, feature in derived.items():
            codes[at] = feature.compute(readings)
        if strict:
            refuse_if_strict(notices)
        return codes, notices

    def read_sources(self, data: Any, positions: Iterable[int] | None = None) -> dict[int, Reading]:
        """The columns at these positions, by default all that features are derived from."""
        table = self.open(data)
        return {
            position: read_column(self.columns[position], table, self.names, [], fully=True)
            for position in sorted(self._sources if positions is None else positions)
        }

    def to_plain(self) -> dict[str, Any]:
        return {
            "columns": [column.to_plain() for column in self.columns],
            "derived": [feature.to_plain() for feature in self.derived],
            "objects": sorted(self.objects),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], more: Iterable[type[Derived]] = ()) -> Self:
        """`more` has the classes of derived feature that are defined outside this package."""
        classes = {each.stored_as: each for each in (*DERIVED, *more)}
        columns = list(map(column_from_plain, plain["columns"]))
        derived = [classes[each["class"]].from_plain(each) for each in plain["derived"]]
        for feature in derived:
            if any(at < 0 or columns[at].type != feature.kind for at in feature.sources):
                raise ValueError(f"the sources of {quote(feature.name)} cannot be right")
        schema = cls(columns, derived, plain["objects"])
        _ = schema._row_reader  # now, so that the first request does not wait for it
        return schema


def read_column(
    column: Column, table: Table, taken: Container[str], notices: list[Notice], fully: bool = False
) -> Reading:
    """Find a model's column in a table and read it. `fully` adds what features are derived from."""
    if column.unused:
        return Reading(np.full(table.n_rows, np.nan))
    raw, absent, loose = table.find(column.name, taken)
    if absent:
        notices.append(_absence(column, absent))
    own = [] if loose else notices
    reading = column.read_fully(raw, own) if fully else Reading(column.read(raw, own))
    if not loose:
        return reading
    message = f"Column {quote(column.name)} was found only when letter case was ignored."
    merged = notice("matched_loosely", column.name, message, loose)
    if own and own[0].code == "matched_loosely":  # One warning for each code and column.
        of_values = own.pop(0)
        rows = sorted({*loose, *of_values.rows})
        merged = notice("matched_loosely", column.name, f"{message} {of_values.message}", rows)
        merged = replace(merged, count=max(merged.count, of_values.count))
    notices += [merged, *own]
    return reading


def _absence(column: Column, rows: Sequence[int]) -> Notice:
    message = f"Column {quote(column.name)} is absent, so it was read as missing."
    return notice("absent_column", column.name, message, rows)


def refuse_if_strict(notices: list[Notice]) -> None:
    if broken := [found for found in notices if found.code in _STRICT_CODES]:
        first = broken[0]
        faults = [Fault(row, found.column, found.message) for found in broken for row in found.rows]
        raise InputError(
            "strict_violation",
            f"Row {first.rows[0]}: {first.message} With strict, {first.code} is an error.",
            faults[:LISTED_ROWS],
        )
