"""POST /train."""

import hashlib
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request

from cattree_service.api.jobs import UNFINISHED, JobAnswer, Wait, job_answer, wait_for
from cattree_service.api.json import JsonAnswer
from cattree_service.api.openapi import json_body, problems
from cattree_service.api.receiving import SMALL_BODY
from cattree_service.api.services import Services, ServicesDep
from cattree_service.jobs.request import Envelope, TrainRequest, check_request
from cattree_service.problems import Problem
from cattree_service.store import new_id
from cattree_service.store.files import sha256_of
from cattree_service.store.jobs import Job, Submission

router = APIRouter(tags=["Train"])

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="A repeat with this key and the same body returns the same job.",
    ),
]


@router.post(
    "/train",
    response_model=JobAnswer,
    responses=UNFINISHED | problems(400, 404, 409, 413, 415, 422, 429, 507),
    openapi_extra=json_body(TrainRequest),
)
async def train(
    parameters: Annotated[Wait, Query()],
    request: Request,
    services: ServicesDep,
    idempotency_key: IdempotencyKey = None,
) -> JsonAnswer:
    """Start a job that adds a version to a model. `Location` names the job.

    A job that fails while this request waits is answered with its problem, and its id in `job`.
    """
    job = await _submit(services, request, idempotency_key)
    job = await wait_for(services, job, parameters.wait, request)
    headers = {"Location": f"{request.scope['root_path']}/jobs/{job.id}"}
    if job.error is not None and parameters.wait:
        raise Problem.from_plain(job.error | {"job": job.id}, headers)
    return job_answer(job, headers)


async def _submit(services: Services, request: Request, idempotency_key: str | None) -> Job:
    store = services.store
    key = hashlib.sha256(idempotency_key.encode()).hexdigest() if idempotency_key else None
    with (
        services.bodies.open(request.scope, request.receive, "max_train_bytes") as body,
        store.spool.folder() as folder,
    ):
        path = folder / "request.json"
        size = await body.save(path)
        envelope = await _check(services, path, size)
        # Asking first spares storage the body of a repeat, or of a job with no place in the queue.
        job = await services.query(store.jobs.admit, key, await services.transfer(sha256_of, path))
        if job is None:
            job_id = new_id()
            file = await services.transfer(store.put, "requests", job_id, path)
            new = Submission(
                job_id, envelope.model, file, envelope.dataset, envelope.validation_dataset, key
            )
            job = await services.query(lambda: store.jobs.add(new, services.queue().enqueue))
    if job.status == "succeeded":
        await services.refresh()
    return job


async def _check(services: Services, path: Path, size: int) -> Envelope:
    if size <= SMALL_BODY:
        return await services.compute(check_request, path, services.settings)
    return Envelope(**await services.helpers.run("check", request=path))
