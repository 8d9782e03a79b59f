"""What the readers of every kind of frame share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cattree.data.cells import (
    Distinct,
    Mask,
    Moments,
    RawColumn,
    from_array,
    from_dictionary,
    to_cells,
)


class Frame(NamedTuple):
    """Columns by position, each built when it is fetched."""

    labels: Sequence[Any]
    n_rows: int
    fetch: Callable[[int], RawColumn]
    may_nest: Collection[int]
    """The positions of the columns whose type allows objects."""
    absent: Mapping[int, Mask] = {}
    """By position, for the columns that some rows lack: which rows. Those hold None."""


@dataclass(frozen=True, slots=True)
class Structs(Distinct):
    """A column whose objects are kept by field. Among its `values`, each of them is `{}`."""

    fields: Frame


def with_nulls(filled: NDArray[Any], is_null: Mask) -> RawColumn:
    """Nulls are masked, not made NaN, so that integers never pass through a float."""
    return from_array(np.ma.MaskedArray(filled, is_null) if is_null.any() else filled)


def with_offsets(in_utc: NDArray[np.datetime64], local: NDArray[np.datetime64]) -> Moments:
    """Zoned timestamps, from their readings in UTC and on the local clock."""
    offsets = np.nan_to_num((local - in_utc) / np.timedelta64(1, "s")).astype(np.int32)
    return Moments(in_utc.astype("datetime64[us]"), offsets if offsets.any() else None)


def decode_dictionary(dictionary: RawColumn, index: NDArray[Any]) -> Distinct:
    """The column whose rows hold these positions in `dictionary`, with -1 for missing."""
    entries = to_cells(dictionary).distinct()
    return from_dictionary(entries.values, np.append(entries.index, -1)[index])


def by_row(column: RawColumn) -> list[Any]:
    """Each row's value as a Python object."""
    if isinstance(column, list):
        return column
    cells = column.distinct()
    values = list(map([*cells.values, None].__getitem__, cells.index.tolist()))
    if not isinstance(column, Structs):
        return values
    objects = as_dicts(column.fields, range(len(column.fields.labels)))
    pairs = zip(values, objects, strict=True)
    return [whole if type(value) is dict else value for value, whole in pairs]


def as_dicts(frame: Frame, positions: Iterable[int]) -> list[dict[Any, Any]]:
    """Each row, with those of these columns that it has."""
    rows: list[dict[Any, Any]] = [{} for _ in range(frame.n_rows)]
    for position in positions:
        label, values = frame.labels[position], by_row(frame.fetch(position))
        absent = frame.absent.get(position)
        for row in range(frame.n_rows) if absent is None else np.flatnonzero(~absent).tolist():
            rows[row][label] = values[row]
    return rows
