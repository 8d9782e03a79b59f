"""The chain of steps, each of which selects from the one before."""

from collections.abc import Sequence
from typing import NamedTuple

from cattree.errors import InputError
from cattree.export.sql.dialects import Dialect, Row

_MOST_COLUMNS = 1600  # PostgreSQL's limit, which is the lowest
_JOINS_A_STEP = 30  # SQLite allows 63

Columns = dict[str, str]
"""Expressions by their names."""


class Lookup(NamedTuple):
    """A table to join by its first columns. Its others become columns of the step."""

    keys: list[str]  # what its first columns must equal
    defaults: Columns  # for a row that is not listed
    rows: Sequence[Row]


class Query:
    def __init__(self, sql: Dialect, table: str, inputs: list[str]) -> None:
        self.sql, self.fence, self._table = sql, sql.fence, sql.name(table)
        self._row = sql.row([self.source(name) for name in inputs])
        self._prefix = "_cattree" if table.lower().startswith("cattree") else "cattree"
        self._steps: list[str] = []
        self.last, self.columns = f"{self._table} AS _source", list[str]()

    def source(self, name: str) -> str:
        return f"_source.{self.sql.name(name)}"

    def _next_name(self, name: str) -> str:
        return f"{self._prefix}_{len(self._steps) + 1}_{name}"

    def define(self, name: str, body: str, about: str = "", columns: str = "") -> str:
        name = self._next_name(name)
        comment = "".join(f"-- {line}\n" for line in about.splitlines())
        self._steps.append(f"{comment}{name}{columns and f' ({columns})'} AS (\n  {body}\n)")
        return name

    def step(
        self,
        name: str,
        added: Columns,
        about: str = "",
        *,
        keep: Sequence[str] | None = None,
        clauses: Sequence[str] = (),
        select: str = "SELECT",
    ) -> list[str]:
        """From the last step, the columns to `keep`, by default all, and those that are `added`."""
        if keep is None:
            listed, keep = [f"{self.last}.*" if clauses else "*"], self.columns
        else:
            listed = [", ".join(keep)] if keep else []
        self.columns = [*keep, *added]
        if len(self.columns) > _MOST_COLUMNS:
            raise InputError(
                "not_exportable",
                f"A step of the query would have {len(self.columns):,} columns, and SQL engines "
                f"take {_MOST_COLUMNS:,}. Train with fewer features, or a lower params.max_depth.",
            )
        listed += [f"{expression} AS {alias}" for alias, expression in added.items()]
        lines = [f"{select}\n    " + ",\n    ".join(listed), f"FROM {self.last}", *clauses]
        self.last = self.define(name, "\n  ".join(filter(None, [*lines, self.fence])), about)
        return list(added)

    def start(self, inputs: Columns) -> None:
        about = (
            "A cattree model. It expects numbers and timestamps in columns of those types,\n"
            "NULL for a missing value, and categories as in training, but for spaces and case."
        )
        added = {"_row": self._row, **inputs}
        self.step("inputs", added, about, keep=[], select=self.sql.select_inputs)

    def join(self, name: str, lookups: list[Lookup], about: str) -> None:
        lookups = sorted(lookups, key=lambda it: -len(it.rows))  # See `Dialect.renewal`.
        for start in range(0, len(lookups), _JOINS_A_STEP):
            added, joins = {}, []
            for keys, defaults, rows in lookups[start : start + _JOINS_A_STEP]:
                own_keys = [f"_key{at}" for at in range(len(keys))]
                columns = ", ".join([*own_keys, *defaults])
                body = self.sql.lookup(own_keys, list(defaults), rows)
                table, about = self.define("lookup", body, about, columns), ""
                equal = (f"{table}.{own} = {key}" for own, key in zip(own_keys, keys, strict=True))
                joins.append(f"LEFT JOIN {table} ON {' AND '.join(equal)}")
                for column, default in defaults.items():
                    found = f"{table}.{column}"
                    added[column] = f"COALESCE({found}, {default})" if default else found
            self.step(name, added, clauses=joins)
            self._renew()

    def _renew(self) -> None:
        if self.sql.renewal:
            body = self.sql.renewal.format(self.last, self._next_name("rows"))
            self.last = self.define("rows", body)

    def finish(self, outputs: Columns) -> str:
        """`outputs` name the last step's columns as `_last._value0`."""
        self._renew()
        added = ",\n  ".join(f"{it} AS {self.sql.name(name)}" for name, it in outputs.items())
        result = self.sql.result(added, self.last, self._table, self._row)
        return "WITH\n" + ",\n".join(self._steps) + f"\n{result}\n"
