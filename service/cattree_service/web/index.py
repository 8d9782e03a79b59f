"""GET /: the models, and the jobs of them all."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from cattree_service.bodies.fields import MODEL_NAME_PATTERN
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.openapi import problems
from cattree_service.problems import Problem
from cattree_service.serving.services import Services
from cattree_service.web.lists import JobChoice, list_jobs
from cattree_service.web.rendering import render
from cattree_service.web.scores import main_metric

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse, responses=problems(422))

_MODELS_A_PAGE = 50
_JOBS_A_PAGE = 20


class IndexParameters(JobChoice):
    cursor: str | None = Field(
        None, pattern=MODEL_NAME_PATTERN, description="List the models after this name."
    )


@router.get("/")
async def get_index(
    wanted: Annotated[IndexParameters, Query()], request: Request, services: ServicesDep
) -> HTMLResponse:
    """A page of models with their versions and aliases, and of jobs with their progress."""
    listing = await services.query(_listing, services, wanted)
    await services.refresh()
    context = listing | {"prefix": request.scope["root_path"], "wanted": wanted}
    return await services.capacity.analyses.run(
        request.receive, render, "index.html", context, is_light=True
    )


def _listing(services: Services, wanted: IndexParameters) -> dict[str, Any]:
    store = services.store
    # Jobs come first, or the page could stop following one before it shows its version.
    jobs = list_jobs(store, wanted, _JOBS_A_PAGE, None)
    entries, models = store.models.page(_MODELS_A_PAGE + 1, wanted.cursor), []
    for entry in entries[:_MODELS_A_PAGE]:
        with suppress(Problem):  # It was deleted a moment ago.
            served = store.models.version(entry.name, services.models.serving(entry))
            models.append((entry, served, main_metric(served.summary["metrics"]["held_out"])))
    next_cursor = entries[-2].name if len(entries) > _MODELS_A_PAGE else None
    return {"models": models, "next_cursor": next_cursor, "jobs": jobs}
