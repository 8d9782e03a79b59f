"""Reading a table's columns, and deriving calendar parts and gaps from them."""

import sys

import numpy as np

from cattree.data.kinds.calendar import WEEKDAYS, Gap
from cattree.export.plan import Input, Plan
from cattree.export.sql.dialects import Dialect
from cattree.export.sql.query import Columns


def read_column(sql: Dialect, column: Input, at: int | str, raw: str) -> Columns:
    text = f"TRIM({sql.as_text.format(raw)})"
    if column.kind == "category":
        return {f"_in{at}": f"COALESCE({text}, '')"}
    if column.kind == "number":
        return {f"_in{at}": sql.as_number.format(raw)}
    if column.kind == "time_of_day":  # cattree puts it on this day
        raw = sql.as_timestamp.format(f"'1900-01-01 ' || NULLIF({text}, '')")
    return {f"_in{at}": _seconds(sql, raw), f"_clock{at}": sql.clock.format(raw)}


def _seconds(sql: Dialect, timestamp: str) -> str:
    return f"{sql.microseconds.format(timestamp)} / {sql.number(1e6)}"


def is_present(sql: Dialect, column: Input, at: int | str) -> str:
    values = [f"_in{at}"]
    # The engines that have NaN order it after infinity.
    tests = [f"ABS(_in{at}) <= {sql.number(sys.float_info.max)}"]
    if column.kind != "number":
        values.append(_seconds(sql, f"_clock{at}"))
    if listed := [sql.number(it) for it in column.missing_numbers if np.isfinite(it)]:
        tests += [sql.among(value, listed, negated=True) for value in values]
    return " AND ".join(tests)


def derive(sql: Dialect, plan: Plan, at: int, name: str) -> Columns:
    feature = plan.derived[at]
    sources = feature.sources
    present = " AND ".join(is_present(sql, plan.inputs[it], it) for it in sources)

    def part(field: str) -> str:
        return sql.part.format(f"_clock{sources[0]}", sql.fields[field])

    if isinstance(feature, Gap):
        value = f"_in{sources[1]} - _in{sources[0]}"
    elif feature.part == "time_of_day":
        value = f"60 * {part('hour')} + {part('minute')}"
    elif feature.part != "weekday":
        value = part(feature.part)
    else:
        cell = f"CASE WHEN {present} THEN ({part('weekday')} + 6) % 7 + 1 ELSE 0 END"
        days = " ".join(f"WHEN {n} THEN '{day}'" for n, day in enumerate(WEEKDAYS, 1))
        named = {} if plan.boosted else {name: f"CASE {cell} {days} END"}
        return {f"_cell{at}": cell, **named}
    return {name: f"CASE WHEN {present} THEN {value} END"}
