"""Scoring a whole dataset on the workers."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree_service.api.jobs import JobFilter
from cattree_service.batches.options import BATCH_FORMAT, Step
from cattree_service.bodies.fields import Id
from cattree_service.http import openapi
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.errors import problem_response
from cattree_service.http.idempotency import IdempotencyKey, stored_key
from cattree_service.http.json import JsonAnswer
from cattree_service.http.paging import page_answer
from cattree_service.http.parameters import Parameters
from cattree_service.http.statuses import document_of
from cattree_service.http.waiting import Wait, wait_for
from cattree_service.job_states import JobStatus
from cattree_service.problems import Problem
from cattree_service.results import ResultFormat
from cattree_service.serving.batch_requests import BatchRequest, submit_batch
from cattree_service.serving.services import Services
from cattree_service.store import Store
from cattree_service.store.batches import Batch
from cattree_service.store.files import StoredFile

router = APIRouter(tags=["Batches"], responses=openapi.problems(422))

_MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
}
_NO_RESULT: dict[str, Any] = {"rows": None, "skipped_rows": None, "warnings": []}


@openapi.example(
    id="5d2c8e1f7a3b4c6d9e0f1a2b3c4d5e6f",
    model="churn",
    version=3,
    dataset="7b1e4c2a9f0d4e6b8a3c5d7e9f1a2b3c",
    threshold=None,
    status="succeeded",
    progress=1.0,
    rows=200_000,
    skipped_rows=0,
    warnings=[],
    error=None,
    created_at="2026-03-14T09:30:00Z",
    started_at="2026-03-14T09:30:00Z",
    finished_at="2026-03-14T09:30:02Z",
    expires_at="2026-03-21T09:30:02Z",
)
class BatchAnswer(TypedDict):
    """`rows`, which includes `skipped_rows`, is null until the batch has succeeded.

    `threshold` is the request's or else the alias's. The batch and its result are deleted soon
    after `expires_at`.
    """

    id: str
    model: str
    version: int
    dataset: str
    threshold: float | None
    status: JobStatus
    progress: float
    rows: int | None
    skipped_rows: int | None
    warnings: list[Notice]
    error: openapi.Problem | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    expires_at: datetime | None


class BatchPage(TypedDict):
    items: list[BatchAnswer]
    next_cursor: str | None


class ResultOptions(Parameters):
    format: ResultFormat = Field("csv", description="CSV spells formulas so that they stay text.")


_UNFINISHED: dict[int | str, dict[str, Any]] = {
    202: {"model": BatchAnswer, "description": "The batch has not ended yet."}
}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_RESULT: dict[int | str, dict[str, Any]] = {
    200: {"description": "The file.", "content": dict.fromkeys(_MEDIA_TYPES.values(), _FILE)}
}


@router.post(
    "/batches",
    response_model=BatchAnswer,
    responses=_UNFINISHED | openapi.problems(400, 404, 409, 413, 415, 429, 507),
    openapi_extra=openapi.json_body(BatchRequest),
)
async def start_batch(
    parameters: Annotated[Wait, Query()],
    request: Request,
    services: ServicesDep,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Score a dataset as one /predict of all its rows would. `Location` names the batch.

    A batch that fails while this request waits is answered with its problem, and its id in `batch`.
    """
    key = stored_key(idempotency_key)
    batch = await submit_batch(services, request.scope, request.receive, key)
    batch = await wait_for(services, services.batches, batch, parameters.wait, request)
    headers = {"Location": f"{request.scope['root_path']}/batches/{batch.id}"}
    if batch.error is not None and parameters.wait:
        problem = Problem.from_plain(batch.error)
        return problem_response(problem, "/batches", headers, batch=batch.id)
    return _answer(services, batch, headers)


@router.get("/batches", response_model=BatchPage)
async def list_batches(wanted: Annotated[JobFilter, Query()], services: ServicesDep) -> JsonAnswer:
    """The newest first."""
    found = await services.query(
        services.store.batches.page, wanted.limit + 1, wanted.before, wanted.model, wanted.status
    )
    return page_answer(found, wanted.limit, partial(_describe, services), lambda b: b.position)


@router.get(
    "/batches/{id}", response_model=BatchAnswer, responses=_UNFINISHED | openapi.problems(404)
)
async def get_batch(
    id: Id, parameters: Annotated[Wait, Query()], request: Request, services: ServicesDep
) -> JsonAnswer:
    """A batch that has ended answers 200, even if it failed: `error` then says why."""
    batch = await services.query(services.store.batches.get, id)
    batch = await wait_for(services, services.batches, batch, parameters.wait, request)
    return _answer(services, batch)


@router.delete("/batches/{id}", status_code=204, responses=openapi.problems(404, 409))
async def delete_batch(id: Id, services: ServicesDep) -> None:
    """Delete a batch that has ended, with its result."""
    keys = await services.query(services.store.batches.delete, id)
    await services.transfer(services.store.files.discard, *keys)


@router.post(
    "/batches/{id}/cancel", response_model=BatchAnswer, responses=openapi.problems(404, 409)
)
async def cancel_batch(id: Id, services: ServicesDep) -> JsonAnswer:
    """Stop a batch that is queued or running. It will have no result."""
    batch = await services.query(services.store.batches.cancel, id)
    keys = await services.query(lambda: services.queue().close_batch(id))
    await services.transfer(services.store.files.discard, *keys)
    return _answer(services, batch)


@router.get(
    "/batches/{id}/result",
    response_class=StreamingResponse,
    responses=_RESULT | openapi.problems(404, 409, 507),
)
async def get_batch_result(
    id: Id, options: Annotated[ResultOptions, Query()], services: ServicesDep
) -> Response:
    """A row for each of the dataset's, in its order."""
    store, kind = services.store, options.format
    batch = await services.query(store.batches.get, id)
    if batch.result is None or not (
        files := await services.query(store.parts.files, id, Step.SCORE.value)
    ):
        raise Problem("no_result", f"Batch {id} has no result: its status is {batch.status}.")
    BATCH_FORMAT.upgrade(batch.options, batch.format)
    chunks = _encoded(store, files, kind, batch.result["schema"])
    # A fault at the start gets its status. A later one can only break the answer off.
    first = await services.transfer(next, chunks)
    headers = {"Content-Disposition": f'attachment; filename="{id}.{kind}"'}
    return StreamingResponse(chain([first], chunks), 200, headers, _MEDIA_TYPES[kind])


def _encoded(
    store: Store, files: list[StoredFile], kind: ResultFormat, schema: str
) -> Iterator[bytes]:
    from cattree_service.results.files import encode, read_pieces

    def pieces() -> Iterator[Any]:
        for file in files:
            with store.spool.folder() as folder:
                yield from read_pieces(store.files.local_path(file, folder))

    yield from encode(pieces(), kind, schema)


def _describe(services: Services, batch: Batch) -> dict[str, Any]:
    retention = timedelta(seconds=services.settings.batch_retention)
    return {
        "id": batch.id,
        "model": batch.model,
        "version": batch.version,
        "dataset": batch.dataset,
        "threshold": batch.options["threshold"],
        "status": batch.status,
        "progress": batch.progress,
        **{name: (batch.result or _NO_RESULT)[name] for name in _NO_RESULT},
        "error": batch.error and document_of(Problem.from_plain(batch.error)),
        "created_at": batch.created_at,
        "started_at": batch.started_at,
        "finished_at": batch.finished_at,
        "expires_at": batch.finished_at and batch.finished_at + retention,
    }


def _answer(services: Services, batch: Batch, headers: dict[str, str] | None = None) -> JsonAnswer:
    return JsonAnswer(_describe(services, batch), 202 if batch.is_live else 200, headers)
