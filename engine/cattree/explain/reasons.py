"""For each row, the few columns that moved its answer most."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from cattree.data.sources.columns import by_row
from cattree.data.sources.table import Table
from cattree.data.values import UnusableValueError, key_of, plain, typed
from cattree.params import Label
from cattree.results import Reason
from cattree.runtime.jit import Array

_ROUNDING = 1e-12  # relative: a smaller contribution is rounding error


def reasons_of(
    names: list[str],
    table: Table,
    players: Sequence[tuple[int, ...]],
    amounts: Array,
    base: Array,
    most: int,
) -> list[list[Reason]]:
    """`amounts` [rows, players] are the contributions to one output, and `base` [rows] its base."""
    by_column = amounts[:, : len(names)].copy()
    for player in range(len(names), len(players)):
        by_column[:, players[player]] += amounts[:, [player]] / len(players[player])
    sizes = np.abs(by_column)
    ranked = np.argsort(-sizes, axis=1, kind="stable")[:, :most]
    floors = _ROUNDING * (np.abs(base) + sizes.max(axis=1))
    largest = np.take_along_axis(by_column, ranked, axis=1)

    @cache
    def values_of(column: int) -> list[Any]:
        return by_row(table.find(names[column], set(names)).column)

    return [
        [
            Reason(
                column=names[column],
                value=_as_json(values_of(column)[row]),
                contribution=amount,
            )
            for column, amount in zip(columns, own, strict=True)
            if abs(amount) > floor
        ]
        for row, (columns, own, floor) in enumerate(
            zip(ranked.tolist(), largest.tolist(), floors.tolist(), strict=True)
        )
    ]


def _as_json(value: Any) -> Label | list[Label | None] | None:
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_as_label(item) for item in value]
    return _as_label(value)


def _as_label(value: Any) -> Label | None:
    """Null for what JSON or a cell cannot hold, such as an infinity or an object in a list."""
    try:
        key, label = key_of(value), plain(value)
    except UnusableValueError:
        return None
    return typed(key) if type(label) is int else label  # Past 64 bits, an integer is its digits.
