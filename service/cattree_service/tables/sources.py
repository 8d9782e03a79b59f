"""The kinds of file that can be read, and the reader of each."""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

from cattree.internal import Limits
from cattree.internal.tables import UnusableValueError, plain, quote
from cattree_service.tables.batches import Batch, unreadable
from cattree_service.tables.json_rows import Record, in_batches, json_array, json_lines

MEDIA_TYPES = {
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/x-ndjson": "jsonl",
    "application/json": "json",
    "application/vnd.apache.parquet": "parquet",
    "application/csv": "csv",
    "text/tsv": "tsv",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "application/x-jsonlines": "jsonl",
    "application/ndjson": "jsonl",
    "application/parquet": "parquet",
    "application/x-parquet": "parquet",
}
"""Each media type's format. The usual name of a format comes before its other names."""

_OTHER_SUFFIXES = {
    "txt": "csv",
    "data": "csv",
    "dat": "csv",
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
}


def media_type_of(file_name: str) -> str:
    """The media type that a file's name suggests, looking past a final .gz."""
    suffix = Path(file_name.lower().removesuffix(".gz")).suffix.removeprefix(".")
    for media_type, kind in MEDIA_TYPES.items():
        if kind == _OTHER_SUFFIXES.get(suffix, suffix):
            return media_type
    raise unreadable(
        f"The name {quote(file_name)} does not tell the file's format. It should end in .csv, "
        ".tsv, .jsonl, .json or .parquet, with or without .gz."
    )


@dataclass(frozen=True)
class Source:
    path: Path
    kind: str
    charset: str

    @classmethod
    def of(cls, path: Path, content_type: str) -> "Source":
        header = Message()
        header["Content-Type"] = content_type
        if (kind := MEDIA_TYPES.get(header.get_content_type())) is None:
            raise unreadable(
                f"Files of the type {quote(content_type)} cannot be read. "
                f"Use one of {', '.join(MEDIA_TYPES)}."
            )
        return cls(path, kind, header.get_content_charset() or "utf-8")

    @property
    def is_text(self) -> bool:
        return self.kind in ("csv", "tsv")

    def batches(self, max_columns: int) -> Iterator[Batch]:
        # Imported here so that the API process, which only names media types, never loads DuckDB.
        from cattree_service.tables.delimited import read_delimited
        from cattree_service.tables.parquet import read_parquet

        if self.is_text:
            delimiter = "\t" if self.kind == "tsv" else ","
            return read_delimited(self.path, self.charset, max_columns, delimiter)
        if self.kind == "parquet":
            return read_parquet(self.path, max_columns)
        return in_batches(self._json_records(), max_columns)

    def _json_records(self) -> Iterator[Record]:
        return (json_array if self.kind == "json" else json_lines)(self.path, self.charset)

    def rows(self) -> Iterator[Record]:
        if self.kind in ("json", "jsonl"):
            for record in self._json_records():
                yield {name: json_value(value) for name, value in record.items()}
            return
        for batch in self.batches(Limits.max_columns):
            columns = [c if self.is_text else map(json_value, c) for c in batch.values()]
            for values in zip(*columns, strict=True):
                yield dict(zip(batch, values, strict=True))


def json_value(value: Any) -> Any:
    """A cell as JSON can carry it. What no column can hold is kept, for the engine to refuse."""
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): json_value(item) for key, item in value.items()}
    try:
        return plain(value)
    except UnusableValueError:
        return value if isinstance(value, float) else {"unreadable": quote(value)}


def read_rows(path: Path, *, content_type: str | None = None) -> Iterator[Record]:
    """A local file's rows in order, one at a time. A delimited file's cells keep their text."""
    content_type = content_type or media_type_of(path.name)
    if path.suffix.lower() != ".gz":
        yield from Source.of(path, content_type).rows()
        return
    with tempfile.TemporaryDirectory(prefix="cattree-") as folder:
        unpacked = Path(folder, "rows")
        try:
            with gzip.open(path) as packed, unpacked.open("wb") as file:
                shutil.copyfileobj(packed, file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise unreadable(f"The file is not valid gzip: {error}.") from None
        yield from Source.of(unpacked, content_type).rows()
