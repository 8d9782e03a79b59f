"""A result's pieces in a file of our own, and in the formats that users ask for."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from cattree_service.results import ResultFormat
from cattree_service.results.texts import (
    csv_cell,
    csv_cells,
    json_values,
    plain_texts,
    strict_json_values,
)
from cattree_service.results.values import common_type, json_text


def write_pieces(path: Path, pieces: Iterable[Any]) -> str:
    """Returns their common schema. Each is a separate Arrow stream, as their types may differ."""
    schemas = set()
    with pa.OSFile(str(path), "wb") as file:
        for piece in pieces:
            with pa.ipc.new_stream(file, piece.schema) as stream:
                stream.write(piece)
            schemas.add(_packed(piece.schema))
    return common_schema(schemas)


def read_pieces(path: Path) -> Iterator[Any]:
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            yield from pa.ipc.open_stream(file)


def common_schema(schemas: Iterable[str]) -> str:
    """Schemas are serialised, in hexadecimal."""
    by_column = zip(*map(unpacked, set(schemas)), strict=True)
    fields = [(same[0].name, common_type(field.type for field in same)) for same in by_column]
    return _packed(pa.schema(fields))


def unpacked(schema: str) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(schema)))


def _packed(schema: Any) -> str:
    return bytes(schema.serialize()).hex()


def encode(
    pieces: Iterable[Any], kind: ResultFormat, schema: str = "", *, as_sent: bool = False
) -> Iterator[bytes]:
    """The file, a piece at a time. Only Parquet needs the pieces' common `schema`.

    With `as_sent`, JSON Lines keep the `NaN` and `Infinity` of a file that had them.
    """
    if kind == "parquet":
        return _parquet(pieces, unpacked(schema))
    return _csv(pieces) if kind == "csv" else (_json_lines(piece, as_sent) for piece in pieces)


def _csv(pieces: Iterable[Any]) -> Iterator[bytes]:
    for number, piece in enumerate(pieces):
        if not number:
            yield (",".join(map(csv_cell, piece.column_names)) + "\r\n").encode()
        cells = map(csv_cells, piece.columns, piece.schema)
        yield _joined([each for column in cells for each in (",", column)][1:], "\r\n")


def _json_lines(piece: Any, as_sent: bool) -> bytes:
    values_of = json_values if as_sent else strict_json_values
    texts: list[Any] = []
    for array, field in zip(piece.columns, piece.schema, strict=True):
        key = f"{', ' if texts else '{'}{json_text(field.name)}: "
        texts += [key, values_of(array, field).fill_null("null")]
    return _joined(texts, "}\n")


def _joined(texts: list[Any], end: str) -> bytes:
    lines = pc.binary_join_element_wise(*texts, end, "")
    _, offsets, characters = lines.buffers()
    return bytes(characters[: np.frombuffer(offsets, np.int32)[len(lines)]])


def _parquet(pieces: Iterable[Any], schema: Any) -> Iterator[bytes]:
    # Parquet has a type for a column of nulls, but few programs read it.
    schema = pa.schema(f.with_type(pa.string()) if f.type == pa.null() else f for f in schema)
    # Fractions seldom repeat, and finding that out takes most of the time.
    repeating = [field.name for field in schema if field.type != pa.float64()]
    sink = _Sink()
    with pyarrow.parquet.ParquetWriter(sink, schema, use_dictionary=repeating) as writer:
        for piece in pieces:
            arrays = map(_cast, piece.columns, piece.schema, schema.types)
            writer.write_batch(pa.record_batch(list(arrays), schema=schema))
            yield sink.take()
    yield sink.take()


def _cast(array: Any, field: Any, kind: Any) -> Any:
    return plain_texts(array, field) if kind == pa.string() else array.cast(kind)


class _Sink(io.RawIOBase):
    """Holds what has been written until it is taken."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self._written.append(bytes(content))
        return len(content)

    def take(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)
