"""The report of a version with its form."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from cattree_service.bodies.fields import ModelName, VersionText
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.openapi import problems
from cattree_service.http.parameters import TreeChoice
from cattree_service.serving.costs import is_light_explanation, is_light_view
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.services import Services
from cattree_service.settings import Settings
from cattree_service.web.rendering import render
from cattree_service.web.report import report_of
from cattree_service.web.trial import Trial, try_row

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse, responses=problems(422))

_REPORT = "/models/{name}/versions/{version}/report"


@router.get(_REPORT, responses=problems(404, 409, 429))
async def get_report(
    name: ModelName,
    version: VersionText,
    choice: Annotated[TreeChoice, Query()],
    request: Request,
    services: ServicesDep,
) -> HTMLResponse:
    """A page of a version's metrics, charts, tree and columns, with a form that tries a row."""
    return await _report(services, request, name, version, choice)


# The form is posted so that its values stay out of URLs and logs. Programs have POST /explain.
@router.post(f"{_REPORT}/row", include_in_schema=False)
async def post_row(
    name: ModelName, version: VersionText, request: Request, services: ServicesDep
) -> HTMLResponse:
    with services.bodies.open(request.scope, request.receive) as body:
        return await _report(services, request, name, version, await body.read())


async def _report(
    services: Services,
    request: Request,
    name: str,
    ref: str,
    asked: TreeChoice | bytes,
) -> HTMLResponse:
    """`asked` is the tree to show, or a form that holds that and a row."""
    loaded = await services.model(name, ref)
    version = await services.query(services.store.models.version, name, loaded.version)
    entry = await services.query(services.store.models.get, name)
    serving = services.models.serving(entry)
    if loaded.version == entry.resolve(None):  # A tried row gets the answer that /predict gives.
        loaded = loaded._replace(threshold=entry.threshold(None))
    prefix = request.scope["root_path"]
    context = {"prefix": prefix, "entry": entry, "version": version, "serving": serving}
    is_light = is_light_view(loaded.model) and (
        isinstance(asked, TreeChoice) or is_light_explanation(loaded.model, 1, len(asked))
    )
    arguments = (services.settings, loaded, asked, context)
    return await services.capacity.analyses.run(
        request.receive, _report_page, *arguments, is_light=is_light
    )


def _report_page(
    settings: Settings,
    loaded: Loaded,
    asked: TreeChoice | bytes,
    context: dict[str, Any],
) -> HTMLResponse:
    trial = Trial(asked) if isinstance(asked, TreeChoice) else try_row(settings, loaded, asked)
    context = report_of(loaded.model, trial.choice, trial) | context
    return render("report.html", context, status=422 if trial.error else 200)
