"""How each SQL engine spells what the query needs. In a template, `{0}` is an expression."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar

Row = Sequence[int | str]
"""Integers, and literals."""

_MOST_LISTED_ROWS = 200
_GROUP = 30  # SQLite limits an expression's depth, and a function's arguments


def folded(parts: Sequence[str], separator: str, function: str = "") -> str:
    """The parts joined by an operator, or as a function's arguments, in nested groups."""
    if len(parts) > _GROUP:
        groups = (parts[at : at + _GROUP] for at in range(0, len(parts), _GROUP))
        parts = [folded(group, separator, function) for group in groups]
        return folded(parts if function else [f"({it})" for it in parts], separator, function)
    joined = separator.join(parts)
    return f"{function}({joined})" if function and len(parts) > 1 else joined


class Dialect:
    as_text = "CAST({0} AS TEXT)"
    # By way of text, a 32-bit 0.1 becomes the 64-bit 0.1, as it does in cattree.
    as_number = "CAST(NULLIF(TRIM(CAST({0} AS TEXT)), '') AS DOUBLE PRECISION)"
    lower = "LOWER({0})"  # at least A to Z, and never two texts alike that cattree keeps apart
    as_timestamp = "CAST({0} AS TIMESTAMP)"
    clock = as_timestamp  # a timestamp without its zone
    microseconds: str  # since 1970. A timestamp without a zone is in UTC
    part = "CAST(EXTRACT({1} FROM {0}) AS INTEGER)"
    fields: ClassVar[dict[str, str]] = {
        "minute": "MINUTE",
        "hour": "HOUR",
        "day": "DAY",
        "month": "MONTH",
        "day_of_year": "DOY",
        "weekday": "ISODOW",
    }
    has_bit = "({1} >> {0}) & 1 = 1"
    greatest, least = "GREATEST", "LEAST"
    renewal = ""  # a step, named `{1}`, that passes on the rows of step `{0}` ahead of a join
    # Ends a step, so that the engine does not copy its expressions to wherever they are used.
    fence = late_fence = ""  # the second from the trees on
    select_inputs = "SELECT"
    booleans: ClassVar[dict[str, str]] = {}  # as text, where that is not true and false
    nul: str | None = "chr(0)"  # None if no text can hold that character

    def identity(self, name: str) -> str:
        """Names with one identity are the same column."""
        return name.encode().lower().decode()

    def can_name(self, name: str) -> bool:
        return bool(name) and not re.search("[\0\ud800-\udfff]", name)

    def name(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def text(self, text: str) -> str:
        parts = ["'" + part.replace("'", "''") + "'" for part in text.split("\0")]
        return folded(parts, f" || {self.nul} || ")

    def number(self, number: float) -> str:
        """A 64-bit float. Without an exponent it would be a decimal."""
        text = repr(float(number))
        return text if "e" in text else f"{text}e0"

    def among(self, value: str, listed: Sequence[str], *, negated: bool = False) -> str:
        if len(listed) == 1:
            return f"{value} {'<>' if negated else '='} {listed[0]}"
        return f"{value} {'NOT ' * negated}IN ({', '.join(listed)})"

    def pick(self, position: str, numbers: Sequence[float]) -> str:
        """The number at a position, counted from 1."""
        arms = (f"WHEN {at} THEN {self.number(it)}" for at, it in enumerate(numbers, 1))
        return f"CASE {position} {' '.join(arms)} END"

    def total(self, terms: list[str]) -> str:
        return folded(terms, "\n      + ")

    def lookup(self, keys: list[str], values: list[str], rows: Sequence[Row]) -> str:
        """A query that gives these rows. Their first columns are the keys."""
        return "VALUES\n    " + ",\n    ".join(f"({', '.join(map(str, row))})" for row in rows)

    def row(self, columns: Sequence[str]) -> str:
        """One value that stands for a row of `_source`, of which the model reads `columns`."""
        raise NotImplementedError

    def result(self, added: str, step: str, table: str, row: str) -> str:
        """The table's columns, and those that are `added` from the last step."""
        return f"SELECT\n  _row.*,\n  {added}\nFROM {step} AS _last"


class DuckDB(Dialect):
    lower = "LOWER(REPLACE({0}, chr(304), 'i' || chr(775)))"  # A dotted capital I keeps its dot.
    microseconds = "epoch_us({0})"

    def among(self, value: str, listed: Sequence[str], *, negated: bool = False) -> str:
        """Each longer IN would become a join."""
        if len(listed) < 5:
            return super().among(value, listed, negated=negated)
        return f"{'NOT ' * negated}list_contains([{', '.join(listed)}], {value})"

    def pick(self, position: str, numbers: Sequence[float]) -> str:
        return f"[{', '.join(map(self.number, numbers))}][{position}]"

    def lookup(self, keys: list[str], values: list[str], rows: Sequence[Row]) -> str:
        """Each row of VALUES costs the planner some 15 kB, and a list within a text costs none."""
        if len(rows) <= _MOST_LISTED_ROWS:
            return super().lookup(keys, values, rows)
        lists = []
        for column in zip(*rows, strict=True):
            listed = f"[{', '.join(map(str, column))}]"
            lists.append(f"CAST('{listed}' AS INTEGER[])" if type(column[0]) is int else listed)
        return "SELECT\n    " + ",\n    ".join(f"UNNEST({it})" for it in lists)

    def row(self, columns: Sequence[str]) -> str:
        return "struct_pack(*COLUMNS(*))"


class Postgres(Dialect):
    lower = 'LOWER({0} COLLATE "C")'  # the same under any locale
    microseconds = "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS float8)"
    has_bit = "({1}::int8 >> {0}) & 1 = 1"
    fence = "OFFSET 0"
    # No limit, but the planner takes it to leave a tenth. That keeps the estimated cost below the
    # one at which PostgreSQL compiles a query, which for these trees would take minutes.
    late_fence = "LIMIT (SELECT NULL::int8)"
    nul = None

    def identity(self, name: str) -> str:
        return name.encode()[:63].decode(errors="ignore")

    def text(self, text: str) -> str:
        """An E string means the same under any standard_conforming_strings."""
        quoted = super().text(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def number(self, number: float) -> str:
        return f"{float(number)!r}::float8"

    def pick(self, position: str, numbers: Sequence[float]) -> str:
        return f"('{{{','.join(repr(float(it)) for it in numbers)}}}'::float8[])[{position}]"

    def lookup(self, keys: list[str], values: list[str], rows: Sequence[Row]) -> str:
        """Unless it knows that the keys are unique, the planner expects joins to multiply rows."""
        names = ", ".join(keys + values)
        listed = f"({super().lookup(keys, values, rows)}\n  ) AS _listed ({names})"
        return f"SELECT DISTINCT ON ({', '.join(keys)}) * FROM {listed}"

    def row(self, columns: Sequence[str]) -> str:
        return "COALESCE(_source.*)"

    def result(self, added: str, step: str, table: str, row: str) -> str:
        return f"SELECT\n  (_row).*,\n  {added}\nFROM {step} AS _last"


class SQLite(Dialect):
    """Timestamps are ISO 8601 text. STRFTIME would round a fraction, so it is given none."""

    _ZONE = "LTRIM(SUBSTR({0}, 20), '.0123456789')"

    # Any text would be cast to a number.
    as_number = "CASE WHEN TYPEOF({0}) <> 'text' OR {0} GLOB '*[0-9]*' THEN CAST({0} AS REAL) END"
    as_timestamp = "({0})"
    clock = f"SUBSTR({{0}}, 1, LENGTH({{0}}) - LENGTH({_ZONE}))"
    microseconds = (
        f"(STRFTIME('%s', SUBSTR({{0}}, 1, 19) || {_ZONE}) * 1000000"
        " + ROUND(CAST('0' || SUBSTR({0}, 20) AS REAL) * 1000000))"
    )
    part = "CAST(STRFTIME('%{1}', SUBSTR({0}, 1, 19)) AS INTEGER)"
    fields: ClassVar[dict[str, str]] = dict(zip(Dialect.fields, "MHdmjw", strict=True))
    greatest, least = "MAX", "MIN"
    # The planner expects ever fewer rows from a long chain of steps, until it sees no need for an
    # index in a join. From a recursive step it expects many.
    renewal = "SELECT * FROM {0} UNION ALL SELECT * FROM {1} WHERE 0"
    fence = late_fence = "LIMIT -1 OFFSET 0"
    select_inputs = "SELECT DISTINCT"  # See `row`.
    booleans: ClassVar[dict[str, str]] = {"true": "1", "false": "0"}
    nul = "CHAR(0)"

    def number(self, number: float) -> str:
        """SQLite may round a number the wrong way if it lies almost midway between two floats."""
        text = repr(number := float(number))
        is_close = abs(Decimal(text) - Decimal(number)) <= 0.48 * math.ulp(number)
        return text if is_close else f"{number:.17e}"

    def row(self, columns: Sequence[str]) -> str:
        """With no type for a row, and no rowid in a view, answers are joined back by the inputs."""
        return folded([f"QUOTE({it}) || HEX({it})" for it in columns] or ["''"], " || ',' || ")

    def result(self, added: str, step: str, table: str, row: str) -> str:
        join = f"LEFT JOIN {step} AS _last ON _last._row = {row}"
        return f"SELECT\n  _source.*,\n  {added}\nFROM {table} AS _source\n{join}"


class Spark(Dialect):
    as_text = "CAST({0} AS STRING)"
    as_number = "CAST(NULLIF(TRIM(CAST({0} AS STRING)), '') AS DOUBLE)"
    as_timestamp = clock = "CAST({0} AS TIMESTAMP_NTZ)"
    microseconds = (
        "IF(TYPEOF({0}) = 'timestamp', UNIX_MICROS(CAST({0} AS TIMESTAMP)), "
        "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({0} AS TIMESTAMP_NTZ)))"
    )
    fields: ClassVar[dict[str, str]] = Dialect.fields | {"weekday": "DOW_ISO"}
    has_bit = "SHIFTRIGHT({1}L, {0}) & 1 = 1"

    def identity(self, name: str) -> str:
        return name.lower()

    def can_name(self, name: str) -> bool:
        """Spark replaces ${...} with a setting before it parses a query, even within quotes."""
        return super().can_name(name) and "${" not in name

    def name(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, text: str) -> str:
        return "'" + re.sub(r"[\\'$\0]", lambda found: f"\\u{ord(found[0]):04x}", text) + "'"

    def number(self, number: float) -> str:
        return f"{float(number)!r}D"

    def pick(self, position: str, numbers: Sequence[float]) -> str:
        return f"ELEMENT_AT(ARRAY({', '.join(map(self.number, numbers))}), {position})"

    def total(self, terms: list[str]) -> str:
        """A flat list. Spark merges the steps, so a chain of sums would be as deep as all trees."""
        listed = ",\n      ".join(terms)
        return f"AGGREGATE(ARRAY({listed}), 0D, (_sum, _term) -> _sum + _term)"

    def row(self, columns: Sequence[str]) -> str:
        return "STRUCT(_source.*)"


DIALECTS = {"duckdb": DuckDB(), "postgres": Postgres(), "sqlite": SQLite(), "spark": Spark()}
