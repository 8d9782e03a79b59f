"""The two ways to predict a file, as a batch or through /predict, and the choice between them."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from rich.progress import Progress

from cattree_service.batches.options import OnError
from cattree_service.cli.piecewise import TOO_LARGE, PiecewiseRun, ResolvingClient, Row, piece_rows
from cattree_service.cli.writing import keeps_floats, write_answers
from cattree_service.client import Batch, Prediction, ServiceError
from cattree_service.client.answers import Notice
from cattree_service.client.calls import content_type_of
from cattree_service.problems import SetupError
from cattree_service.results import ResultFormat
from cattree_service.tables import read_rows

_SECONDS_TO_FIND_A_WORKER = 10.0
# A gateway's limit, a full queue, an outage or a full disk, none of which stops /predict.
_NO_ROOM = (413, 429, 500, 503, 507)


class _NoWorker(Exception):
    """No worker has begun the batch, and none is busy with another."""


class Done(NamedTuple):
    version: int
    threshold: float | None
    rows: int  # predicted
    skipped: int
    warnings: list[Notice]


@dataclass
class FilePrediction:
    client: ResolvingClient
    file: Path
    charset: str | None
    sheet: str | None
    model: str
    fields: dict[str, Any]  # the options of /predict
    keep: list[str]
    reasons: int
    on_error: OnError
    stream: BinaryIO
    kind: ResultFormat
    bar: Progress

    def run(self) -> Done:
        self._step = self.bar.add_task("Predicting", total=None)
        self._pieces = PiecewiseRun(self.client, self.model, **self.fields)
        self._is_accepted = False  # as a batch
        if self.reasons or self.on_error == "skip":
            if not self._offers_batches():
                raise SetupError("--reasons and --on-error skip need a key that opens /batches.")
            return self._as_batch(self._upload())
        if self._prefers_batch():
            try:
                if self._offers_batches():
                    return self._as_batch(self._upload(), _SECONDS_TO_FIND_A_WORKER)
            except _NoWorker:
                pass  # An API without workers still answers /predict.
            except ServiceError as error:
                has_no_room = error.code in TOO_LARGE or error.status in _NO_ROOM
                if self._is_accepted or not has_no_room:
                    raise
                return self._in_pieces()
        try:
            return self._in_pieces()
        except ServiceError as error:
            can_start_again = not self._pieces.rows_done and self.file.is_file()
            if error.code in TOO_LARGE and can_start_again and self._offers_batches():
                return self._as_batch(self._upload())
            raise

    @property
    def _is_json(self) -> bool:
        return "json" in content_type_of(self.file, None)

    def _rows(self) -> Iterator[Row]:
        content_type = content_type_of(self.file, self.charset)
        return read_rows(self.file, content_type=content_type, sheet=self.sheet)

    def _prefers_batch(self) -> bool:
        if not self.file.is_file():  # A pipe can be read only once.
            return False
        # A dataset has null for a key that a row lacks, which strict would let pass.
        if self.fields["strict"] and self._is_json:
            return False
        rows = self._rows()
        first = next(rows, {})
        if self.kind == "parquet":  # A batch knows the kept columns' types.
            return True
        head = [first, *islice(rows, piece_rows(first))]
        # A dataset would give back 2.0 as 2, and NaN as null.
        is_lossy = self._is_json and keeps_floats(head, self.keep)
        return len(head) > piece_rows(first) and not is_lossy

    def _offers_batches(self) -> bool:
        """A predict key does not open them, and release 0.1.0 has none."""
        try:
            next(self.client.batches(status="queued"), None)
        except ServiceError as error:
            if error.status not in (403, 404):
                raise
            return False
        return True

    def _upload(self) -> str:
        self.bar.update(self._step, description="Uploading")
        return self.client.upload(self.file, charset=self.charset, sheet=self.sheet)["id"]

    def _as_batch(self, dataset: str, patience: float = float("inf")) -> Done:
        """Leaves nothing behind on the service. `patience` is the seconds to wait for a worker."""
        client, deadline = self.client, time.monotonic() + patience

        def show(batch: Batch) -> None:
            is_overdue = batch["status"] == "queued" and time.monotonic() >= deadline
            if is_overdue and not any(client.batches(status="running")):
                raise _NoWorker
            doing = "Predicting" if batch["started_at"] else "Waiting for a worker"
            self.bar.update(self._step, description=doing, total=1, completed=batch["progress"])

        pinned = {"version": self._pieces.version, "threshold": self._pieces.threshold}
        fields: dict[str, Any] = self.fields | pinned
        fields |= {"keep": self.keep, "reasons": self.reasons, "on_error": self.on_error}
        with ExitStack() as undo:
            undo.callback(_quietly, client.delete_dataset, dataset)
            batch_id = client.submit_batch(self.model, dataset, **fields)["id"]
            self._is_accepted = True
            undo.callback(_quietly, client.delete_batch, batch_id)
            undo.callback(_quietly, client.cancel_batch, batch_id)
            batch = client.wait_batch(batch_id, on_progress=show)
            self.bar.update(self._step, description="Downloading")
            client.download_batch(batch_id, self.stream, format=self.kind)
        rows, skipped = batch["rows"] or 0, batch["skipped_rows"] or 0
        return Done(
            batch["version"], batch["threshold"], rows - skipped, skipped, batch["warnings"]
        )

    def _in_pieces(self) -> Done:
        run = self._pieces

        def answers() -> Iterator[tuple[list[Row], Prediction]]:
            for answer in run.answers(self._rows()):
                yield answer
                self.bar.update(self._step, description=f"Predicted {run.rows_done:,} rows")

        write_answers(answers(), self.keep, self.stream, self.kind, from_json=self._is_json)
        return Done(run.version, run.threshold, run.rows_done, 0, list(run.warnings.values()))


def _quietly(call: Callable[[str], object], id: str) -> None:
    with suppress(ServiceError):
        call(id)
