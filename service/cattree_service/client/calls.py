"""The client's methods."""

import time
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Self, cast
from urllib.parse import quote
from uuid import uuid4

from cattree.internal import replacing
from cattree.params import CounterMode, ExportFormat, SqlDialect
from cattree_service.client.answers import (
    Batch,
    Comparison,
    Dataset,
    Drift,
    Evaluation,
    Event,
    Explanation,
    Job,
    ModelListing,
    ModelVersion,
    Prediction,
    Promotion,
)
from cattree_service.client.rows import to_json, to_rows, training_options
from cattree_service.client.transport import ServiceError, Transport
from cattree_service.job_states import JobStatus
from cattree_service.results import ResultFormat, format_of
from cattree_service.tables import media_type_of

DEFAULT_URL = "http://127.0.0.1:8000"
_POLL_SECONDS = 1.0
_SHORTEST_POLL_SECONDS = 0.2
_CONVERSION_SECONDS = 3600.0
_JSON = {"Content-Type": "application/json"}


class Client:
    """One cattree service. `rows` is a list of dicts, a dict of columns, or a data frame.

    Every method raises `ServiceError` when the service refuses or cannot be reached, after up to
    `retries` more tries where a repeat is safe. `timeout` is in seconds, for each request.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 120,
        retries: int = 5,
    ) -> None:
        self._transport = Transport(url, api_key, timeout, retries)
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def upload(
        self, path: str | PathLike[str], *, charset: str | None = None, sheet: str | None = None
    ) -> Dataset:
        """Stream a file to the service as a dataset. Its name tells its format.

        `sheet` names a workbook's sheet.
        """
        path = Path(path)
        with path.open("rb") as file:
            headers = {"Content-Type": content_type_of(path, charset)}
            if path.suffix.lower() == ".gz":
                headers["Content-Encoding"] = "gzip"
            # The answer comes only once the server has read the whole file.
            timeout = max(self._timeout, _CONVERSION_SECONDS)
            answer = self._transport.send(
                "POST",
                "/datasets",
                file,
                repeatable=False,
                headers=headers,
                params=_given(sheet=sheet),
                timeout=timeout,
            )
        return cast(Dataset, answer)

    def delete_dataset(self, dataset: str) -> None:
        self._transport.send("DELETE", route("datasets", dataset), repeatable=False)

    def train(self, model: str, rows: Any = None, *, target: str, **fields: Any) -> Job:
        """`submit`, then `wait`."""
        return self.wait(self.submit(model, rows, target=target, **fields)["id"])

    def submit(
        self,
        model: str,
        rows: Any = None,
        *,
        target: str,
        validation_rows: Any = None,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Job:
        """Queue a job, exactly once. `fields` are those of POST /train, such as `dataset`."""
        if validation_rows is not None:
            fields["validation_rows"] = to_rows(validation_rows)
        headers = _JSON | {"Idempotency-Key": idempotency_key or uuid4().hex}
        rows = None if rows is None else to_rows(rows)
        body = _body(model, rows, **training_options(rows or [], fields | {"target": target}))
        return cast(Job, self._transport.send("POST", "/train", body, headers=headers))

    def wait(
        self,
        job: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Job], object] | None = None,
    ) -> Job:
        """Poll until the job has succeeded. After a `TimeoutError` the job goes on."""
        return cast(Job, self._wait("Job", "jobs", job, timeout, on_progress))

    def _wait(
        self,
        subject: str,
        resource: str,
        job: str,
        timeout: float | None,
        on_progress: Callable[[Any], object] | None,
    ) -> Any:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            asked = time.monotonic()
            wait = max(min(_POLL_SECONDS, deadline - asked, self._timeout / 2), 0)
            state = self._transport.send("GET", route(resource, job), params={"wait": wait})
            if on_progress:
                on_progress(state)
            if state["status"] == "succeeded":
                return state
            if state["status"] == "cancelled":
                raise ServiceError("job_cancelled", f"{subject} {job} was cancelled.", job=job)
            if error := state["error"]:
                raise ServiceError(
                    error["code"], error["detail"], error["status"], error["errors"], job
                )
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{subject} {job} is still {state['status']} after {timeout} s.")
            # A server whose MAX_WAIT is 0 answers at once.
            time.sleep(max(asked + _SHORTEST_POLL_SECONDS - time.monotonic(), 0))

    def cancel(self, job: str) -> Job:
        return cast(Job, self._transport.send("POST", route("jobs", job, "cancel")))

    def jobs(self, *, model: str | None = None, status: JobStatus | None = None) -> Iterator[Job]:
        """Every job, newest first."""
        return self._items("/jobs", _given(model=model, status=status))

    def models(self) -> Iterator[ModelListing]:
        return self._items("/models", {})

    def version(self, model: str, version: int | str = "latest") -> ModelVersion:
        path = route("models", model, "versions", version)
        return cast(ModelVersion, self._transport.send("GET", path))

    def versions(self, model: str) -> Iterator[ModelVersion]:
        """Every version, newest first."""
        numbers = self._transport.send("GET", route("models", model))["versions"]
        return (self.version(model, number) for number in reversed(numbers))

    def history(self, model: str) -> Iterator[Event]:
        """Every change to the model's versions and aliases, newest first."""
        return self._items(route("models", model, "history"), {})

    def promote(
        self,
        model: str,
        version: int | str,
        *,
        alias: str = "production",
        threshold: float | None = None,
        expected_version: int | None = None,
    ) -> Promotion:
        """Point an alias at a version. If `version` is another alias, its threshold comes too."""
        path = route("models", model, "aliases", alias)
        fields = _given(version=version, threshold=threshold, expected_version=expected_version)
        answer = self._transport.send("PUT", path, to_json(fields), repeatable=False, headers=_JSON)
        return cast(Promotion, answer)

    def set_alias(
        self,
        model: str,
        alias: str,
        version: int,
        *,
        threshold: float | None = None,
        expected_version: int | None = None,
    ) -> int | None:
        """`promote`, returning only the version that the alias left."""
        return self.promote(
            model, version, alias=alias, threshold=threshold, expected_version=expected_version
        )["previous_version"]

    def predict(
        self,
        model: str,
        rows: Any,
        *,
        version: int | str | None = None,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        interval: float | None = None,
        strict: bool = False,
    ) -> Prediction:
        fields = {"counter_mode": counter_mode, "threshold": threshold, "interval": interval}
        answer = self._ask("/predict", model, rows, version=version, strict=strict, **fields)
        return cast(Prediction, answer)

    def explain(self, model: str, rows: Any, **fields: Any) -> Explanation:
        """Takes the keywords of `predict`."""
        return cast(Explanation, self._ask("/explain", model, rows, **fields))

    def evaluate(self, model: str, rows: Any = None, **fields: Any) -> Evaluation:
        """Score `rows`, or a `dataset`, that include the target. Keywords as in `predict`."""
        return cast(Evaluation, self._ask("/evaluate", model, rows, **fields))

    def compare(
        self, model: str, rows: Any = None, *, versions: Sequence[int | str], **fields: Any
    ) -> Comparison:
        """`evaluate` for two `versions`, with the difference in their loss and which is better."""
        return cast(Comparison, self._ask("/compare", model, rows, versions=versions, **fields))

    def drift(self, model: str, rows: Any = None, **fields: Any) -> Drift:
        """How `rows`, or a `dataset`, differ from the training rows. Keywords as in `evaluate`."""
        return cast(Drift, self._ask("/drift", model, rows, **fields))

    def live_drift(
        self, model: str, *, version: int | str | None = None, hours: int | None = None
    ) -> Drift:
        """`drift` of what the version has been asked to predict, by default in 24 hours."""
        path = self._version_route(model, version, "drift")
        return cast(Drift, self._transport.send("GET", path, params=_given(hours=hours)))

    def export(
        self,
        model: str,
        format: ExportFormat = "sql",
        *,
        version: int | str | None = None,
        dialect: SqlDialect | None = None,
        table: str | None = None,
    ) -> str | bytes:
        """The text of an SQL query, or the bytes of an ONNX file. `version` is as in `predict`."""
        self._transport.fetch(
            self._version_route(model, version, "export"),
            file := BytesIO(),
            params=_given(format=format, dialect=dialect, table=table),
        )
        return file.getvalue().decode() if format == "sql" else file.getvalue()

    def submit_batch(
        self, model: str, dataset: str, *, idempotency_key: str | None = None, **fields: Any
    ) -> Batch:
        """Queue a batch, exactly once. `fields` are those of POST /batches, such as `keep`."""
        headers = _JSON | {"Idempotency-Key": idempotency_key or uuid4().hex}
        body = _body(model, None, dataset=dataset, **fields)
        return cast(Batch, self._transport.send("POST", "/batches", body, headers=headers))

    def wait_batch(
        self,
        batch: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Batch], object] | None = None,
    ) -> Batch:
        """As `wait`."""
        return cast(Batch, self._wait("Batch", "batches", batch, timeout, on_progress))

    def download_batch(
        self,
        batch: str,
        file: str | PathLike[str] | BinaryIO,
        *,
        format: ResultFormat | None = None,
    ) -> None:
        """Stream a result to a binary file, or to a path, which is replaced only by a whole one.

        By default the path's name tells the format, and otherwise it is CSV.
        """
        if isinstance(file, str | PathLike):
            with replacing(Path(file)) as partial, partial.open("wb") as opened:
                self.download_batch(batch, opened, format=format or format_of(Path(file)))
        else:
            path = route("batches", batch, "result")
            self._transport.fetch(path, file, params=_given(format=format))

    def cancel_batch(self, batch: str) -> Batch:
        return cast(Batch, self._transport.send("POST", route("batches", batch, "cancel")))

    def delete_batch(self, batch: str) -> None:
        self._transport.send("DELETE", route("batches", batch), repeatable=False)

    def batches(
        self, *, model: str | None = None, status: JobStatus | None = None
    ) -> Iterator[Batch]:
        """Every batch, newest first."""
        return self._items("/batches", _given(model=model, status=status))

    def _ask(self, path: str, model: str, rows: Any, **fields: Any) -> Any:
        return self._transport.send("POST", path, _body(model, rows, **fields), headers=_JSON)

    def _version_route(self, model: str, version: int | str | None, resource: str) -> str:
        """By default, of the version that `predict` would use."""
        if version is None:
            listing = self._transport.send("GET", route("models", model))
            version = "production" if "production" in listing["aliases"] else "latest"
        return route("models", model, "versions", version, resource)

    def _items(self, path: str, query: dict[str, Any]) -> Iterator[Any]:
        while True:
            page = self._transport.send("GET", path, params=query)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]


def content_type_of(path: Path, charset: str | None) -> str:
    return media_type_of(path.name) + (f"; charset={quote(charset)}" if charset else "")


def route(*segments: object) -> str:
    """A path in which no name can reach another route, not even "..", which httpx would resolve."""
    return "".join("/" + quote(str(each), safe="").replace(".", "%2E") for each in segments)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _body(model: str, rows: Any, **fields: Any) -> bytes:
    return to_json(_given(model=model, rows=None if rows is None else to_rows(rows), **fields))
