"""CSV and TSV files. Cells stay text: the engine's rules give them their types."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from cattree.internal.tables import quote
from cattree_service.tables.batches import LONGEST_ROW, Batch, batch_rows, check_columns, unreadable
from cattree_service.tables.layout import Layout, Row, find_layout, is_empty
from cattree_service.tables.text import lines_of, open_text, wrong_encoding

_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 2**20
_LEAST_SAMPLE_LINES = 3
_MOST_SAMPLE_LINES = 20_000  # blank ones included


def read_delimited(path: Path, charset: str, max_columns: int, delimiter: str) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    with open_text(path, charset) as file:
        lines = lines_of(file)
        sample = _take_sample(lines)
        if sample and "\0" in sample[0]:  # UTF-16 with no byte-order mark is valid UTF-8.
            raise wrong_encoding(charset)
        layout = find_layout(sample, delimiter, max_columns)
        check_columns(len(layout.columns), max_columns)
        yield from _read_body(chain(sample, lines), layout)


def _take_sample(lines: Iterator[str]) -> list[str]:
    sample: list[str] = []
    size = filled = 0
    for line in islice(lines, _MOST_SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        filled += not line.isspace()
        if filled >= _SAMPLE_LINES or (
            size > _SAMPLE_CHARACTERS and len(sample) >= _LEAST_SAMPLE_LINES
        ):
            break
    return sample


def _read_body(lines: Iterator[str], layout: Layout) -> Iterator[Batch]:
    reader = layout.dialect.read(lines)
    width, empty = layout.row_width, layout.empty
    full = batch_rows(width) * width
    cells: list[str] = []  # Row after row, so that a column is a slice.
    line = 0  # Where the previous row ended.

    def batch() -> Batch:
        return {name: cells[position::width] for name, position in layout.columns.items()}

    try:
        for _ in islice(reader, layout.header_row + 1):
            line = reader.line_num
        for row in reader:
            if empty or len(row) != width or not row or not row[0].strip():
                row = _fit_row(row, layout, line + 1)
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


def _fit_row(row: Row, layout: Layout, line: int) -> Row:
    """The cells of a row that needs a closer look. An empty row has none."""
    if is_empty(row):
        return []
    width = layout.row_width
    if len(row) not in (width, layout.header_width) or not is_empty(row[width:]):
        delimiter = layout.dialect.delimiter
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
