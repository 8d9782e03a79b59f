"""POST /train."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from cattree_service.api.jobs import UNFINISHED, JobAnswer, job_answer
from cattree_service.bodies.sizes import SMALL_BODY
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.errors import problem_response
from cattree_service.http.idempotency import IdempotencyKey, stored_key
from cattree_service.http.openapi import json_body, problems
from cattree_service.http.waiting import Wait, wait_for
from cattree_service.jobs.request import Envelope, TrainRequest, check_request
from cattree_service.problems import Problem
from cattree_service.serving.services import Services
from cattree_service.store import new_id
from cattree_service.store.files import sha256_of
from cattree_service.store.jobs import Job

router = APIRouter(tags=["Train"])

_LOCATION = {"Location": {"description": "The job's path.", "schema": {"type": "string"}}}
_WITH_LOCATION: dict[int | str, dict[str, Any]] = {
    200: {"description": "The job has ended.", "headers": _LOCATION},
    202: UNFINISHED[202] | {"headers": _LOCATION},
}


@router.post(
    "/train",
    response_model=JobAnswer,
    responses=_WITH_LOCATION | problems(400, 404, 409, 413, 415, 422, 429, 507),
    openapi_extra=json_body(TrainRequest),
)
async def train(
    parameters: Annotated[Wait, Query()],
    request: Request,
    services: ServicesDep,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Start a job that adds a version to a model. `Location` names the job.

    A job that fails while this request waits is answered with its problem, and its id in `job`.
    """
    job = await _submit(services, request, stored_key(idempotency_key))
    job = await wait_for(services, services.jobs, job, parameters.wait, request)
    headers = {"Location": f"{request.scope['root_path']}/jobs/{job.id}"}
    if job.error is not None and parameters.wait:
        return problem_response(Problem.from_plain(job.error), "/train", headers, job=job.id)
    return job_answer(job, headers)


async def _submit(services: Services, request: Request, key: str | None) -> Job:
    async with services.scratch() as folder:
        path = folder / "request.json"
        with services.bodies.open(request.scope, request.receive, "max_train_bytes") as body:
            envelope = await _check(services, path, await body.save(path))
        # Asking first spares storage the body of a repeat, or of a job with no place in the queue.
        sha256 = await services.transfer(sha256_of, path)
        repeated = await services.query(services.store.jobs.admit, key, sha256)
        job = repeated or await _accept(services, path, envelope, key)
    if job.status == "succeeded":
        await services.refresh()
    return job


async def _accept(services: Services, path: Path, envelope: Envelope, key: str | None) -> Job:
    store, job_id = services.store, new_id()
    file = await services.transfer(store.put, "requests", job_id, path)
    return await services.query(lambda: services.queue().submit(job_id, file, envelope, key))


async def _check(services: Services, path: Path, size: int) -> Envelope:
    """A job is accepted even if its caller has left, who may ask again with the same key."""
    return await services.capacity.uploads.run(
        None, check_request, path, services.settings, is_light=size <= SMALL_BODY
    )
