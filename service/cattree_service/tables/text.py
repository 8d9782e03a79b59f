"""A file's bytes as lines of text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from cattree.errors import InputError
from cattree.internal.tables import quote
from cattree_service.tables.batches import LONGEST_ROW, unreadable

_BYTE_ORDER_MARK = "\ufeff"
_BAD_BYTE = "\udcff"  # Half of a surrogate pair, which no valid text holds.
_SHOWN_CHARACTERS = 30
codecs.register_error("mark_bad_byte", lambda error: (_BAD_BYTE, error.end))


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
    except UnicodeError as error:
        raise wrong_encoding(charset, _locate(error, path, charset)) from None


def read_lines(path: Path, charset: str) -> Iterator[str]:
    with open_text(path, charset) as file:
        while line := file.readline(LONGEST_ROW + 1):
            if len(line) > LONGEST_ROW:
                message = (
                    f"A row of the file is longer than the limit of {LONGEST_ROW:,} characters."
                )
                raise InputError("limit_exceeded", message)
            yield line


def _locate(error: UnicodeError, path: Path, charset: str) -> str:
    """Where the first bad byte is. The error knows only its place in a buffer."""
    if not isinstance(error, UnicodeDecodeError):
        return ""
    line, before = 1, ""
    with suppress(UnicodeError), path.open(encoding=charset, errors="mark_bad_byte") as file:
        while text := file.read(2**16):
            good, found, _ = text.partition(_BAD_BYTE)
            line += good.count("\n")
            before = (before + good).rpartition("\n")[2][-_SHOWN_CHARACTERS:]
            if found:
                place = f"after {quote(before)}" if before else "at its start"
                return f": line {line} has the byte 0x{error.object[error.start]:02X} {place}"
    return ""


def wrong_encoding(charset: str, place: str = "") -> InputError:
    given = codecs.lookup(charset).name
    usual = ("utf-8", "windows-1252", "gbk", "utf-16")
    first, *others = (name for name in usual if codecs.lookup(name).name != given)
    return unreadable(
        f"The file is not text in the encoding {quote(charset)}{place}. Mend it, or name the "
        f'right encoding as the charset, as in "Content-Type: text/csv; charset={first}" '
        f"(or {', or '.join(others)}), or with --charset on the command line. A workbook or a "
        "Parquet file needs its own Content-Type."
    )
