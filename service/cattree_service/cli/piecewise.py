"""Predicts a file of any length, in as many calls of /predict as the service's limits call for."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from cattree.params import CounterMode
from cattree_service.client import Client, Prediction, ServiceError
from cattree_service.client.answers import Notice
from cattree_service.client.calls import route
from cattree_service.problems import SetupError

Row = dict[str, Any]

_PIECE_ROWS = 10_000
_PIECE_CELLS = 500_000
TOO_LARGE = ("body_too_large", "limit_exceeded")


def piece_rows(first: Row) -> int:
    """How many rows like this one a request takes."""
    return max(min(_PIECE_ROWS, _PIECE_CELLS // max(len(first), 1)), 1)


class ResolvingClient(Client):
    def resolve(self, model: str, version: str | None) -> tuple[int, CounterMode, float | None]:
        """A version's number, counter mode and threshold, by a route that a predict key opens."""
        path = route("v2", "models", model) + (route("versions", version) if version else "")
        metadata = self._transport.send("GET", path)
        parameters = metadata["parameters"]
        threshold = float(parameters["threshold"]) if "threshold" in parameters else None
        return int(metadata["versions"][0]), parameters["counter_mode"], threshold


class PiecewiseRun:
    """Pins a version and its threshold, so that an alias which moves cannot mix two answers."""

    def __init__(
        self,
        client: ResolvingClient,
        model: str,
        version: str | None,
        counter_mode: CounterMode | None,
        threshold: float | None,
        **fields: Any,
    ) -> None:
        self.version, own_mode, promoted = client.resolve(model, version)
        self.threshold = promoted if threshold is None else threshold
        self.rows_done = 0
        self.warnings: dict[tuple[str, str | None], Notice] = {}
        self._client = client
        self._model = model
        self._mode = counter_mode or own_mode
        self._fields: dict[str, Any] = dict(
            fields, version=self.version, counter_mode=counter_mode, threshold=self.threshold
        )
        self._piece_rows = _PIECE_ROWS

    def answers(self, rows: Iterator[Row]) -> Iterator[tuple[list[Row], Prediction]]:
        first = next(rows, None)
        if first is None:
            raise SetupError("The file has no rows of data.")
        rows = chain([first], rows)
        if self._mode != "SkipTest":
            yield self._all_at_once(list(rows))
            return
        self._piece_rows = piece_rows(first)
        while piece := list(islice(rows, self._piece_rows)):
            yield from self._in_pieces(piece)

    def _all_at_once(self, rows: list[Row]) -> tuple[list[Row], Prediction]:
        try:
            return rows, self._predict(rows)
        except ServiceError as error:
            if error.code in TOO_LARGE:
                error.detail = (
                    f"Under {self._mode} a row's answer depends on the other rows, so the file "
                    "cannot be sent in pieces, and it is too large for one request. Use a key that "
                    "opens /batches, raise the limit, or pass --counter-mode SkipTest. "
                    f"The server said: {error.detail}"
                )
            raise

    def _in_pieces(self, rows: list[Row]) -> Iterator[tuple[list[Row], Prediction]]:
        while rows:
            piece = rows[: self._piece_rows]
            try:
                answer = self._predict(piece)
            except ServiceError as error:
                if error.code not in TOO_LARGE or len(piece) == 1:
                    raise
                self._piece_rows = len(piece) // 2
            else:
                yield piece, answer
                rows = rows[len(piece) :]

    def _predict(self, rows: list[Row]) -> Prediction:
        try:
            answer = self._client.predict(self._model, rows, **self._fields)
        except ServiceError as error:
            # The server counts from the start of the request, and the user from that of the file.
            error.detail = re.sub(
                r"(?<=^Row )\d+", lambda row: str(int(row[0]) + self.rows_done), error.detail
            )
            raise
        for warning in answer["warnings"]:
            known = self.warnings.setdefault((warning["code"], warning["column"]), warning)
            if known is not warning:
                known["count"] += warning["count"]
        self.rows_done += len(rows)
        return answer
