"""Probes, for the API and for a worker alike."""

from typing import Literal

from fastapi import APIRouter, Request
from typing_extensions import TypedDict

from cattree_service.http.dependencies import require_ready
from cattree_service.http.openapi import problems

router = APIRouter(prefix="/health", tags=["Health"], responses=problems())


class Health(TypedDict):
    status: Literal["live", "ready"]


@router.get("/live")
async def live() -> Health:
    """The process answers."""
    return {"status": "live"}


@router.get("/ready")
async def ready(request: Request) -> Health:
    """A prediction would be answered without compiling. An outage does not change that."""
    require_ready(request)
    return {"status": "ready"}
