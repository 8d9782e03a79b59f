"""The work of one part, a short piece of the dataset at a time. Each step makes one file."""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cattree.errors import Notice
from cattree.internal import long_request
from cattree.internal.long_request import Standing, categories_of
from cattree.internal.serving import ServedModel
from cattree.internal.tables import RawColumn, Table, objects_around, open_objects
from cattree_service.batches.options import BatchOptions
from cattree_service.batches.reading import Piece, read_piece
from cattree_service.batches.summary import merge_warnings, summary_of
from cattree_service.results.columns import answer_columns, piece_of, reason_columns
from cattree_service.results.files import unpacked, write_pieces
from cattree_service.results.values import array_of, encodable
from cattree_service.tables.stored import StoredTable

_NUMBERS_A_PIECE = 2**21
_MOST_ROWS_A_PIECE = 2**17
_NUMBERS_A_REASON = 50  # for the memory of its Python objects


class PartWork:
    def __init__(
        self, model: ServedModel, options: BatchOptions, dataset: StoredTable, start: int, stop: int
    ) -> None:
        self._model, self._options, self._dataset = model, options, dataset
        self._start, self._stop = start, stop
        self._is_prefix = options["counter_mode"] == "PrefixTest"
        schema = unpacked(dataset.arrow_schema.hex()) if dataset.arrow_schema else ()
        self._sent_as = {field.name: field.type for field in schema}

    def count(self, destination: Path) -> None:
        found = (categories_of(self._model, p.table, p.read.codes) for p in self._pieces())
        with destination.open("wb") as file:
            np.save(file, long_request.tally(found))

    def add_up(self, tallies: Sequence[Path], destination: Path) -> None:
        """Overwrites the files of `tallies`."""
        mapped = [partial(np.load, path, mmap_mode="r+") for path in tallies]
        standings = long_request.add_up(self._model, mapped, prefix=self._is_prefix)
        with zipfile.ZipFile(destination, "w") as archive:
            for number, standing in enumerate(standings):
                for name, array in standing._asdict().items():
                    with archive.open(f"{number}/{name}", "w", force_zip64=True) as entry:
                        np.save(entry, array)

    def score(
        self, standing: Standing | None, destination: Path, *, live_drift: bool
    ) -> dict[str, Any]:
        """Returns the part's summary, with its rows' `counts` by bin if there are any."""
        model = self._model
        by_bin = model.no_counts() if live_drift and model.has_profile else None
        warnings: list[Notice] = []
        skipped = 0

        def results() -> Iterator[Any]:
            nonlocal warnings, skipped
            for piece in self._pieces():
                warnings = merge_warnings([*warnings, *piece.read.warnings])
                skipped += len(piece.errors)
                if standing:
                    own = categories_of(self._model, piece.table, piece.read.codes)
                    counts = long_request.next_counts(standing, own, prefix=self._is_prefix)
                    piece.read.counts = counts
                names = self._options["keep"]
                kept = [array_of(_kept(piece.whole, n), self._sent_as.get(n)) for n in names]
                yield result_of(self._model, self._options, piece, kept, by_bin)

        schema = write_pieces(destination, results())
        summary = summary_of(self._stop - self._start, skipped, warnings, schema)
        return summary if by_bin is None else summary | {"counts": by_bin.tolist()}

    def _pieces(self) -> Iterator[Piece]:
        model, options = self._model, self._options
        width = model.n_features + model.n_outputs + len(options["keep"])
        if options["reasons"] or options["counter_mode"] != "SkipTest":
            width += 4 * model.n_encodings
        if options["reasons"]:
            width += model.explanation_size(1) + _NUMBERS_A_REASON * options["reasons"]
        most_rows = min(_NUMBERS_A_PIECE // width + 1, _MOST_ROWS_A_PIECE)
        skip = options["on_error"] == "skip"
        for first, table in self._dataset.pieces(self._start, self._stop, most_rows):
            yield read_piece(model, table, first, strict=options["strict"], skip=skip)


def result_of(
    model: ServedModel,
    options: BatchOptions,
    piece: Piece,
    kept: Sequence[Any],
    by_bin: NDArray[np.int64] | None = None,
) -> Any:
    """The piece's rows of the result. `kept` has an array for each column of the option `keep`."""
    mode, most = options["counter_mode"], options["reasons"]
    prediction = model.score(piece.read, mode, options["threshold"], options["interval"], by_bin)
    answer = {field.name: getattr(prediction, field.name) for field in fields(prediction)}
    added = list(answer_columns(answer))
    if most:
        reasons = (
            model.reasons(piece.table, piece.read, prediction, mode, most)
            if piece.table.n_rows
            else []
        )
        added += reason_columns(reasons, most)
    n_rows, errors = piece.whole.n_rows, pa.nulls(piece.whole.n_rows, pa.string())
    if piece.errors:
        index = np.full(n_rows, -1)
        index[piece.positions] = np.arange(len(piece.positions))
        added = [(name, array.take(pa.array(index, mask=index < 0))) for name, array in added]
        messages = map(piece.errors.get, range(n_rows))
        errors = pa.array([each and encodable(each) for each in messages], pa.string())
    if options["on_error"] == "skip":
        added.append(("error", errors))
    return piece_of(list(zip(options["keep"], kept, strict=True)), added)


def read_standing(file: IO[bytes], number: int) -> Standing:
    with zipfile.ZipFile(file) as archive:
        return Standing(*(np.load(archive.open(f"{number}/{name}")) for name in Standing._fields))


def _kept(table: Table, name: str) -> RawColumn:
    if table.has(name):
        return table.column(name)
    return open_objects(table, objects_around([name])).column(name)
