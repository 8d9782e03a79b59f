"""A file's bytes as lines of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from cattree.errors import InputError
from cattree.internal.tables import quote
from cattree_service.tables.batches import LONGEST_ROW, unreadable

_BYTE_ORDER_MARK = "\ufeff"


@contextmanager
def open_text(path: Path, charset: str) -> Iterator[TextIO]:
    """The file's text after any byte-order mark. Bytes that don't decode raise InputError."""
    try:
        "".encode(charset)
    except (LookupError, ValueError):
        raise unreadable(f"The charset {quote(charset)} is not a known text encoding.") from None
    try:
        with path.open(encoding=charset, newline="") as file:
            if file.read(1) != _BYTE_ORDER_MARK:
                file.seek(0)
            yield file
    except UnicodeError:
        raise wrong_encoding(charset) from None


def wrong_encoding(charset: str) -> InputError:
    return unreadable(
        f"The file is not text in the encoding {quote(charset)}. Save it as UTF-8, or name its "
        'encoding as the charset, as in "Content-Type: text/csv; charset=gbk" (or windows-1252, '
        "or utf-16), or with --charset on the command line. A gzipped file needs "
        "Content-Encoding: gzip, and a workbook must be saved as CSV."
    )


def lines_of(file: TextIO) -> Iterator[str]:
    while line := file.readline(LONGEST_ROW + 1):
        if len(line) > LONGEST_ROW:
            raise row_too_long()
        yield line


def row_too_long() -> InputError:
    message = f"A row of the file is longer than the limit of {LONGEST_ROW:,} characters."
    return InputError("limit_exceeded", message)
