"""Encodings as tables to join, and the ranges by which numbers enter them."""

import numpy as np

from cattree.export.plan import Encoding
from cattree.export.sql.dialects import Dialect
from cattree.export.sql.query import Lookup
from cattree.runtime.jit import Array


def range_of(sql: Dialect, name: str, edges: Array) -> str:
    arms = (f"WHEN {name} <= {sql.number(it)} THEN {n} " for n, it in enumerate(edges, 1))
    return f"CASE WHEN {name} IS NULL THEN 0 {''.join(arms)}ELSE {len(edges) + 1} END"


def ranks_of(encoding: Encoding, names: dict[int, str], cuts: dict[int, Array]) -> Lookup:
    values = np.vstack([encoding.values, encoding.unseen]).T
    thresholds = [cuts[at] for at in encoding.features]
    ranks = np.column_stack(list(map(np.searchsorted, thresholds, values)))
    differs = (ranks[:-1] != ranks[-1]).any(axis=1)
    differs[0] = True  # VALUES needs a row.
    return Lookup(
        [f"_cell{at}" for at in encoding.columns],
        {names[at]: str(it) for at, it in zip(encoding.features, ranks[-1], strict=True)},
        np.hstack([encoding.cells.T, ranks[:-1]])[differs].tolist(),
    )
