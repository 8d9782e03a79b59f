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
    """A record holds the kept columns, `prediction`, and `probability_<class>` for each class."""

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
        probabilities = answer.get("probabilities") or [[]] * len(rows)
        for row, label, shares in zip(rows, answer["predictions"], probabilities, strict=True):
            kept = (json_value(row.get(name), datetime.isoformat) for name in self._keep)
            values = [*kept, label]
            if self._csv:
                self._csv.writerow([*map(_cell, values), *shares])
            else:
                record = dict(zip(self._header, [*values, *shares], strict=True))
                self._stream.write(json.dumps(record, ensure_ascii=False) + "\n")

    def _begin(self, rows: list[dict[str, Any]], answer: Prediction) -> None:
        found = dict.fromkeys(name for row in rows for name in row)
        if absent := [name for name in self._keep if name not in found]:
            raise SetupError(
                f"--keep names {quote_all(absent)}, which the file does not have. "
                f"Its columns are: {quote_all(list(found), 50)}."
            )
        shares = [f"probability_{_text(label)}" for label in answer.get("classes") or []]
        self._header = [*self._keep, "prediction", *shares]
        name, count = Counter(self._header).most_common(1)[0]
        if count > 1:
            raise SetupError(f"--keep {quote(name)} clashes with a column of the output.")
        if self._csv:
            self._csv.writerow(map(_cell, self._header))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: Any) -> str:
    """A leading apostrophe makes a spreadsheet show what it would otherwise run as a formula."""
    text = "" if value is None else _text(value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
