"""One view, by column, of every kind of data that users pass."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain, repeat
from operator import contains, countOf, iadd, itemgetter
from typing import Any, NamedTuple

import numpy as np

from cattree.data.cells import Cells, Distinct, Mask, RawColumn, to_cells
from cattree.data.names import NameIndex, closest, differs_in_case, name_of, refuse_repeats
from cattree.data.sources import frames
from cattree.data.sources.columns import Frame, as_dicts
from cattree.data.values import quote
from cattree.errors import Fault, InputError
from cattree.limits import Limits

_SHAPES = "a list of dicts, a dict of columns, or a pandas, Polars or Arrow table"
_SAMPLE_ROWS = 100


class Found(NamedTuple):
    """A column that a model asked for, with the rows that lack it or name it in another case."""

    column: RawColumn
    absent: Sequence[int] = ()
    loose: Sequence[int] = ()


class Table(ABC):
    """Named columns of equal length. A column is built only when it is asked for."""

    n_rows: int
    is_text = False
    """True if the source, such as a CSV file, cannot tell text from numbers."""

    @property
    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def column(self, name: str) -> RawColumn: ...

    def expect(self, names: Sequence[str]) -> None:  # noqa: B027
        """A hint that these columns are about to be read."""

    def has(self, name: str) -> bool:
        """Whether any row has exactly this key."""
        return name in self.name_index.like(name)

    def names_with_objects(self, skipped: Container[str]) -> Collection[str]:
        """The columns that hold an object in some row. Those in `skipped` need not be read."""
        return ()

    @cached_property
    def name_index(self) -> NameIndex:
        return NameIndex(self.names)

    def find(self, wanted: str, taken: Container[str]) -> Found:
        """The column that stands for `wanted`. Names in `taken` stand only for themselves."""
        name = closest(wanted, self._candidates(wanted, taken))
        if name is None:
            return Found([None] * self.n_rows, absent=range(self.n_rows))
        loose = range(self.n_rows if differs_in_case(name, wanted) else 0)
        return Found(self.column(name), loose=loose)

    def _candidates(self, wanted: str, taken: Container[str]) -> list[str]:
        return [n for n in self.name_index.like(wanted) if n == wanted or n not in taken]


class Columns(Table):
    """A table whose source is already arranged by column. It takes the fields of a `Frame`."""

    def __init__(
        self,
        labels: Iterable[Any],
        n_rows: int,
        fetch: Callable[[int], RawColumn],
        may_nest: Collection[int] = (),
        absent: Mapping[int, Mask] = {},
        *,
        is_text: bool = False,
    ) -> None:
        self._names = [name_of(label) for label in labels]
        refuse_repeats(self._names)
        self._positions = {name: position for position, name in enumerate(self._names)}
        self._fetch = fetch
        self._may_nest = may_nest
        self._absent = absent
        self._read_ahead: dict[str, Cells] = {}
        self.n_rows = n_rows
        self.is_text = is_text

    @property
    def names(self) -> Sequence[str]:
        return self._names

    def column(self, name: str) -> RawColumn:
        cells = self._read_ahead.pop(name, None)
        if isinstance(cells, Distinct):
            return replace(cells, index=cells.index.astype(np.intp))
        return cells or self._fetch(self._positions[name])

    def has(self, name: str) -> bool:
        return name in self._positions

    def find(self, wanted: str, taken: Container[str]) -> Found:
        if wanted in self._positions and self._positions[wanted] not in self._absent:
            return Found(self.column(wanted))
        candidates = self._candidates(wanted, taken)
        positions = [self._positions[name] for name in candidates]
        if not any(position in self._absent for position in positions):
            return super().find(wanted, taken)
        if candidates == [wanted]:
            return Found(self.column(wanted), self._absent[positions[0]].nonzero()[0].tolist())
        frame = Frame(self._names, self.n_rows, self._fetch, (), self._absent)
        return Records(as_dicts(frame, positions)).find(wanted, taken)

    def names_with_objects(self, skipped: Container[str]) -> Collection[str]:
        names = (self._names[position] for position in self._may_nest)
        return {name for name in names if name not in skipped and self._has_objects(name)}

    def _has_objects(self, name: str) -> bool:
        """Only distinct values are tested, and they are kept, so flat columns are read once."""
        column = self.column(name)
        if isinstance(column, list) and _any_object(column[:_SAMPLE_ROWS]):
            return True
        cells = to_cells(column)
        if isinstance(cells, Distinct):
            if _any_object(cells.values):
                return True
            # All such columns are held at once, so they are narrowed until they are asked for.
            narrow = np.min_scalar_type(-len(cells.values) - 1)
            cells = replace(cells, index=cells.index.astype(narrow))
        self._read_ahead[name] = cells
        return False


def _any_object(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, Mapping) for kind in set(map(type, values)))


class Records(Table):
    """A list of dicts, each with whichever keys it has."""

    def __init__(self, rows: Sequence[Any]) -> None:
        if countOf(map(type, rows), dict) < len(rows):
            rows = [_as_dict(position, row) for position, row in enumerate(rows)]
        self._rows: Sequence[dict[Any, Any]] = rows
        self.n_rows = len(rows)
        self._cells: list[Any] = []
        self._offsets: dict[str, int] = {}

    def expect(self, names: Sequence[str]) -> None:
        # Visiting each row once, rather than once for each column, causes fewer cache misses.
        if len(names) > 1:
            with suppress(KeyError):
                self._cells = reduce(iadd, map(itemgetter(*names), self._rows), [])
                self._offsets = {name: offset for offset, name in enumerate(names)}

    def has(self, name: str) -> bool:
        return any(map(contains, self._rows, repeat(name)))

    def names_with_objects(self, skipped: Container[str]) -> Collection[str]:
        # Before Python 3.14, the garbage collector tracks a dict only once it holds a container.
        rows = list(filter(gc.is_tracked, self._rows))
        kinds = set(map(type, chain.from_iterable(map(dict.values, rows))))
        if not (objects := {kind for kind in kinds if issubclass(kind, Mapping)}):
            return ()
        keys = {key for row in rows for key, value in row.items() if type(value) in objects}
        return {name for name in map(name_of, keys) if name not in skipped}

    @cached_property
    def _keys(self) -> dict[str, Any]:
        """Each column's name -> its key in the rows, in the first row's order."""
        first = self._rows[0] if self._rows else {}
        keys = [*first, *sorted(set().union(*self._rows).difference(first), key=str)]
        names = [name_of(key) for key in keys]
        refuse_repeats(names)
        return dict(zip(names, keys, strict=True))

    @property
    def names(self) -> Sequence[str]:
        return list(self._keys)

    def column(self, name: str) -> RawColumn:
        if name in self._offsets:
            return self._cells[self._offsets[name] :: len(self._offsets)]
        key = self._keys[name]
        return [row.get(key) for row in self._rows]

    def find(self, wanted: str, taken: Container[str]) -> Found:
        if wanted in self._offsets:
            return Found(self.column(wanted))
        try:
            return Found(list(map(itemgetter(wanted), self._rows)))
        except KeyError:
            pass
        candidates = self._candidates(wanted, taken)
        if not candidates:
            return super().find(wanted, taken)
        if candidates == [wanted] and self._keys[wanted] == wanted:
            lacking = [position for position, row in enumerate(self._rows) if wanted not in row]
            return Found(self.column(wanted), absent=lacking)
        # Each row is matched alone, so that its neighbours cannot change how it is read.
        names = {self._keys[name]: name for name in candidates}
        column, absent, loose = [], [], []
        for position, row in enumerate(self._rows):
            name = closest(wanted, [names[key] for key in names.keys() & row.keys()])
            column.append(None if name is None else row[self._keys[name]])
            if name is None:
                absent.append(position)
            elif differs_in_case(name, wanted):
                loose.append(position)
        return Found(column, absent, loose)


def _as_dict(position: int, row: Any) -> dict[Any, Any]:
    if isinstance(row, Mapping):
        return dict(row)
    message = f"Row {position} is {quote(row)}, but a row must map column names to values."
    raise InputError("invalid_data", message, [Fault(position, None, message)])


def as_table(data: Any) -> Table:
    if isinstance(data, list | tuple):
        return Records(data)
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if (frame := frames.open_frame(data)) is not None:
        return Columns(*frame)
    raise InputError("invalid_data", f"The data must be {_SHAPES}, not {type(data).__name__}.")


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    columns = list(data.values())
    for label, column in data.items():
        if not frames.is_column(column):
            raise InputError(
                "invalid_data",
                f"Column {quote(label)} must be a list of values, not {type(column).__name__}. "
                "To pass a single row, put it in a list.",
            )
        if len(column) != len(columns[0]):
            raise InputError(
                "invalid_data",
                f"Column {quote(label)} has {len(column):,} values, "
                f"but column {quote(next(iter(data)))} has {len(columns[0]):,}.",
            )
    n_rows = len(columns[0]) if columns else 0
    may_nest = [position for position, column in enumerate(columns) if frames.may_nest(column)]
    return Columns(data, n_rows, lambda position: frames.read_column(columns[position]), may_nest)


def check_size(n_rows: int, n_columns: int, limits: Limits) -> None:
    if n_columns > limits.max_columns:
        raise InputError(
            "limit_exceeded",
            f"The data has {n_columns:,} columns, but max_columns is {limits.max_columns:,}.",
        )
    if n_rows * n_columns > limits.max_training_cells:
        raise InputError(
            "limit_exceeded",
            f"The data has {n_rows:,} rows and {n_columns:,} columns, which is more cells than "
            f"max_training_cells, {limits.max_training_cells:,}.",
        )
