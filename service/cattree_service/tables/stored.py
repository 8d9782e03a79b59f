"""The stored form of a dataset: raw values, by column, in a zip file.

Values are stored as they came, because the options that settle their types arrive with each
training request. Rows are cut into parts, so that a file can be written in bounded memory.

    manifest.json          the fields of `Manifest`
    <column>/<part>.*      one of the forms in `parts.py`

A column has no entries for the parts that came before its first appearance.
"""

import json
import zipfile
import zlib
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from cattree.internal.tables import Distinct, RawColumn, Table, quote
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


def _from_format_1(manifest: Any) -> Any:
    """Its parts are valid as they are, but it stored every list and object as an empty one."""
    return manifest | {"with_objects": [], "keeps_nested": False}


FORMAT = Format("The dataset", [_from_format_1])


def write_dataset(path: Path, batches: Iterable[Batch], *, is_text: bool) -> None:
    positions: dict[str, int] = {}
    sizes: list[int] = []
    with_objects: set[str] = set()
    with zipfile.ZipFile(path, "w") as archive:
        for batch in batches:
            for name, column in batch.columns.items():
                stem = f"{positions.setdefault(name, len(positions))}/{len(sizes)}"
                containers = set() if is_text else parts.containers_in(column)
                if dict in containers:
                    with_objects.add(name)
                for suffix, content in parts.encode(column, is_nested=bool(containers)).items():
                    archive.writestr(f"{stem}.{suffix}", content)
            sizes.append(batch.n_rows)
        manifest = Manifest(
            format=FORMAT.current,
            is_text=is_text,
            names=list(positions),
            parts=sizes,
            with_objects=sorted(with_objects),
            keeps_nested=True,
        )
        archive.writestr("manifest.json", json.dumps(manifest))


class StoredTable(Table):
    """A dataset on disk. Each column is read when it is asked for."""

    def __init__(self, path: Path) -> None:
        with _reading():
            # The file stays open, so the table outlives its path. It closes with the table.
            self._archive = zipfile.ZipFile(path)
            stored = json.loads(self._archive.read("manifest.json"))
            manifest: Manifest = FORMAT.upgrade(stored, stored["format"])
            self._manifest = manifest
            self._positions = {name: position for position, name in enumerate(manifest["names"])}
            self.is_text = manifest["is_text"]
            self.n_rows = sum(manifest["parts"])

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
        with _reading():
            found = [
                parts.decode(self._entries(f"{self._positions[name]}/{number}"), n_rows, texts)
                for number, n_rows in enumerate(self._manifest["parts"])
                if n_rows
            ]
        listed = (part.values for part in found if isinstance(part, Distinct))
        if not self._manifest["keeps_nested"] and any(map(parts.containers_in, listed)):
            raise unreadable(
                f"Column {quote(name)} holds lists or objects, and the release that stored this "
                "dataset did not keep their contents. Upload the file again, or ignore the column."
            )
        return parts.join(found)

    def _entries(self, stem: str) -> dict[str, bytes]:
        suffixes = self._suffixes.get(stem, [])
        return {suffix: self._archive.read(f"{stem}.{suffix}") for suffix in suffixes}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError):
        raise unreadable("The stored dataset is damaged. Upload the file again.") from None
