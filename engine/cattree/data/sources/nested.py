"""Nested objects as flat columns: `{"user": {"plan": "pro"}}` has the column `user.plan`.

Training lists every such name (`Flattened`). Prediction follows only the names that the model has
(`open_objects`), so whatever else the objects hold costs nothing and is never refused.
"""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from cattree.data.cells import Distinct, RawColumn
from cattree.data.sources.columns import Structs, by_row
from cattree.data.sources.table import Columns, Found, Records, Table, check_size
from cattree.data.values import MISSING, UnusableValueError, key_of, quote
from cattree.errors import Fault, InputError
from cattree.limits import Limits

MAX_DEPTH = 16
"""How many objects may lie around a value. Each dot in an object's name counts as one more."""

LONGEST_DOTTED_NAME = 1_000
"""In characters. An object's name is repeated in that of each of its columns."""

_NO_FIELDS: dict[str, Any] = {}


def enclosing(name: str) -> list[str]:
    """The objects that a column could be in: `a` and `a.b` for `a.b.c`."""
    parts = name.split(".", MAX_DEPTH)
    return [".".join(parts[:count]) for count in range(1, len(parts))]


def objects_around(names: Iterable[str]) -> frozenset[str]:
    return frozenset(outer for name in names for outer in enclosing(name))


def by_dotted_name(row: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value of one row, its objects and what they hold, with no check of the names."""
    if isinstance(row, Mapping) and prefix.count(".") <= MAX_DEPTH:
        for key, value in row.items():
            yield f"{prefix}{key}", value
            yield from by_dotted_name(value, f"{prefix}{key}.")


class _Inside(NamedTuple):
    """The objects that one column holds."""

    fields: "FlatView"
    nulls: set[int]
    """The rows that have null in place of an object. Their fields are missing, not absent."""
    loose: Sequence[int]


@dataclass(frozen=True)
class _Taken:
    """The names that stand only for themselves, as seen from inside an object."""

    prefix: str
    columns: Container[str] | None
    """None stands for every name."""
    objects: Container[str]

    def __contains__(self, key: object) -> bool:
        name = f"{self.prefix}{key}"
        return self.columns is None or name in self.columns or name in self.objects


class FlatView(Table):
    """A table whose dotted names are also looked for inside `objects`."""

    def __init__(self, table: Table, objects: Container[str], prefix: str = "") -> None:
        self.table, self.prefix = table, prefix
        self.n_rows, self.is_text = table.n_rows, table.is_text
        self._objects = objects
        self._insides: dict[str, _Inside | None] = {}

    @property
    def names(self) -> Sequence[str]:
        return self.table.names

    def expect(self, names: Sequence[str]) -> None:
        present = {outer for outer in objects_around(names) if self.table.has(outer)}
        self.table.expect([name for name in names if present.isdisjoint(enclosing(name))])

    def column(self, name: str) -> RawColumn:
        return self.find(name, None).column

    def find(self, wanted: str, taken: Container[str] | None) -> Found:
        found = self.table.find(wanted, _Taken(self.prefix, taken, self._objects))
        if self.prefix + wanted in self._objects:  # Its objects belong to its fields' columns.
            values = [None if isinstance(v, Mapping) else v for v in by_row(found.column)]
            found = found._replace(column=values)
        for outer in enclosing(wanted):
            if self.prefix + outer not in self._objects:
                continue
            if (found.absent or self.table.has(outer)) and (inside := self.inside(outer, taken)):
                column, absent, loose = inside.fields.find(wanted[len(outer) + 1 :], taken)
                absent = [row for row in absent if row not in inside.nulls]
                loose = sorted({*loose, *inside.loose}.difference(absent))
                found = self._merge(wanted, found, Found(column, absent, loose))
        return found

    def inside(self, key: str, taken: Container[str] | None) -> _Inside | None:
        """None if no row has the key."""
        if key not in self._insides:
            column, absent, loose = self.table.find(key, _Taken(self.prefix, taken, self._objects))
            self._insides[key] = None
            if len(absent) < self.n_rows:
                fields, nulls = _open(column)
                view = FlatView(fields, self._objects, f"{self.prefix}{key}.")
                self._insides[key] = _Inside(view, nulls.difference(absent), loose)
        return self._insides[key]

    def _merge(self, name: str, first: Found, second: Found) -> Found:
        """One column from two spellings of its name. A spelling in another case gives way."""
        if len(first.absent) == self.n_rows:
            return second
        if len(second.absent) == self.n_rows:
            return first
        values, loose = list(by_row(first.column)), set(first.loose)
        also_loose = set(second.loose)
        for row, value in enumerate(by_row(second.column)):
            if _is_blank(value):
                continue
            if _is_blank(values[row]) or (row in loose and row not in also_loose):
                values[row] = value
                (loose.add if row in also_loose else loose.discard)(row)
            elif row not in also_loose:
                raise _spelt_twice(row, self.prefix + name)
        return Found(values, sorted({*first.absent} & {*second.absent}), sorted(loose))


def _open(column: RawColumn) -> tuple[Table, set[int]]:
    """The fields of a column's objects, and the rows that hold nothing."""
    if isinstance(column, Structs):
        blanks = [position for position, value in enumerate(column.values) if _is_blank(value)]
        return Columns(*column.fields), set(column.rows_of([*blanks, -1]).tolist())
    values = by_row(column)
    others = [row for row, value in enumerate(values) if type(value) is not dict]
    rows = list(values)
    for row in others:
        rows[row] = values[row] if isinstance(values[row], Mapping) else _NO_FIELDS
    return Records(rows), {row for row in others if _is_blank(values[row])}


def _is_blank(value: Any) -> bool:
    try:
        return value is None or (not _is_list(value) and key_of(value) == MISSING)
    except UnusableValueError:
        return False


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _spelt_twice(row: int, name: str) -> InputError:
    message = "The value is given twice: under a key with a dot, and inside an object."
    detail = f"Row {row}, column {quote(name)}: {message} Send one of them."
    return InputError("invalid_data", detail, [Fault(row, name, message)])


def open_objects(table: Table, objects: Collection[str]) -> Table:
    """The table as a model sees it, which looks for its columns inside `objects` too."""
    return FlatView(table, objects) if objects and not isinstance(table, FlatView) else table


def flat_row(row: dict[Any, Any], objects: Container[str], prefix: str = "") -> dict[Any, Any]:
    """One row's values by their dotted names, for requests too small to be read by column.

    It is empty if a name is spelt twice, which leaves the row to `FlatView`.
    """
    flat: dict[Any, Any] = {}
    count = 0
    for key, value in row.items():
        name = f"{prefix}{key}"
        if type(value) is dict and name in objects:
            fields = flat_row(value, objects, f"{name}.")
            if value and not fields:
                return {}
            flat.update(fields)
            count += len(fields)
        elif name in objects and isinstance(value, Mapping):
            return {}
        else:
            flat[name] = value
            count += 1
    return flat if len(flat) == count else {}


class Flattened(FlatView):
    """A table that lists the columns inside its objects by their dotted names.

    `opens` is given an object's name and the names beside it. An object that it turns down is
    never looked into, and stays one column.
    """

    def __init__(
        self, table: Table, opens: Callable[[str, Container[str]], bool], limits: Limits
    ) -> None:
        self.opened: set[str] = set()
        self.closed: set[str] = set()
        super().__init__(table, self.opened)
        self._opens, self._limits = opens, limits
        self._n_keys = len(table.names)
        spellings = Counter(self._list_columns(self))
        self._names = list(spellings)
        check_size(self.n_rows, len(spellings), limits)
        for name, count in spellings.items():
            if count > 1:
                self.column(name)  # Refuses a row that has both spellings.

    @property
    def names(self) -> Sequence[str]:
        return self._names

    def column(self, name: str) -> RawColumn:
        if name in self.opened or not self.opened.isdisjoint(enclosing(name)):
            return super().column(name)
        return self.table.column(name)

    def _list_columns(self, level: FlatView) -> Iterable[str]:
        keys = {level.prefix + key: key for key in level.table.names}
        skipped = {key for name, key in keys.items() if not self._opens(name, keys)}
        self.closed.update(level.prefix + key for key in skipped)
        holders = level.table.names_with_objects(skipped)
        for name, key in keys.items():
            if key not in holders:
                yield name
                continue
            if name.count(".") >= MAX_DEPTH:
                raise _too_large(name, f"is nested more than {MAX_DEPTH} objects deep")
            inside = level.inside(key, None)
            assert inside is not None
            self._count(name, inside.fields.table.names)
            self.opened.add(name)
            if _has_plain_values(level.table.column(key)):
                yield name
            yield from self._list_columns(inside.fields)

    def _count(self, name: str, keys: Sequence[str]) -> None:
        """Check the limits before anything is built for an object's keys."""
        if len(name) + 1 + max(map(len, keys), default=0) > LONGEST_DOTTED_NAME:
            raise _too_large(name, f"makes a name of more than {LONGEST_DOTTED_NAME:,} characters")
        self._n_keys += max(len(keys) - 1, 0)
        try:
            check_size(self.n_rows, self._n_keys, self._limits)
        except InputError as error:
            examples = ", ".join(map(quote, islice(keys, 3)))
            cause = f"has {len(keys):,} different keys, such as {examples}, and each is a column"
            raise _too_large(name, cause, f"{error.detail} ") from None


def _has_plain_values(column: RawColumn) -> bool:
    """Some writers put an empty list for an empty object, so that is no value either."""
    values = column.values if isinstance(column, Distinct) else by_row(column)
    others = (value for value in values if type(value) is not dict and value is not None)
    return not all(
        isinstance(value, Mapping) or _is_blank(value) or (type(value) is list and not value)
        for value in others
    )


def _too_large(name: str, cause: str, before: str = "") -> InputError:
    message = f"The object {quote(name)} {cause}."
    advice = "To train without it, list it in ignore."
    return InputError("limit_exceeded", f"{before}{message} {advice}", [Fault(None, name, message)])
