"""A page's list of jobs, which can be filtered by status and leafed through."""

from typing import Annotated, Any

from pydantic import Field

from cattree_service.http.parameters import Parameters
from cattree_service.job_states import JobStatus
from cattree_service.store import Store

Before = Annotated[int | None, Field(ge=0, lt=2**31, description="Where an older page starts.")]


class JobChoice(Parameters):
    status: JobStatus | None = Field(None, description="List only the jobs with this status.")
    jobs_before: Before = None


def list_jobs(store: Store, choice: JobChoice, most: int, model: str | None) -> dict[str, Any]:
    found = store.jobs.page(most + 1, choice.jobs_before, model, choice.status)
    jobs, older = found[:most], found[most - 1].position if found[most:] else None
    if older and choice.status is None and choice.jobs_before is None:
        # A long job must not drop off the first page while later ones come and go.
        jobs += store.jobs.page(most, older, model, "running")
    counts = store.jobs.count_by_status(model)
    return {"rows": jobs, "older": older, "counts": counts}
