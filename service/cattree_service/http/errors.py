"""Every error, whoever raised it, as problem+json."""

from collections.abc import Callable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

from cattree.errors import CattreeError
from cattree_service.bodies.parsing import invalid_request
from cattree_service.http.json import JsonAnswer
from cattree_service.http.statuses import MEDIA_TYPE, document_of, headers_of, status_of
from cattree_service.problems import Problem

# Takes a problem, its request, and any further headers.
Respond = Callable[[Problem, Scope, dict[str, str] | None], Response]


def route_path(scope: Scope) -> str:
    """The request's path without the gateway's prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def problem_response(
    error: Problem | CattreeError, path: str, headers: dict[str, str] | None = None, **fields: str
) -> Response:
    problem = Problem.of(error)
    status, headers = status_of(problem), headers_of(problem) | (headers or {})
    if f"{path}/".startswith("/v2/"):  # The Open Inference Protocol has its own form.
        return JsonAnswer({"error": problem.detail}, status, headers)
    return JsonAnswer(document_of(problem) | fields, status, headers, MEDIA_TYPE)


def internal_error() -> Problem:
    return Problem("internal_error", "The server failed. Its log has more, by X-Request-Id.")


def handle_errors(app: FastAPI, respond: Respond) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        path = route_path(request.scope)
        if isinstance(error, HTTPException) and error.status_code == 405:
            allowed = ", ".join(_methods_of(request.app, path))
            problem = Problem(
                "method_not_allowed", f"{path!r} takes {allowed}, not {request.method}."
            )
            return respond(problem, request.scope, {"Allow": allowed})
        return respond(Problem.of(_problem_of(error, request)), request.scope, None)

    for kind in (Problem, CattreeError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle)


def _problem_of(error: Exception, request: Request) -> Problem | CattreeError:
    match error:
        case Problem() | CattreeError():
            return error
        case RequestValidationError():
            return invalid_request(error.errors(), _query_shape(request))
        case HTTPException(status_code=404):
            path = route_path(request.scope)
            return Problem("not_found", f"There is no route {path!r}. GET /docs lists them.")
        case HTTPException() if error.status_code < 500:
            return Problem("invalid_request", error.detail)
    return internal_error()


def _query_shape(request: Request) -> type[BaseModel] | None:
    """The model that declares the parameters of the route's URL."""
    shapes = (
        field.field_info.annotation for field in request.scope["route"].dependant.query_params
    )
    return next((s for s in shapes if isinstance(s, type) and issubclass(s, BaseModel)), None)


def _methods_of(app: FastAPI, path: str) -> list[str]:
    """Starlette names only the methods of the first route that has this path."""
    routes = [route for route in iter_route_contexts(app.routes) if route.path_regex.match(path)]
    methods = {method for route in routes for method in route.methods or ()}
    return sorted(methods | {"HEAD"} if "GET" in methods else methods)
