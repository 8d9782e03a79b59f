"""The stored form of a dataset: raw values, by column, in a zip file.

Values are stored as they came, because the options that settle their types arrive with each
training request. Rows are cut into parts, so that a file can be written in bounded memory.

    manifest.json          the fields of `Manifest`
    <column>/<part>.*      one of the forms in `parts.py`

A column has no entries for the parts that came before its first appearance.

A dataset that needs nothing of format 2 is stored as format 1, so that during an upgrade the
replicas that are not yet replaced can read it.
"""

import json
import zipfile
import zlib
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from cattree.internal.tables import Columns, Distinct, RawColumn, Table, quote
from cattree_service.formats import Format
from cattree_service.tables import parts
from cattree_service.tables.batches import Batch, unreadable


class Manifest(TypedDict):
    format: int
    is_text: bool
    names: list[str]
    parts: list[int]
    """The number of rows in each."""
    with_objects: list[str]
    """The columns that hold an object in some row."""
    keeps_nested: bool
    arrow_schema: NotRequired[str]
    """A Parquet file's, in hexadecimal, so that a batch can give columns back in their types."""


def _from_format_1(manifest: Any) -> Any:
    """Its parts are valid as they are, but 0.1.0 stored every list and object as an empty one."""
    return {"with_objects": [], "keeps_nested": False} | manifest


FORMAT = Format("The dataset", [_from_format_1])
_FORMS_OF_FORMAT_1 = ({"f8"}, {"json", "index"})


def write_dataset(path: Path, batches: Iterable[Batch], *, is_text: bool) -> None:
    positions: dict[str, int] = {}
    sizes: list[int] = []
    with_objects: set[str] = set()
    arrow_schema, fits_format_1 = b"", True
    with zipfile.ZipFile(path, "w") as archive:
        for batch in batches:
            for name, column in batch.columns.items():
                stem = f"{positions.setdefault(name, len(positions))}/{len(sizes)}"
                containers = set() if is_text else parts.containers_in(column)
                if dict in containers:
                    with_objects.add(name)
                entries = parts.encode(column, is_nested=bool(containers))
                fits_format_1 &= entries.keys() in _FORMS_OF_FORMAT_1
                for suffix, content in entries.items():
                    archive.writestr(f"{stem}.{suffix}", content)
            sizes.append(batch.n_rows)
            arrow_schema = batch.arrow_schema
        manifest = Manifest(
            format=1 if fits_format_1 else FORMAT.current,
            is_text=is_text,
            names=list(positions),
            parts=sizes,
            with_objects=sorted(with_objects),
            keeps_nested=True,
            arrow_schema=arrow_schema.hex(),
        )
        archive.writestr("manifest.json", json.dumps(manifest))


class StoredTable(Table):
    """A dataset on disk. Each column is read when it is asked for."""

    def __init__(self, path: Path | IO[bytes]) -> None:
        with _reading():
            # The file stays open, so the table outlives its path. It closes with the table.
            self._archive = zipfile.ZipFile(path)
            stored = json.loads(self._archive.read("manifest.json"))
            manifest: Manifest = FORMAT.upgrade(stored, stored["format"])
            self._manifest = manifest
            self._positions = {name: position for position, name in enumerate(manifest["names"])}
            self.is_text = manifest["is_text"]
            self.n_rows = sum(manifest["parts"])
            self.arrow_schema = bytes.fromhex(manifest.get("arrow_schema", ""))

    @property
    def names(self) -> list[str]:
        return list(self._positions)

    def names_with_objects(self, skipped: Container[str]) -> Collection[str]:
        return {name for name in self._manifest["with_objects"] if name not in skipped}

    @cached_property
    def _suffixes(self) -> dict[str, list[str]]:
        suffixes: dict[str, list[str]] = {}
        for entry in self._archive.namelist():
            stem, _, suffix = entry.partition(".")
            suffixes.setdefault(stem, []).append(suffix)
        return suffixes

    def column(self, name: str) -> RawColumn:
        texts: dict[Any, Any] = {}
        numbers = (number for number, n_rows in enumerate(self._manifest["parts"]) if n_rows)
        return parts.join([self._part(number, name, texts) for number in numbers])

    def pieces(self, start: int, stop: int, most_rows: int) -> Iterator[tuple[int, Table]]:
        """The rows from `start` up to `stop`, as short tables, each with its first row's number."""
        bounds = pairwise(accumulate(self._manifest["parts"], initial=0))
        for number, (first, end) in enumerate(bounds):
            rows = np.arange(max(start, first), min(stop, end)) - first
            if len(rows):
                whole = self._lazy_part(number)
                for piece in np.array_split(rows, -(-len(rows) // most_rows)):
                    yield first + int(piece[0]), take_rows(whole, piece)

    def _lazy_part(self, number: int) -> Table:
        names = self.names
        fetch = cache(lambda position: self._part(number, names[position], {}))
        return Columns(names, self._manifest["parts"][number], fetch, is_text=self.is_text)

    def _part(self, number: int, name: str, texts: dict[Any, Any]) -> RawColumn:
        with _reading():
            entries = self._entries(f"{self._positions[name]}/{number}")
            part = parts.decode(entries, self._manifest["parts"][number], texts)
        if (
            not self._manifest["keeps_nested"]
            and isinstance(part, Distinct)
            and parts.containers_in(part)
        ):
            raise unreadable(
                f"Column {quote(name)} holds lists or objects, and the release that stored this "
                "dataset did not keep their contents. Upload the file again, or ignore the column."
            )
        return part

    def _entries(self, stem: str) -> dict[str, bytes]:
        suffixes = self._suffixes.get(stem, [])
        return {suffix: self._archive.read(f"{stem}.{suffix}") for suffix in suffixes}


def take_rows(table: Table, rows: NDArray[np.intp]) -> Table:
    """Some of a piece's rows, given in rising order. A column is cut when it is first asked for."""
    if len(rows) == table.n_rows:
        return table
    fetch = cache(lambda position: parts.take(table.column(table.names[position]), rows))
    return Columns(table.names, len(rows), fetch, is_text=table.is_text)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError):
        raise unreadable("The stored dataset is damaged. Upload the file again.") from None
