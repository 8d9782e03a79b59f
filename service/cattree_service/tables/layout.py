"""Where the table is in a delimited file: its dialect, its header row and its columns."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb

from cattree.internal.tables import MARKS, read_numeral, refuse_repeats
from cattree_service.tables import duck
from cattree_service.tables.batches import check_columns

if TYPE_CHECKING:
    from _csv import Reader

Row = list[str]
_SNIFFED_STARTS = 8
_SNIFFED_LINES = 100
_SNIFFED_CHARACTERS = 20_000
_MOST_TITLE_ROWS = 50
_MOST_WIDE_TITLE_ROWS = 4


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None = None
    quoted: bool = True

    def read(self, lines: Iterable[str]) -> "Reader":
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header_row: int
    """How many rows come before the header."""
    header_width: int
    row_width: int
    """Differs from `header_width` if only one of the two ends with separators."""
    columns: dict[str, int]
    """Each column's name and its position in a row."""
    empty: list[int]
    """Positions that have no name and must hold nothing."""


def is_empty(row: Row) -> bool:
    return not "".join(row).strip()


def find_layout(sample: list[str], usual_delimiter: str, max_columns: int) -> Layout:
    """Lay out a file from its first lines."""
    candidates = dict.fromkeys([Dialect(usual_delimiter), *_sniff(sample)])
    readings = [(dialect, _rows(dialect, sample)) for dialect in candidates]
    dialect, rows = max(readings, key=lambda reading: _fit(reading[1]))
    if all(map(is_empty, rows)):
        return Layout(dialect, len(rows), 0, 0, {}, [])
    header_row = _find_header(rows)
    header, body = rows[header_row], [row for row in rows[header_row + 1 :] if not is_empty(row)]
    named = max(position for position, name in enumerate(header, 1) if name.strip())
    width = _usual_width(body) if body else len(header)
    if width < named or any(not is_empty(row[len(header) :]) for row in body):
        width = len(header)

    check_columns(len(_filled(header)), max_columns)

    columns, empty = [], []
    for position in range(width):
        cells = [row[position].strip() for row in body if position < len(row)]
        if name := "".join(header[position : position + 1]).strip():
            columns.append((name, position))
        elif not any(cells):
            empty.append(position)
        elif not (position == 0 and _are_row_numbers(cells)):
            columns.append((f"column_{position + 1}", position))
    refuse_repeats(name for name, _ in columns)
    return Layout(dialect, header_row, len(header), width, dict(columns), empty)


def _sniff(sample: list[str]) -> Iterator[Dialect]:
    """DuckDB's proposals. It trusts its first line, which may be a title, so it gets several."""
    lines = [line.rstrip("\r\n")[:_SNIFFED_CHARACTERS] for line in sample if line.strip()]
    with duck.connect() as (connection, folder):
        for start in range(min(_SNIFFED_STARTS, len(lines))):
            path = folder / f"{start}.csv"
            text = "\n".join(lines[start : start + _SNIFFED_LINES])[:_SNIFFED_CHARACTERS]
            path.write_bytes(text.encode(errors="replace") + b"\n")
            query = """SELECT Delimiter, Quote, Escape FROM sniff_csv(
                ?, all_varchar = true, header = false, comment = '', ignore_errors = true)"""
            with suppress(duckdb.Error):
                [(delimiter, quote, escape)] = connection.execute(query, [str(path)]).fetchall()
                yield Dialect(delimiter)
                if (quote, escape) == ('"', "\\"):
                    yield Dialect(delimiter, escape=escape)
                elif delimiter == "\t":  # Plain TSV gives quotes no meaning.
                    yield Dialect(delimiter, quoted=False)


def _rows(dialect: Dialect, sample: list[str]) -> list[Row]:
    """The rows up to the first that is malformed, which is reported when the file is read."""
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(dialect.read(sample))
    return rows


def _usual_width(rows: list[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _fit(rows: list[Row]) -> tuple[bool, int, int]:
    """Larger is better: whether the rows split at all, how many agree, and into how many cells."""
    filled = [row for row in rows if not is_empty(row)]
    split = [row for row in filled if len(row) > 1]
    if not split or 2 * len(split) < len(filled) - _MOST_TITLE_ROWS:
        return False, len(filled), 1
    width = _usual_width(split)
    header = rows[_find_header(rows)]
    agreeing = sum(len(row) == width for row in split)
    return len(header) > 1, agreeing, width


def _filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip()}


def _find_header(rows: list[Row]) -> int:
    """The first row that names every column in use, unless that row is plainly data."""
    numbers = [number for number, row in enumerate(rows) if not is_empty(row)]
    later = [rows[number] for number in numbers[len(numbers) // 2 :]]
    width = _usual_width(later)
    in_use = set().union(*(_filled(row) for row in later if len(row) == width))
    if len(in_use) > 2:
        in_use.discard(0)  # pandas and R leave the column of row labels unnamed.
    top = numbers[:_MOST_TITLE_ROWS]
    complete = [number for number in top if _filled(rows[number]) >= in_use]
    if not complete:
        return max(top, key=lambda number: len(_filled(rows[number])))
    first = complete[0]
    # A title can be as wide as the table, but then a gap and a row of names follow it.
    for number in complete[1:_MOST_WIDE_TITLE_ROWS]:
        starts_block = number - 1 not in top and number + 1 in top
        if starts_block and _has_number(rows[number + 1]) and not _is_data(rows, number):
            return number
    above = top[: top.index(first)]
    if not above or not _is_data(rows, first):
        return first
    # Either the names are numbers, such as years, or the header above is too short for its rows.
    widest = max(reversed(above), key=lambda number: len(_filled(rows[number])))
    is_title = len(_filled(rows[widest])) == 1 and width > 2 and not _has_number(rows[first][:1])
    return first if is_title or first - 1 not in top else widest


def _has_number(row: Row) -> bool:
    return any(read_numeral(cell.strip(), mark) is not None for cell in row for mark in MARKS)


def _is_data(rows: list[Row], number: int) -> bool:
    """True if a row has a number in it, or a value that comes again in the same column."""
    cells = {position: rows[number][position] for position in _filled(rows[number])}
    return _has_number(rows[number]) or any(
        cells.get(position) == cell
        for row in rows[number + 1 :]
        for position, cell in enumerate(row)
    )


def _are_row_numbers(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
