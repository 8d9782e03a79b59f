"""JSON Lines, and a JSON array of rows that is never held whole."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from cattree.internal.tables import name_of
from cattree_service.tables.batches import (
    BATCH_BYTES,
    LONGEST_ROW,
    Batch,
    batch_rows,
    check_columns,
    unreadable,
)
from cattree_service.tables.text import open_text, read_lines

Record = dict[str, Any]
SizedRecord = tuple[Record, int]
"""With the number of characters that it took in the file."""

AS_SENT = json.JSONDecoder()
NAN_AS_NULL = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
_READ_AHEAD = 2**20
_SPACE = re.compile(r"\s*")
_LINES_HINT = "For one object a line, use the type application/x-ndjson."
_ARRAY_HINT = "For an array of rows, use the type application/json."


def json_lines(path: Path, charset: str, decoder: json.JSONDecoder) -> Iterator[SizedRecord]:
    for number, line in enumerate(read_lines(path, charset), start=1):
        if line.isspace():
            continue
        try:
            record = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            hint = _ARRAY_HINT if line.lstrip().startswith("[") else ""
            raise unreadable(f"Line {number} {_fault(error)}. {hint}".rstrip()) from None
        if not isinstance(record, dict):
            raise unreadable(f"Line {number} is not a JSON object. {_ARRAY_HINT}")
        yield record, len(line)


def json_array(path: Path, charset: str, decoder: json.JSONDecoder) -> Iterator[SizedRecord]:
    with open_text(path, charset) as file:
        stream = _Stream(file, decoder)
        if not stream.skip("["):
            raise unreadable(f"The file must be a JSON array of rows. {_LINES_HINT}")
        row = 0
        while not stream.skip("]"):
            if row and not stream.skip(","):
                raise unreadable(f"The JSON array breaks off after row {row - 1}.")
            try:
                record, size = stream.value()
            except (ValueError, RecursionError) as error:
                raise unreadable(f"Row {row} {_fault(error)}.") from None
            if not isinstance(record, dict):
                raise unreadable(f"Row {row} is not a JSON object of column names and values.")
            yield record, size
            row += 1
        if stream.peek():
            raise unreadable("The file goes on after the end of its JSON array.")


def _fault(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        raise error  # The charset is at fault, which `open_text` explains.
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at').lower()}"
    return "is nested too deeply" if isinstance(error, RecursionError) else "has too long a number"


class _Stream:
    """A window that moves over a JSON text."""

    def __init__(self, file: TextIO, decoder: json.JSONDecoder) -> None:
        self._file, self._decoder = file, decoder
        self._text = ""
        self._at = 0

    def _read_more(self) -> bool:
        more = self._file.read(_READ_AHEAD)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> tuple[Any, int]:
        """The next value, and its length in characters."""
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if len(self._text) - self._at > LONGEST_ROW or not self._read_more():
                    raise
            else:
                size, self._at = end - self._at, end
                return value, size


def in_batches(records: Iterator[SizedRecord], max_columns: int) -> Iterator[Batch]:
    """Each batch has every column that has been seen so far."""
    keys: dict[str, None] = {}
    pending: list[Record] = []
    full, pending_size = batch_rows(0), 0

    def batch() -> Batch:
        return Batch(
            {name_of(k): [record.get(k) for record in pending] for k in keys}, len(pending)
        )

    for record, size in records:
        pending.append(record)
        pending_size += size
        if not record.keys() <= keys.keys():
            keys.update(dict.fromkeys(record))
            check_columns(len(keys), max_columns)
            full = batch_rows(len(keys))
        if len(pending) >= full or pending_size > BATCH_BYTES:
            yield batch()
            pending.clear()
            pending_size = 0
    yield batch()
