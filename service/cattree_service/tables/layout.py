"""Where the table is among the rows of a delimited file or a sheet: its header and its columns."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from cattree.internal.tables import MARKS, read_numeral, refuse_repeats
from cattree_service.tables.batches import check_columns

Row = list[str]
Line = TypeVar("Line")

MOST_TITLE_ROWS = 50
_MOST_WIDE_TITLE_ROWS = 4
_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 2**20
_LEAST_SAMPLE_LINES = 3
_MOST_SAMPLE_LINES = 20_000  # blank ones included


@dataclass(frozen=True)
class Layout:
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


def take_sample(lines: Iterator[Line], length: Callable[[Line], int]) -> list[Line]:
    """The first lines. `length` counts a line's characters, and gives 0 if it is blank."""
    sample: list[Line] = []
    size = filled = 0
    for line in islice(lines, _MOST_SAMPLE_LINES):
        sample.append(line)
        size += (characters := length(line))
        filled += characters > 0
        if filled >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and filled >= _LEAST_SAMPLE_LINES):
            break
    return sample


def find_layout(rows: list[Row], max_columns: int, *, may_name_rows: bool = False) -> Layout:
    """Lay out a table from its first rows. R's row names have no cell in the header."""
    if all(map(is_empty, rows)):
        return Layout(len(rows), 0, 0, {}, [])
    header_row = find_header(rows)
    header, body = rows[header_row], [row for row in rows[header_row + 1 :] if not is_empty(row)]
    has_row_names = may_name_rows and _are_named(body, len(header))
    header = ["", *header] if has_row_names else header
    named = max(position for position, name in enumerate(header, 1) if name.strip())
    width = usual_width(body) if body else len(header)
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
        elif not (position == 0 and (has_row_names or _are_row_numbers(cells))):
            columns.append((f"column_{position + 1}", position))
    check_columns(len(columns), max_columns)
    refuse_repeats(name for name, _ in columns)
    return Layout(header_row, len(header), width, dict(columns), empty)


def usual_width(rows: list[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip()}


def find_header(rows: list[Row]) -> int:
    """The first row that names every column in use, unless that row is plainly data."""
    numbers = [number for number, row in enumerate(rows) if not is_empty(row)]
    later = [rows[number] for number in numbers[len(numbers) // 2 :]]
    width = usual_width(later)
    in_use = set().union(*(_filled(row) for row in later if len(row) == width))
    if len(in_use) > 2:
        in_use.discard(0)  # pandas and R leave the column of row labels unnamed.
    top = numbers[:MOST_TITLE_ROWS]
    complete = [number for number in top if _filled(rows[number]) >= in_use]
    if not complete:
        return max(top, key=lambda number: len(_filled(rows[number])))
    first = complete[0]
    # A title can be as wide as the table, but then a gap and a row of names follow it.
    for number in complete[1:_MOST_WIDE_TITLE_ROWS]:
        starts_block = number - 1 not in top and number + 1 in top
        if starts_block and has_number(rows[number + 1]) and not _is_data(rows, number):
            return number
    above = top[: top.index(first)]
    if not above or not _is_data(rows, first):
        return first
    # Either the names are numbers, such as years, or the header above is too short for its rows.
    widest = max(reversed(above), key=lambda number: len(_filled(rows[number])))
    is_title = len(_filled(rows[widest])) == 1 and width > 2 and not has_number(rows[first][:1])
    return first if is_title or first - 1 not in top else widest


def has_number(row: Row) -> bool:
    return any(read_numeral(cell.strip(), mark) is not None for cell in row for mark in MARKS)


def _is_data(rows: list[Row], number: int) -> bool:
    """True if a row has a number in it, or a value that comes again in the same column."""
    cells = {position: rows[number][position] for position in _filled(rows[number])}
    return has_number(rows[number]) or any(
        cells.get(position) == cell
        for row in rows[number + 1 :]
        for position, cell in enumerate(row)
    )


def _are_row_numbers(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _are_named(body: list[Row], header_width: int) -> bool:
    """Whether each row has one cell more than the header, and a first cell of its own."""
    return (
        {len(row) for row in body} == {header_width + 1}
        and len({row[0] for row in body}) == len(body)
        and any(row[-1].strip() for row in body)
    )
