"""Writes the answers of /predict as the file that a batch would give."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from cattree.internal import replacing
from cattree.internal.tables import by_dotted_name, quote_all
from cattree_service.cli.piecewise import Row
from cattree_service.client import Prediction
from cattree_service.problems import Problem, SetupError
from cattree_service.results import ResultFormat
from cattree_service.results.columns import answer_columns, piece_of
from cattree_service.results.files import encode, read_pieces, write_pieces
from cattree_service.results.values import array_as_sent, array_of

Answers = Iterable[tuple[list[Row], Prediction]]


@contextmanager
def opened(path: Path | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.flush()
    else:
        with replacing(path) as partial, partial.open("wb") as file:
            yield file


def write_answers(
    answers: Answers,
    keep: Sequence[str],
    stream: BinaryIO,
    kind: ResultFormat,
    *,
    from_json: bool = False,
) -> None:
    pieces = _pieces(answers, keep, array_as_sent if from_json and kind != "parquet" else array_of)
    if kind != "parquet":
        stream.writelines(encode(pieces, kind, as_sent=from_json))
        return
    with tempfile.TemporaryDirectory(prefix="cattree-") as folder:
        # A column's type is known only after its last row.
        schema = write_pieces(path := Path(folder, "pieces"), pieces)
        stream.writelines(encode(read_pieces(path), kind, schema))


def keeps_floats(rows: list[Row], keep: Sequence[str]) -> bool:
    return any(
        type(row.get(name)) is float for row in _with_dotted_names(rows, keep) for name in keep
    )


def _pieces(
    answers: Answers, keep: Sequence[str], to_array: Callable[[list[Any]], Any]
) -> Iterator[Any]:
    for number, (rows, answer) in enumerate(answers):
        rows = _with_dotted_names(rows, keep)
        if not number:
            _check_kept(keep, rows)
        kept = [(name, to_array([row.get(name) for row in rows])) for name in keep]
        try:
            yield piece_of(kept, list(answer_columns(answer)))
        except Problem as problem:
            raise SetupError(problem.detail) from None


def _with_dotted_names(rows: list[Row], keep: Sequence[str]) -> list[Row]:
    if any("." in name for name in keep):
        return [dict(by_dotted_name(row)) | row for row in rows]
    return rows


def _check_kept(keep: Sequence[str], rows: list[Row]) -> None:
    found = dict.fromkeys(name for row in rows for name in row)
    if absent := [name for name in keep if name not in found]:
        raise SetupError(
            f"--keep names {quote_all(absent)}, which the file does not have. "
            f"Its columns are: {quote_all(list(found), 50)}."
        )
