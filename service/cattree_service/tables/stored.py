"""The stored form of a dataset: raw values, by column, in a zip file.

Values are stored as they came, because the options that settle their types arrive with each
training request. Rows are cut into parts, so that a file can be written in bounded memory.

    manifest.json          {"format": 1, "is_text": ..., "names": [...], "parts": [rows, ...]}
    <column>/<part>.f8     little-endian float64, NaN for missing; or else both of:
    <column>/<part>.json   the part's distinct values
    <column>/<part>.index  each row's position among them, as unsigned integers of equal width

A column has no entries for the parts that came before its first appearance.
"""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cattree.internal.tables import Cells, Distinct, Numbers, Table, factorize, to_cells
from cattree_service.tables.batches import Batch, unreadable
from cattree_service.tables.sources import json_value

FORMAT = 1
_UNIQUE_SHARE = 0.98
_JSON_SCALARS = {str, int, float, bool, type(None)}


def write_dataset(path: Path, batches: Iterable[Batch], *, is_text: bool) -> None:
    positions: dict[str, int] = {}
    parts: list[int] = []
    with zipfile.ZipFile(path, "w") as archive:
        for batch in batches:
            for name, values in batch.items():
                stem = f"{positions.setdefault(name, len(positions))}/{len(parts)}"
                for suffix, content in _encode(to_cells(values)).items():
                    archive.writestr(f"{stem}.{suffix}", content)
            parts.append(max(map(len, batch.values()), default=0))
        manifest = {"format": FORMAT, "is_text": is_text, "names": list(positions), "parts": parts}
        archive.writestr("manifest.json", json.dumps(manifest))


def _encode(cells: Cells) -> dict[str, bytes]:
    if isinstance(cells, Numbers):
        return {"f8": cells.array.astype("<f8").tobytes()}
    cells = cells.distinct()
    values = cells.values
    if not set(map(type, values)) <= _JSON_SCALARS:
        # Lists and objects are refused if their column is used, so their contents are not needed.
        values = [
            type(v)() if isinstance(v, list | tuple | dict) else json_value(v) for v in values
        ]
    index = cells.index.astype(np.min_scalar_type(len(values)).newbyteorder("<"))
    return {"json": json.dumps(values, separators=(",", ":")).encode(), "index": index.tobytes()}


class StoredTable(Table):
    """A dataset on disk. Each column is read when it is asked for."""

    def __init__(self, path: Path) -> None:
        with _reading():
            # The file stays open, so the table outlives its path. It closes with the table.
            self._archive = zipfile.ZipFile(path)
            manifest = json.loads(self._archive.read("manifest.json"))
            if manifest["format"] != FORMAT:
                raise unreadable(
                    f"The dataset has format {manifest['format']}, but this release reads "
                    f"format {FORMAT}. Upgrade cattree, or upload the file again."
                )
            self._positions = {name: position for position, name in enumerate(manifest["names"])}
            self._parts: list[int] = manifest["parts"]
            self.is_text = manifest["is_text"]
            self.n_rows = sum(self._parts)

    @property
    def names(self) -> list[str]:
        return list(self._positions)

    @cached_property
    def _entries(self) -> set[str]:
        return set(self._archive.namelist())

    def column(self, name: str) -> Cells:
        with _reading():
            parts = [
                self._read_part(f"{self._positions[name]}/{number}", rows)
                for number, rows in enumerate(self._parts)
                if rows
            ]
        arrays = [part.array for part in parts if isinstance(part, Numbers)]
        if arrays and len(arrays) == len(parts):
            return Numbers(np.concatenate(arrays))
        return _join([part.distinct() for part in parts], self.n_rows)

    def _read_part(self, stem: str, rows: int) -> Cells:
        read = self._archive.read
        if f"{stem}.f8" in self._entries:
            return Numbers(np.frombuffer(read(f"{stem}.f8"), "<f8"))
        if f"{stem}.json" not in self._entries:
            return Numbers(np.full(rows, np.nan))
        index = read(f"{stem}.index")
        positions = np.frombuffer(index, f"<u{len(index) // rows}").astype(np.intp)
        return Distinct(json.loads(read(f"{stem}.json")), positions)


def _join(parts: list[Distinct], n_rows: int) -> Distinct:
    values: list[Any] = [value for part in parts for value in part.values]
    # Values need not be distinct, and where they hardly repeat, merging them would gain nothing.
    is_unique = len(values) > _UNIQUE_SHARE * n_rows and len(parts) > 1
    merged = Distinct(values, np.arange(len(values))) if is_unique else factorize(values)
    index = np.empty(n_rows, dtype=np.intp)
    row = first = 0
    for part in parts:
        moved = np.append(merged.index[first : first + len(part.values)], -1)
        index[row : row + len(part.index)] = moved[part.index]
        row, first = row + len(part.index), first + len(part.values)
    return Distinct(merged.values, index)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError):
        raise unreadable("The stored dataset is damaged. Upload the file again.") from None
