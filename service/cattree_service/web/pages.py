"""GET /, and the report of a version with its form."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from cattree_service.bodies.fields import MODEL_NAME_PATTERN, ModelName, VersionText
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.openapi import problems
from cattree_service.http.parameters import Parameters, TreeChoice
from cattree_service.problems import Problem
from cattree_service.serving.costs import is_light_explanation, is_light_view
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.services import Services
from cattree_service.settings import Settings
from cattree_service.store import Store
from cattree_service.web.rendering import render
from cattree_service.web.report import report_of
from cattree_service.web.trial import Trial, try_row

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse, responses=problems(422))

_REPORT = "/models/{name}/versions/{version}/report"
_MODELS_A_PAGE = 50
_RECENT_JOBS = 20


class IndexParameters(Parameters):
    cursor: str | None = Field(
        None, pattern=MODEL_NAME_PATTERN, description="List the models after this name."
    )


@router.get("/")
async def get_index(
    wanted: Annotated[IndexParameters, Query()], request: Request, services: ServicesDep
) -> HTMLResponse:
    """A page of models with their versions and aliases, and of jobs with their progress."""
    listing = await services.query(_listing, services.store, wanted.cursor)
    await services.refresh()
    return await services.capacity.analyses.run(
        request.receive, render, "index.html", listing | _place(request), is_light=True
    )


@router.get(_REPORT, responses=problems(404, 409, 429))
async def get_report(
    name: ModelName,
    version: VersionText,
    choice: Annotated[TreeChoice, Query()],
    request: Request,
    services: ServicesDep,
) -> HTMLResponse:
    """A page of a version's metrics, charts, tree and columns, with a form that tries a row."""
    return await _report(services, request, name, version, choice, None)


# The form is posted so that its values stay out of URLs and logs. Programs have POST /explain.
@router.post(f"{_REPORT}/row", include_in_schema=False)
async def post_row(
    name: ModelName,
    version: VersionText,
    choice: Annotated[TreeChoice, Query()],
    request: Request,
    services: ServicesDep,
) -> HTMLResponse:
    with services.bodies.open(request.scope, request.receive) as body:
        return await _report(services, request, name, version, choice, await body.read())


def _place(request: Request) -> dict[str, Any]:
    return {"prefix": request.scope["root_path"]}


def _listing(store: Store, cursor: str | None) -> dict[str, Any]:
    entries, models = store.models.page(_MODELS_A_PAGE + 1, cursor), []
    for entry in entries[:_MODELS_A_PAGE]:
        with suppress(Problem):  # It was deleted a moment ago.
            models.append((entry, store.models.version(entry.name, entry.resolve(None))))
    # A long job must not drop off the page while later ones come and go.
    found = store.jobs.page(_RECENT_JOBS) + store.jobs.page(_RECENT_JOBS, None, None, "running")
    return {
        "models": models,
        "cursor": cursor,
        "next_cursor": entries[-2].name if len(entries) > _MODELS_A_PAGE else None,
        "jobs": list({job.id: job for job in found}.values()),
    }


async def _report(
    services: Services,
    request: Request,
    name: str,
    ref: str,
    choice: TreeChoice,
    form: bytes | None,
) -> HTMLResponse:
    loaded = await services.model(name, ref)
    version = await services.query(services.store.models.version, name, loaded.version)
    is_light = is_light_view(loaded.model) and (
        form is None or is_light_explanation(loaded.model, 1, len(form))
    )
    arguments = (services.settings, loaded, choice, form, _place(request) | {"version": version})
    return await services.capacity.analyses.run(
        request.receive, _report_page, *arguments, is_light=is_light
    )


def _report_page(
    settings: Settings,
    loaded: Loaded,
    choice: TreeChoice,
    form: bytes | None,
    context: dict[str, Any],
) -> HTMLResponse:
    trial = Trial() if form is None else try_row(settings, loaded, form)
    context = report_of(loaded.model, choice, trial) | context
    return render("report.html", context, status=422 if trial.error else 200)
