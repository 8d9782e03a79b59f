"""A problem as a page, for a person who has met it in a browser."""

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Scope

from cattree_service import logs
from cattree_service.http.errors import problem_response, route_path
from cattree_service.http.statuses import document_of, headers_of
from cattree_service.problems import Problem
from cattree_service.web.rendering import render


def page_or_json(problem: Problem, scope: Scope, headers: dict[str, str] | None = None) -> Response:
    """The page has the status and the headers that the JSON would."""
    if not _is_from_browser(scope):
        return problem_response(problem, route_path(scope), headers)
    document = document_of(problem)
    has_model = problem.code not in ("unknown_model", "invalid_request")
    context = {
        "prefix": scope["root_path"],
        "problem": document,
        "model": scope.get("path_params", {}).get("name") if has_model else None,
        "request_id": logs.request_id.get(),
    }
    page = render("error.html", context, status=document["status"])
    page.headers.update({**headers_of(problem), **(headers or {}), "Vary": "Accept"})
    return page


def _is_from_browser(scope: Scope) -> bool:
    """Whether a link was followed or a form sent. A browser names the origin of each form."""
    headers = Headers(scope=scope)
    first, *others = (each.strip() for each in headers.get("accept", "").lower().split(","))
    # Java's URL connection asks for HTML by default, and no browser follows that with GIF.
    is_program = any(each.startswith("image/gif") or "json" in each for each in others)
    is_visit = scope["method"] == "GET" or "origin" in headers
    return first == "text/html" and is_visit and not is_program
