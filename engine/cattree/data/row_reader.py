"""Reading a few rows cell by cell, which spares the fixed cost of arrays for each column."""

import math
import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cattree.data.cells import Floats
from cattree.data.column import MISSING_CELL, Cell, Column
from cattree.data.derived import Derived
from cattree.data.names import loose_form
from cattree.data.sources.nested import enclosing, flat_row

_ABSENT: Any = object()


class RowReader:
    """Whatever may need a warning about a value, or an error, is left to the columns' own rules."""

    def __init__(
        self, columns: Sequence[Column], derived: Sequence[Derived], objects: frozenset[str]
    ) -> None:
        self._columns, self._objects = columns, objects
        self._derived = list(enumerate(derived, len(columns)))
        self._all_missing = [math.nan] * (len(columns) + len(derived))
        self._layout = struct.Struct(f"{len(self._all_missing)}d")
        self._plain_names = {column.name for column in columns} - objects
        self._loose_names = set(map(loose_form, self._plain_names | objects))
        self._around = [objects.intersection(enclosing(column.name)) for column in columns]
        sources = {at for feature in derived for at in feature.sources}
        self._numbers: list[tuple[int, str]] = []
        self._looked_up: list[tuple[int, str, Mapping[Any, float], frozenset[Any]]] = []
        self._others: tuple[int, ...] = ()
        for at, column in enumerate(columns):
            exact, types = ({}, frozenset()) if at in sources else column.ready_codes()
            if column.unused or exact == {}:
                self._others += (at,)
            elif exact is None:
                self._numbers.append((at, column.name))
            else:
                self._looked_up.append((at, column.name, exact, types))

    def __reduce__(self) -> tuple[Any, ...]:
        """A `Struct` cannot be copied."""
        return RowReader, (self._columns, [each for _, each in self._derived], self._objects)

    def read(self, rows: list[Any]) -> tuple[Floats, Collection[int], dict[int, list[int]]] | None:
        """The codes, the features that are left unread, and the rows that lack each column."""
        n_features, layout = len(self._all_missing), self._layout
        codes: Any = np.empty((len(rows), n_features) if len(rows) > 1 else (n_features, 1))
        pending: set[int] = set()
        absent: dict[int, list[int]] = {}
        unseen: dict[int, dict[str, int]] = {}
        for number, row in enumerate(rows):
            if type(row) is not dict:
                return None
            if self._objects and not row.keys().isdisjoint(self._objects):
                row = flat_row(row, self._objects)
            cells, others = self._all_missing.copy(), [*self._others]
            for at, name in self._numbers:
                value = row.get(name, _ABSENT)
                if type(value) is int or (type(value) is float and value - value == 0.0):
                    cells[at] = value
                elif value is not None:
                    others.append(at)
            for at, name, exact, types in self._looked_up:
                try:
                    cells[at] = exact[row[name]]
                    if types and type(row[name]) not in types:
                        others.append(at)
                except (KeyError, TypeError, ValueError):
                    others.append(at)
            if others:
                for at in self._read_others(row, others, cells, pending, unseen):
                    absent.setdefault(at, []).append(number)
            try:
                layout.pack_into(codes, number * layout.size, *cells)
            except (OverflowError, struct.error):
                return None
        return codes.T.copy() if len(rows) > 1 else codes, pending, absent

    def _read_others(
        self,
        row: dict[Any, Any],
        others: list[int],
        cells: list[float],
        pending: set[int],
        unseen: dict[int, dict[str, int]],  # numbers the request's new texts, so each has a code
    ) -> list[int]:
        """Fill in these columns and the derived features. Returns the columns that are absent."""
        read: dict[int, Cell] = {}
        absent: list[int] = []
        is_plain = False
        for at in others:
            column = self._columns[at]
            cell: Cell | None = MISSING_CELL
            value = row.get(column.name, _ABSENT)
            if column.unused:
                pass
            elif value is not _ABSENT:
                cell = column.read_cell(value)
            elif column.name in self._plain_names and (is_plain := is_plain or self._is_plain(row)):
                # With null in place of its object, a column is missing but not absent.
                if not any(row.get(outer, _ABSENT) is None for outer in self._around[at]):
                    absent.append(at)
            else:
                cell = None
            if cell is None:
                pending.add(at)
                continue
            if column.categories and cell[0] == len(column.categories):
                earlier = unseen.setdefault(at, {})
                cell = cell[0] + earlier.setdefault(cell[1], len(earlier)), cell[1]
            cells[at], read[at] = cell[0], cell
        for at, feature in self._derived:
            if pending and not pending.isdisjoint(feature.sources):
                pending.add(at)
            else:
                cells[at] = feature.compute_row(read)
        return absent

    def _is_plain(self, row: dict[Any, Any]) -> bool:
        """Whether no key of a flat row can stand for a column under another name."""
        return bool(row) and all(
            type(key) is str
            and key.isascii()
            and "." not in key
            and loose_form(key) not in self._loose_names
            for key in row.keys() - self._plain_names
            if key not in self._objects or row[key] is not None
        )
