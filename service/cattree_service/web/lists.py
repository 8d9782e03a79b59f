"""Lists that are leafed through, the newest first."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from cattree_service.http.parameters import Parameters
from cattree_service.job_states import JobStatus
from cattree_service.store import Store

Before = Annotated[int | None, Field(ge=0, lt=2**31, description="Where an older page starts.")]


class JobChoice(Parameters):
    status: JobStatus | None = Field(None, description="List only the jobs with this status.")
    jobs_before: Before = None


class Page(NamedTuple):
    rows: Sequence[Any]
    older: int | None  # the `before` of the next page

    @classmethod
    def of(cls, found: Sequence[Any], most: int) -> "Page":
        """`found` is up to `most + 1` records: the last only shows that there is another page."""
        return cls(found[:most], found[most - 1].position if found[most:] else None)


def list_jobs(store: Store, choice: JobChoice, most: int, model: str | None) -> dict[str, Any]:
    rows, older = Page.of(store.jobs.page(most + 1, choice.jobs_before, model, choice.status), most)
    if older and choice.status is None and choice.jobs_before is None:
        # A long job must not drop off the first page while later ones come and go.
        rows = [*rows, *store.jobs.page(most, older, model, "running")]
    return {"rows": rows, "older": older, "counts": store.jobs.count_by_status(model)}
