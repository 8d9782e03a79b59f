"""Turns any table that the engine reads into JSON rows that mean the same."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from cattree.internal.tables import as_table, by_dotted_name, by_row, with_names
from cattree_service.tables.json_values import json_value

_SAMPLED_ROWS = 1_000


def to_rows(data: Any) -> Sequence[Any]:
    if isinstance(data, list | tuple):
        return data
    table = as_table(data)
    columns = [by_row(table.column(name)) for name in table.names]
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_json(body: dict[str, Any]) -> bytes:
    # Not orjson, which writes an infinity as null and so would turn an error into a missing value.
    return json.dumps(body, default=json_value, separators=(",", ":")).encode()


def training_options(rows: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """The options as JSON needs them: a frame's labels as names, and durations declared.

    A duration is sent as seconds, so that only its declared type tells it from a number.
    """
    options = with_names(options)
    found: dict[str, set[bool]] = defaultdict(set)
    for row in rows[:: len(rows) // _SAMPLED_ROWS + 1]:
        for name, value in by_dotted_name(row):
            is_duration = isinstance(value, timedelta | np.timedelta64)
            if is_duration or isinstance(value, str):
                found[name].add(is_duration)
    declared, ignored = options.get("types") or {}, options.get("ignore") or []
    if not (isinstance(declared, dict) and isinstance(ignored, list)):
        return options  # The service names the fault.
    # An entry of ours would override the user's for the object around it, or open an ignored one.
    named = [*map(options.get, ("target", "weight", "exposure")), *declared, *ignored]
    spoken_for = tuple(f"{name}.".casefold() for name in named if name is not None)
    durations = {
        name: "duration"
        for name, kinds in found.items()
        if kinds == {True} and not f"{name}.".casefold().startswith(spoken_for)
    }
    return options | {"types": durations | declared} if durations else options
