"""GET /models/{name}/history."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from cattree_service.bodies.fields import ModelName
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, problems
from cattree_service.http.paging import NewestFirst, page_answer
from cattree_service.provenance import EventType
from cattree_service.store.history import Event

router = APIRouter(tags=["Models"], responses=problems(404, 422))


@example(
    type="alias_moved",
    created_at="2026-03-14T09:30:00Z",
    version=3,
    alias="production",
    previous_version=2,
    threshold=0.3,
    previous_threshold=None,
    job=None,
    request_id="deploy-1187",
)
class EventAnswer(TypedDict):
    """An alias went from `previous_version` and `previous_threshold` to `version` and `threshold`.

    `request_id` is the `X-Request-ID` of the request that made the change, or queued its `job`.
    """

    type: EventType
    created_at: datetime
    version: int | None
    alias: str | None
    previous_version: int | None
    threshold: float | None
    previous_threshold: float | None
    job: str | None
    request_id: str | None


class EventPage(TypedDict):
    items: list[EventAnswer]
    next_cursor: str | None


@router.get("/models/{name}/history", response_model=EventPage)
async def list_events(
    name: ModelName, page: Annotated[NewestFirst, Query()], services: ServicesDep
) -> JsonAnswer:
    """Each version made, imported or deleted, and each alias moved, the newest first."""
    found = await services.query(services.store.history.page, name, page.limit + 1, page.before)
    await services.refresh()
    return page_answer(found, page.limit, _describe, lambda event: event.position)


def _describe(event: Event) -> dict[str, Any]:
    return {name: value for name, value in asdict(event).items() if name != "position"}
