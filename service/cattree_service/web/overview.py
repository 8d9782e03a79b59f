"""GET /models/{name}/overview: what serves, whether it fits its traffic, and how it got there."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from cattree.errors import CattreeError
from cattree.internal.pages import headline
from cattree_service.bodies.fields import ModelName
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.openapi import problems
from cattree_service.problems import Problem
from cattree_service.serving.costs import is_light_overview
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.services import Services
from cattree_service.settings import Settings
from cattree_service.store.catalog import DEFAULT_ALIAS
from cattree_service.web.command import curl_command, predict_url
from cattree_service.web.drift import drift_of
from cattree_service.web.lists import Before, JobChoice, Page, list_jobs
from cattree_service.web.rendering import render
from cattree_service.web.scores import compare_scores

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse)

_VERSIONS_A_PAGE = 10
_MOST_ALIASED = 10
_EVENTS_A_PAGE = 10
_JOBS_A_PAGE = 10
_PERIODS = {1: "hour", 24: "24 hours", 7 * 24: "7 days", 30 * 24: "30 days"}


class OverviewParameters(JobChoice):
    hours: int = Field(24, ge=1, le=24 * 366, description="How far back the live drift reaches.")
    versions_before: Before = None
    history_before: Before = None
    batches_before: Before = None


@router.get("/models/{name}/overview", responses=problems(404, 422, 429))
async def get_overview(
    name: ModelName,
    wanted: Annotated[OverviewParameters, Query()],
    request: Request,
    services: ServicesDep,
) -> HTMLResponse:
    """A page of the serving version and its live drift, and the model's versions and history."""
    await services.refresh()
    loaded, counts, fault = None, None, None
    try:
        loaded = await services.model(name, None)
    except (Problem, CattreeError) as error:
        if error.code == "unknown_model":
            raise
        fault = error.detail  # The rest of the page is what is needed to roll back.
    if loaded and services.settings.live_drift and loaded.model.has_profile:
        counts = await services.drift.counts_of(loaded, wanted.hours)
    context = await services.query(_records, services, name, wanted) | {
        "prefix": request.scope["root_path"],
        "wanted": wanted,
        "fault": fault,
    }
    arguments = (services.settings, predict_url(request), loaded, counts, context)
    return await services.capacity.analyses.run(
        request.receive, _page, *arguments, is_light=not loaded or is_light_overview(loaded.model)
    )


def _records(services: Services, name: str, wanted: OverviewParameters) -> dict[str, Any]:
    store = services.store
    jobs = list_jobs(store, wanted, _JOBS_A_PAGE, name)
    batches = store.batches.page(_JOBS_A_PAGE + 1, wanted.batches_before, name, wanted.status)
    events = store.history.page(name, _EVENTS_A_PAGE + 1, wanted.history_before)
    entry = store.models.get(name)
    serving, before = services.models.serving(entry), wanted.versions_before
    numbers = [number for number in reversed(entry.files) if before is None or number < before]
    listed = numbers[:_VERSIONS_A_PAGE]
    # Every page has the serving version to compare with, and the first has those with aliases.
    aliased = sorted(set(entry.aliases.values()))[-_MOST_ALIASED:] if before is None else []
    versions = store.models.versions(name, {*listed, serving, *aliased})
    return {
        "entry": entry,
        "serving": serving,
        "versions": Page(versions, listed[-1] if numbers[_VERSIONS_A_PAGE:] else None),
        "history": Page.of(events, _EVENTS_A_PAGE),
        "jobs": jobs,
        "batches": Page.of(batches, _JOBS_A_PAGE),
    }


def _page(
    settings: Settings, url: str, loaded: Loaded | None, counts: Any, context: dict[str, Any]
) -> HTMLResponse:
    model, hours = loaded and loaded.model, context["wanted"].hours
    context = context | {
        "model": model,
        "headline": model and headline(model.trained),
        "default_alias": DEFAULT_ALIAS,
        "scores": compare_scores(context["versions"].rows, context["serving"]),
        "periods": {hours: f"{hours:,} hours"} | _PERIODS,
        "kept_hours": settings.drift_retention / 3600,
        "drift": drift_of(loaded, counts) if loaded and counts is not None else None,
        "command": loaded and curl_command(settings, url, loaded.name, loaded.model),
    }
    return render("overview.html", context)
