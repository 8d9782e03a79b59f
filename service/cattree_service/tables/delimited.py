"""CSV and TSV files. Cells stay text: the engine's rules give them their types."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from cattree.internal.tables import quote
from cattree_service.tables.batches import LONGEST_ROW, Batch, batch_rows, unreadable
from cattree_service.tables.dialects import (
    Dialect,
    find_dialect,
    quotes_names,
    rows_in_stray_quotes,
)
from cattree_service.tables.layout import Layout, Row, find_layout, is_empty, take_sample
from cattree_service.tables.text import read_lines, wrong_encoding


def read_delimited(path: Path, charset: str, max_columns: int, delimiter: str) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    lines = partial(read_lines, path, charset)
    sample = take_sample(lines(), lambda line: len(line.strip()))
    if sample and "\0" in sample[0]:  # UTF-16 with no byte-order mark is valid UTF-8.
        raise wrong_encoding(charset)
    dialect = find_dialect(sample, delimiter, lines)
    rows = dialect.rows(sample)
    # Elsewhere, one field too many more likely comes from a separator inside a value.
    may_name_rows = dialect.delimiter in "\t " or quotes_names(sample)
    layout = find_layout(rows, max_columns, may_name_rows=may_name_rows)
    regular = [row for row in rows[layout.header_row + 1 :] if len(row) == layout.row_width]
    known = [set(column) - {""} for column in zip(*regular, strict=True)]
    return _read_body(lines(), dialect, layout, known)


def _read_body(
    lines: Iterator[str], dialect: Dialect, layout: Layout, known: list[set[str]]
) -> Iterator[Batch]:
    reader = dialect.read(lines)
    width, empty = layout.row_width, layout.empty
    full = batch_rows(width) * width
    cells: list[str] = []  # Row after row, so that a column is a slice.
    line = 0  # Where the previous row ended.

    def batch() -> Batch:
        positions = layout.columns.items()
        return Batch({name: cells[at::width] for name, at in positions}, len(cells) // (width or 1))

    try:
        for _ in islice(reader, layout.header_row + 1):
            line = reader.line_num
        for row in reader:
            spans_lines = reader.line_num > line + 1
            if spans_lines and (merged := rows_in_stray_quotes(row, dialect, width, known)):
                row = [
                    cell for each in merged for cell in _fit_row(each, dialect, layout, line + 1)
                ]
            elif empty or len(row) != width or not row or not row[0].strip():
                row = _fit_row(row, dialect, layout, line + 1)
            cells += row
            line = reader.line_num
            if len(cells) >= full > 0:
                yield batch()
                cells.clear()
    except csv.Error as error:
        raise unreadable(
            f"Line {line + 1} has a quote that is not closed properly ({error}). Inside a quoted "
            'value, write a quote as "".'
        ) from None
    yield batch()


def _fit_row(row: Row, dialect: Dialect, layout: Layout, line: int) -> Row:
    """The cells of a row that needs a closer look. An empty row has none."""
    if is_empty(row):
        return []
    width = layout.row_width
    if len(row) not in (width, layout.header_width) or not is_empty(row[width:]):
        delimiter = dialect.delimiter
        fields = "1 field" if len(row) == 1 else f"{len(row):,} fields"
        raise unreadable(
            f"Line {line} has {fields}, but the header has {layout.header_width:,}: "
            f"{quote(delimiter.join(row))}. Every row needs one field for each column, and a "
            f"value that holds the separator {quote(delimiter)} needs quotes."
        )
    row = (row + [""] * width)[:width]
    for position in layout.empty:
        if row[position].strip():
            raise unreadable(
                f"Line {line} has {quote(row[position])} in column {position + 1}, which has no "
                "name in the header."
            )
    return row
