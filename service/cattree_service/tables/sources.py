"""The kinds of file that can be read, and the reader of each."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from json import JSONDecoder
from pathlib import Path

from cattree.errors import InputError
from cattree.internal import Limits
from cattree.internal.tables import by_row, quote
from cattree_service.tables.batches import Batch, unreadable
from cattree_service.tables.delimited import read_delimited
from cattree_service.tables.json_rows import (
    AS_SENT,
    NAN_AS_NULL,
    Record,
    SizedRecord,
    in_batches,
    json_array,
    json_lines,
)

MEDIA_TYPES = {
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/x-ndjson": "jsonl",
    "application/json": "json",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/csv": "csv",
    "text/tsv": "tsv",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "application/x-jsonlines": "jsonl",
    "application/ndjson": "jsonl",
    "application/parquet": "parquet",
    "application/x-parquet": "parquet",
    "application/vnd.ms-excel.sheet.macroenabled.12": "xlsx",
}
"""Each media type's format. The usual name of a format comes before its other names."""

_OTHER_SUFFIXES = {
    "txt": "csv",
    "data": "csv",
    "dat": "csv",
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
    "xlsm": "xlsx",
}


def media_type_of(file_name: str) -> str:
    """The media type that a file's name suggests, looking past a final .gz."""
    suffix = Path(file_name.lower().removesuffix(".gz")).suffix.removeprefix(".")
    for media_type, kind in MEDIA_TYPES.items():
        if kind == _OTHER_SUFFIXES.get(suffix, suffix):
            return media_type
    raise unreadable(
        f"The name {quote(file_name)} does not tell the file's format. It should end in .csv, "
        ".tsv, .jsonl, .json, .parquet or .xlsx, with or without .gz."
    )


@dataclass(frozen=True)
class Source:
    path: Path
    kind: str
    charset: str
    sheet: str | None

    @classmethod
    def of(cls, path: Path, content_type: str, sheet: str | None) -> "Source":
        header = Message()
        header["Content-Type"] = content_type
        if (kind := MEDIA_TYPES.get(header.get_content_type())) is None:
            raise unreadable(
                f"Files of the type {quote(content_type)} cannot be read. "
                f"Use one of {', '.join(MEDIA_TYPES)}."
            )
        if sheet is not None and kind != "xlsx":
            raise InputError("invalid_params", "sheet is given, but the file is not a workbook.")
        return cls(path, kind, header.get_content_charset() or "utf-8", sheet)

    @property
    def is_text(self) -> bool:
        return self.kind in ("csv", "tsv")

    def batches(self, limits: Limits, max_bytes: int | None = None) -> Iterator[Batch]:
        """`max_bytes` bounds a workbook's size after decompression."""
        # pyarrow and openpyxl are slow to import, so only a process that needs one does.
        if self.kind == "parquet":
            from cattree_service.tables.parquet import read_parquet

            return read_parquet(self.path, limits)
        if self.kind == "xlsx":
            from cattree_service.tables.workbook import read_workbook

            return read_workbook(self.path, self.sheet, limits, max_bytes)
        if self.is_text:
            delimiter = "\t" if self.kind == "tsv" else ","
            return read_delimited(self.path, self.charset, limits.max_columns, delimiter)
        return in_batches(self._json_records(NAN_AS_NULL), limits.max_columns)

    def _json_records(self, decoder: JSONDecoder) -> Iterator[SizedRecord]:
        return (json_array if self.kind == "json" else json_lines)(self.path, self.charset, decoder)

    def rows(self) -> Iterator[Record]:
        if self.kind in ("json", "jsonl"):
            yield from (record for record, _ in self._json_records(AS_SENT))
            return
        for batch in self.batches(Limits(max_training_cells=sys.maxsize)):
            for values in zip(*map(by_row, batch.columns.values()), strict=True):
                yield dict(zip(batch.columns, values, strict=True))


def read_rows(
    path: Path, *, content_type: str | None = None, sheet: str | None = None
) -> Iterator[Record]:
    """A local file's rows in order, one at a time. A delimited file's cells keep their text."""
    content_type = content_type or media_type_of(path.name)
    if path.suffix.lower() != ".gz":
        yield from Source.of(path, content_type, sheet).rows()
        return
    with tempfile.TemporaryDirectory(prefix="cattree-") as folder:
        unpacked = Path(folder, "rows")
        try:
            with gzip.open(path) as packed, unpacked.open("wb") as file:
                shutil.copyfileobj(packed, file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise unreadable(f"The file is not valid gzip: {error}.") from None
        yield from Source.of(unpacked, content_type, sheet).rows()
