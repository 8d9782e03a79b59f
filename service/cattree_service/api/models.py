"""Models, their versions and their aliases."""

from datetime import datetime
from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Query, Request
from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.params import Label, Options, Task
from cattree.results import ColumnInfo, Effect, TrainingMetrics
from cattree_service.bodies.fields import (
    MODEL_NAME_PATTERN,
    AliasName,
    ModelName,
    Threshold,
    VersionNumber,
    VersionText,
)
from cattree_service.bodies.parsing import parse
from cattree_service.bodies.sizes import SMALL_BODY
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, json_body, problems
from cattree_service.http.paging import CURSOR_DESCRIPTION, PageParameters, page_answer
from cattree_service.http.parameters import Parameters
from cattree_service.problems import Problem
from cattree_service.provenance import Source
from cattree_service.store.catalog import ModelEntry
from cattree_service.store.models import Placement

router = APIRouter(prefix="/models", tags=["Models"], responses=problems(422))


@example(name="churn", versions=[1, 2, 3], latest=3, aliases={"production": 2})
class ModelListing(TypedDict):
    """`thresholds` is by alias, and is left out if no alias has one."""

    name: str
    versions: list[int]
    latest: int
    aliases: dict[str, int]
    thresholds: NotRequired[dict[str, float]]


class ModelPage(TypedDict):
    items: list[ModelListing]
    next_cursor: str | None


class VersionAnswer(TypedDict):
    """`params` are those that were used, and `job` is null for an imported version."""

    model: str
    version: int
    aliases: list[str]
    job: str | None
    task: Task
    target: str
    exposure: str | None
    time: str | None
    group: str | None
    columns: list[ColumnInfo]
    classes: list[Label] | None
    positive_class: Label | None
    params: dict[str, Any]
    metrics: TrainingMetrics
    importances: dict[str, float]
    effects: list[Effect] | None
    warnings: list[Notice]
    sha256: str
    data_sha256: str
    created_at: datetime
    metadata: dict[str, Any]
    source: Source


@example(model="churn", alias="production", version=3, previous_version=2)
class AliasAnswer(TypedDict):
    model: str
    alias: str
    version: int
    previous_version: int | None
    threshold: NotRequired[float]
    previous_threshold: NotRequired[float]


class AliasRequest(Options):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 1}]})

    version: VersionNumber | VersionText
    threshold: Threshold | None = Field(
        None,
        description="Two classes: used by the requests that this alias answers, unless they give "
        "their own. Default: none, or if `version` is an alias, that alias's.",
    )
    expected_version: VersionNumber | None = Field(
        None, description="Refuse with 409 unless the alias is on this version."
    )


class ByName(PageParameters):
    cursor: str | None = Field(None, pattern=MODEL_NAME_PATTERN, description=CURSOR_DESCRIPTION)


@router.get("", response_model=ModelPage)
async def list_models(page: Annotated[ByName, Query()], services: ServicesDep) -> JsonAnswer:
    """By name."""
    found = await services.query(services.store.models.page, page.limit + 1, page.cursor)
    await services.refresh()
    return page_answer(found, page.limit, _describe, lambda entry: entry.name)


@router.get("/{name}", response_model=ModelListing, responses=problems(404))
async def get_model(name: ModelName, services: ServicesDep) -> JsonAnswer:
    entry = await services.query(services.store.models.get, name)
    await services.refresh()
    return JsonAnswer(_describe(entry))


@router.delete("/{name}", status_code=204, responses=problems(404, 409))
async def delete_model(
    name: ModelName, _: Annotated[Parameters, Query()], services: ServicesDep
) -> None:
    """Delete every version and alias. Refused while a job for the model has not ended."""
    keys = await services.query(services.store.models.delete, name)
    await services.refresh()
    await services.transfer(services.store.files.discard, *keys)


@router.get("/{name}/versions/{version}", response_model=VersionAnswer, responses=problems(404))
async def get_version(name: ModelName, version: VersionText, services: ServicesDep) -> JsonAnswer:
    found = await services.query(services.store.models.version, name, version)
    await services.refresh()
    return JsonAnswer(
        {
            "model": found.model,
            "version": found.number,
            "aliases": found.aliases,
            "job": found.job,
            "exposure": None,  # Release 0.1.0 stored none of these.
            "time": None,
            "group": None,
            "effects": None,
            **found.summary,
            "sha256": found.file.sha256,
            "created_at": found.created_at,
            "metadata": found.metadata,
            "source": found.source,
        }
    )


@router.delete("/{name}/versions/{version}", status_code=204, responses=problems(404, 409))
async def delete_version(name: ModelName, version: VersionText, services: ServicesDep) -> None:
    """Refused while an alias points at it. Its number is never used again."""
    key = await services.query(services.store.models.delete_version, name, version)
    await services.refresh()
    await services.transfer(services.store.files.discard, key)


@router.put(
    "/{name}/aliases/{alias}",
    response_model=AliasAnswer,
    responses=problems(400, 404, 409, 413, 415),
    openapi_extra=json_body(AliasRequest),
)
async def set_alias(
    name: ModelName, alias: AliasName, request: Request, services: ServicesDep
) -> JsonAnswer:
    """Promote a version, or roll back to one."""
    if alias == "latest":
        raise Problem(
            "invalid_request", "'latest' is always the newest version: pick another name."
        )
    with services.bodies.open(request.scope, request.receive) as body:
        text = await body.read()
    if len(text) > SMALL_BODY:
        raise Problem(
            "invalid_request", "The body must hold only version, threshold and expected_version."
        )
    wanted = parse(text, AliasRequest)
    # Loading first keeps traffic away from a version that is damaged or out of reach.
    await services.refresh()
    loaded = await services.model(name, wanted.version)
    threshold = wanted.threshold if "threshold" in wanted.model_fields_set else loaded.threshold
    if threshold is not None and len(loaded.model.classes or ()) != 2:
        raise Problem(
            "invalid_params",
            f"threshold needs a model of two classes, and version {loaded.version} is not one.",
        )
    placement = Placement(loaded.version, threshold)
    previous = await services.query(
        services.store.models.set_alias, name, alias, placement, wanted.expected_version
    )
    await services.refresh()
    thresholds = {"threshold": threshold, "previous_threshold": previous.threshold}
    return JsonAnswer(
        {
            "model": name,
            "alias": alias,
            "version": loaded.version,
            "previous_version": previous.version,
            **{key: value for key, value in thresholds.items() if value is not None},
        }
    )


@router.delete("/{name}/aliases/{alias}", status_code=204, responses=problems(404))
async def delete_alias(name: ModelName, alias: AliasName, services: ServicesDep) -> None:
    await services.query(services.store.models.delete_alias, name, alias)
    await services.refresh()


def _describe(entry: ModelEntry) -> ModelListing:
    listing: ModelListing = {
        "name": entry.name,
        "versions": list(entry.files),
        "latest": entry.latest,
        "aliases": entry.aliases,
    }
    if entry.thresholds:
        listing["thresholds"] = entry.thresholds
    return listing
