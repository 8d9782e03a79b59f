"""Writes predictions as CSV that a spreadsheet will not run, or as JSON Lines."""

import csv
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TextIO
from uuid import uuid4

from cattree.internal.tables import by_dotted_name, quote, quote_all
from cattree_service.client import Prediction
from cattree_service.problems import SetupError
from cattree_service.tables.json_values import json_value

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?\s*")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only if all goes well."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        yield path
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise SetupError(f"The folder {path.parent} does not exist.")
    partial = path.with_name(f".cattree-{uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def opened(path: Path | None) -> Iterator[TextIO]:
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(**text)
        yield sys.stdout
        sys.stdout.flush()
    else:
        with replacing(path) as partial, partial.open("w", **text) as file:
            yield file


class PredictionWriter:
    """A record holds the kept columns, `prediction`, and the answer's other numbers."""

    def __init__(self, stream: TextIO, kind: Literal["csv", "jsonl"], keep: Sequence[str]) -> None:
        self._stream = stream
        self._csv = csv.writer(stream) if kind == "csv" else None
        self._keep = list(dict.fromkeys(keep))
        self._header: list[str] = []

    def write(self, rows: list[dict[str, Any]], answer: Prediction) -> None:
        if any("." in name for name in self._keep):
            rows = [dict(by_dotted_name(row)) | row for row in rows]
        if not self._header:
            self._begin(rows, answer)
        tables = [table for _, table in _number_columns(answer)]
        for row, label, *parts in zip(rows, answer["predictions"], *tables, strict=True):
            numbers = [number for part in parts for number in part]
            kept = (json_value(row.get(name), datetime.isoformat) for name in self._keep)
            values = [*kept, label]
            if self._csv:
                self._csv.writerow([*map(_cell, values), *numbers])
            else:
                record = dict(zip(self._header, [*values, *numbers], strict=True))
                self._stream.write(json.dumps(record, ensure_ascii=False) + "\n")

    def _begin(self, rows: list[dict[str, Any]], answer: Prediction) -> None:
        found = dict.fromkeys(name for row in rows for name in row)
        if absent := [name for name in self._keep if name not in found]:
            raise SetupError(
                f"--keep names {quote_all(absent)}, which the file does not have. "
                f"Its columns are: {quote_all(list(found), 50)}."
            )
        added = (name for names, _ in _number_columns(answer) for name in names)
        self._header = [*self._keep, "prediction", *added]
        name, count = Counter(self._header).most_common(1)[0]
        if count > 1:
            raise SetupError(f"--keep {quote(name)} clashes with a column of the output.")
        if self._csv:
            self._csv.writerow(map(_cell, self._header))


def _number_columns(answer: Prediction) -> Iterator[tuple[list[str], list[list[float]]]]:
    """Each table of numbers that the answer has, after the names of its columns."""
    if "probabilities" in answer:
        names = [f"probability_{_text(label)}" for label in answer["classes"]]
        yield names, answer["probabilities"]
    if "quantiles" in answer:
        yield [f"quantile_{level}" for level in answer["quantile_levels"]], answer["quantiles"]
    if "intervals" in answer:
        yield ["interval_low", "interval_high"], answer["intervals"]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: Any) -> str:
    """A leading apostrophe makes a spreadsheet show what it would otherwise run as a formula."""
    text = "" if value is None else _text(value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
