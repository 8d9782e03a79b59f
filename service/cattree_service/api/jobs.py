"""GET /jobs, and what reports a job."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.params import Task
from cattree.results import ColumnInfo, TrainingMetrics
from cattree_service.bodies.fields import Id, ModelName
from cattree_service.http import openapi
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.paging import NewestFirst, page_answer
from cattree_service.http.statuses import document_of
from cattree_service.http.waiting import Wait, wait_for
from cattree_service.job_states import JobStage, JobStatus
from cattree_service.problems import Problem
from cattree_service.serving.services import Services
from cattree_service.store.jobs import Job

router = APIRouter(tags=["Jobs"], responses=openapi.problems(422))

_NO_RESULT: dict[str, Any] = {
    "version": None,
    "task": None,
    "columns": None,
    "metrics": None,
    "warnings": [],
}


@openapi.example(
    id="0f6c1d0e8f3a4b7c9d2e5a1b3c4d5e6f",
    model="churn",
    status="succeeded",
    stage=None,
    progress=1.0,
    version=3,
    task="classification",
    columns=[{"name": "age", "type": "numeric"}, {"name": "plan", "type": "categorical"}],
    metrics={"held_out": {"rows": 800, "accuracy": 0.86, "auc": 0.91}, "validation": None},
    warnings=[],
    error=None,
    created_at="2026-03-14T09:30:00Z",
    started_at="2026-03-14T09:30:00Z",
    finished_at="2026-03-14T09:30:02Z",
)
class JobAnswer(TypedDict):
    """`version`, `task`, `columns` and `metrics` are null until the job has succeeded.

    `stage` says what the job is doing, and is null once it has ended.
    """

    id: str
    model: str
    status: JobStatus
    stage: JobStage | None
    progress: float
    version: int | None
    task: Task | None
    columns: list[ColumnInfo] | None
    metrics: TrainingMetrics | None
    warnings: list[Notice]
    error: openapi.Problem | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobPage(TypedDict):
    items: list[JobAnswer]
    next_cursor: str | None


class JobFilter(NewestFirst):
    model: ModelName | None = None
    status: JobStatus | None = None


UNFINISHED: dict[int | str, dict[str, Any]] = {
    202: {"model": JobAnswer, "description": "The job has not ended yet."}
}


@router.get("/jobs", response_model=JobPage)
async def list_jobs(wanted: Annotated[JobFilter, Query()], services: ServicesDep) -> JsonAnswer:
    """The newest first."""
    jobs = await services.query(
        services.store.jobs.page, wanted.limit + 1, wanted.before, wanted.model, wanted.status
    )
    await services.refresh()
    return page_answer(jobs, wanted.limit, describe_job, lambda job: job.position)


@router.get("/jobs/{id}", response_model=JobAnswer, responses=UNFINISHED | openapi.problems(404))
async def get_job(
    id: Id, parameters: Annotated[Wait, Query()], request: Request, services: ServicesDep
) -> JsonAnswer:
    """A job that has ended answers 200, even if it failed: `error` then says why."""
    job = services.jobs.awaited(id, parameters.wait) or await read_job(services, id)
    return job_answer(await wait_for(services, services.jobs, job, parameters.wait, request))


@router.post("/jobs/{id}/cancel", response_model=JobAnswer, responses=openapi.problems(404, 409))
async def cancel_job(id: Id, services: ServicesDep) -> JsonAnswer:
    """Stop a job that is queued or running. It will make no version."""
    job = await services.query(services.store.jobs.cancel, id)
    await services.transfer(services.store.files.discard, job.request.key)
    return job_answer(job)


def describe_job(job: Job) -> dict[str, Any]:
    return {
        "id": job.id,
        "model": job.model,
        "status": job.status,
        "stage": job.stage,
        "progress": job.progress,
        **(job.result or _NO_RESULT),
        "error": job.error and document_of(Problem.from_plain(job.error)),
        "created_at": job.created_at,
        "started_at": job.started_at,
        "finished_at": job.finished_at,
    }


def job_answer(job: Job, headers: dict[str, str] | None = None) -> JsonAnswer:
    return JsonAnswer(describe_job(job), 202 if job.is_live else 200, headers)


async def read_job(services: Services, job_id: str) -> Job:
    job = await services.query(services.store.jobs.get, job_id)
    if job.status == "succeeded":
        await services.refresh()
    return job
