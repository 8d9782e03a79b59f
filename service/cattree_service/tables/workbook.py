"""Excel workbooks. A sheet is read row by row, and its cells keep their types."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from operator import is_not
from pathlib import Path
from typing import Any, BinaryIO

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape

from cattree.errors import InputError
from cattree.internal import Limits
from cattree.internal.tables import quote, quote_all
from cattree_service.tables.batches import Batch, batch_rows, unreadable
from cattree_service.tables.json_values import json_value
from cattree_service.tables.layout import Layout, find_layout, take_sample

Cells = list[Any]

LARGEST_HELD_PART = 256 * 2**20
"""In bytes. The workbook's table of texts and its styles are held in memory whole."""

_MOST_ROWS = 2**20  # Excel's own limit
_SEARCHED_ROWS = 1_000
_STREAMED_OR_UNREAD = ("xl/worksheets/", "xl/media/", "xl/pivotCache/", "xl/model/", "xl/calcChain")
_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"


def read_workbook(
    path: Path, sheet: str | None, limits: Limits, max_bytes: int | None
) -> Iterator[Batch]:
    with path.open("rb") as file:
        if file.read(len(_OLD_OR_ENCRYPTED)) == _OLD_OR_ENCRYPTED:
            raise unreadable(
                "The workbook has a password, or the old .xls format. "
                "Save it as .xlsx with no password."
            )
        with _reading():
            _check_bytes(file, max_bytes)
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            rows = _rows(_choose(book.worksheets, sheet), limits)
            sample = take_sample(rows, lambda cells: sum(map(len, _texts(cells, 0))))
        width = max(map(len, sample), default=0)
        layout = find_layout([_texts(cells, width) for cells in sample], limits.max_columns)
        body = _body(chain(sample, rows), layout)
        while True:
            with _reading():
                part = list(islice(body, batch_rows(layout.row_width)))
            if not part:
                return
            columns = layout.columns.items()
            yield Batch({name: [row[at] for row in part] for name, at in columns}, len(part))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        # openpyxl warns of the features that it would lose in saving.
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # It has no one class of error for a damaged file.
        reason = quote(str(error.__cause__ or error))
        raise unreadable(f"The file cannot be read as an .xlsx workbook: {reason}.") from None


def _check_bytes(file: BinaryIO, max_bytes: int | None) -> None:
    """The declared sizes can be trusted, as zipfile reads no further than they say."""
    with zipfile.ZipFile(file) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
    if max_bytes is not None and (total := sum(sizes.values())) > max_bytes:
        raise InputError(
            "limit_exceeded",
            f"Decompressed, the workbook has {total:,} bytes, and the limit is {max_bytes:,} "
            "(CATTREE_MAX_DATASET_BYTES). Send only the sheet that you need.",
        )
    for name, size in sizes.items():
        if size > LARGEST_HELD_PART and not name.startswith(_STREAMED_OR_UNREAD):
            raise InputError(
                "limit_exceeded",
                f"Decompressed, the workbook's part {quote(name)} has {size:,} bytes, and the "
                f"limit is {LARGEST_HELD_PART:,}. Save the sheet as CSV.",
            )


def _choose(sheets: list[Any], wanted: str | None) -> Any:
    if not sheets:  # openpyxl finds none in the strict variant of the format.
        raise unreadable('The workbook has no sheet that can be read. Save it as "Excel Workbook".')
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the rows off.
    if wanted is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        # A sheet of notes often comes first. A table has one column only if there is no other.
        tables = (sheet for width in (2, 1) for sheet in visible if _has_table(sheet, width))
        return next(tables, sheets[0])
    # No two sheets of a workbook may differ only in case.
    if found := [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]:
        return found[0]
    titles = quote_all([sheet.title for sheet in sheets], 50)
    message = f"The workbook has no sheet {quote(wanted)}. Its sheets are: {titles}."
    raise InputError("invalid_params", message)


def _has_table(sheet: Any, width: int) -> bool:
    """Whether two of its first rows have this many values."""
    rows = islice(sheet.values, _SEARCHED_ROWS)
    wide = (row for row in rows if len(row) - row.count(None) >= width)
    return len(list(islice(wide, 2))) == 2


def _rows(sheet: Any, limits: Limits) -> Iterator[Cells]:
    """Each row of the sheet, up to its last value."""
    n_cells, most_cells = 0, max(limits.max_training_cells, Limits.max_training_cells)
    for number, row in enumerate(sheet.values, 1):
        if number > _MOST_ROWS:
            raise InputError("limit_exceeded", f"The sheet has more than {_MOST_ROWS:,} rows.")
        n_cells += len(row)  # Empty cells take time too.
        if n_cells > most_cells:
            raise InputError(
                "limit_exceeded",
                f"With its empty ones, the sheet has more than {most_cells:,} cells. "
                "Delete the columns beside the table.",
            )
        # A row may end in thousands of formatted cells with no value, so no Python loop finds it.
        last = len(bytes(map(is_not, row, repeat(None))).rstrip(b"\0"))
        cells = [unescape(c) if type(c) is str and "_x" in c else c for c in row[:last]]
        while cells and _is_blank(cells[-1]):
            cells.pop()
        yield cells


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _texts(cells: Cells, width: int) -> list[str]:
    texts = ["" if cell is None else str(json_value(cell)) for cell in cells]
    return texts and texts + [""] * (width - len(texts))


def _body(rows: Iterator[Cells], layout: Layout) -> Iterator[Cells]:
    """The rows below the header that are not empty, at the table's width."""
    width = layout.row_width
    for number, cells in islice(enumerate(rows, 1), layout.header_row + 1, None):
        if not cells:
            continue
        for position in chain(layout.empty, range(width, len(cells))):
            if position < len(cells) and not _is_blank(cells[position]):
                raise unreadable(
                    f"Cell {get_column_letter(position + 1)}{number} holds "
                    f"{quote(cells[position])}, but its column has no name in the header."
                )
        yield cells + [None] * (width - len(cells))
