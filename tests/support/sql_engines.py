"""Running an exported query over an Arrow table, in real engines."""

import sqlite3
from contextlib import closing
from datetime import date, time

import duckdb
import numpy as np
import psycopg
import pyarrow as pa

DIALECTS = ("duckdb", "sqlite", "postgres")
_POSTGRES_TYPES = {
    "string": "text",
    "large_string": "text",
    "null": "text",
    "bool": "boolean",
    "int64": "bigint",
    "float": "real",
    "double": "float8",
    "date32[day]": "date",
    "time64[us]": "time",
    "timestamp[us]": "timestamp",
}


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _columns(cursor):
    names = [column[0] for column in cursor.description]
    return dict(zip(names, map(list, zip(*cursor.fetchall(), strict=True)), strict=True))


def _rows(rows):
    return zip(*(column.to_pylist() for column in rows.columns), strict=True)


def in_duckdb(query, rows, table, zone="UTC"):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.execute(f"SET TimeZone = '{zone}'")
        connection.register("arrow_rows", rows)
        connection.execute(f"CREATE TABLE {_quoted(table)} AS SELECT * FROM arrow_rows")
        return connection.sql(query).to_arrow_table().to_pydict()


def in_sqlite(query, rows, table):
    """The table is a view, which has no rowid."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE stored ({', '.join(map(_quoted, rows.column_names))})")
        connection.executemany(
            f"INSERT INTO stored VALUES ({', '.join('?' * rows.num_columns)})",
            ([str(it) if isinstance(it, date | time) else it for it in row] for row in _rows(rows)),
        )
        connection.execute(f"CREATE VIEW {_quoted(table)} AS SELECT * FROM stored")
        return _columns(connection.execute(query))


def in_postgres(query, rows, table, url, zone="UTC"):
    types = (_POSTGRES_TYPES.get(str(it.type), "timestamptz") for it in rows.schema)
    columns = (f"{_quoted(name)} {it}" for name, it in zip(rows.column_names, types, strict=True))
    with psycopg.connect(url, options=f"-c TimeZone={zone}") as connection:
        connection.execute(f"CREATE TEMPORARY TABLE {_quoted(table)} ({', '.join(columns)})")
        with connection.cursor().copy(f"COPY {_quoted(table)} FROM STDIN") as copy:
            for row in _rows(rows):
                copy.write_row(row)
        connection.execute(f"ANALYZE {_quoted(table)}")
        return _columns(connection.execute(query))


def run(dialect, query, rows, url, table="data", zone="UTC"):
    """The columns that the query adds, in the rows' order. `url` is that of a PostgreSQL."""
    rows = pa.table(rows)
    rows = rows.append_column("row number", pa.array(range(len(rows))))
    if dialect == "postgres":
        result = in_postgres(query, rows, table, url, zone)
    else:
        result = (
            in_sqlite(query, rows, table)
            if dialect == "sqlite"
            else in_duckdb(query, rows, table, zone)
        )
    assert list(result)[: rows.num_columns] == rows.column_names
    assert sorted(result["row number"]) == list(range(len(rows)))
    order = np.argsort(result["row number"])
    return {name: [result[name][at] for at in order] for name in list(result)[rows.num_columns :]}


def largest_difference(added, expected):
    """From a `Prediction`, relative for numbers above 1. Names and classes must be the same."""
    wanted = {"prediction": expected.predictions}
    if expected.classes:
        texts = (it if isinstance(it, str) else str(it).lower() for it in expected.classes)
        names = (f"probability_{text}" for text in texts)
        wanted |= zip(names, np.transpose(expected.probabilities), strict=True)
    elif expected.quantile_levels:
        names = (f"quantile_{level}" for level in expected.quantile_levels)
        wanted |= zip(names, np.transpose(expected.quantiles), strict=True)
    assert list(added) == list(wanted)
    if expected.classes:
        assert added["prediction"] == wanted.pop("prediction")
    given, wanted = (np.array([it[name] for name in wanted], float) for it in (added, wanted))
    return float(np.max(np.abs(given - wanted) / np.maximum(np.abs(wanted), 1)))
