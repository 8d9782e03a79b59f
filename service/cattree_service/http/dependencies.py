"""How a route reaches the services of its process."""

from typing import Annotated

from fastapi import Depends, Request

from cattree_service.problems import Problem
from cattree_service.serving.services import Services


async def _services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services_of)]


def require_ready(request: Request) -> None:
    """For an API process and a worker alike."""
    if reason := request.app.state.services.waiting_for:
        raise Problem("not_ready", reason)
