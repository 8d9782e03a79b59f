"""The one place where a problem gets its HTTP status."""

from http import HTTPStatus
from typing import Any, get_args

from cattree_service.problems import Problem, ProblemCode

_CODES_BY_STATUS: dict[int, tuple[ProblemCode, ...]] = {
    400: ("invalid_json", "invalid_encoding"),
    401: ("unauthorized",),
    403: ("forbidden",),
    404: (
        "not_found",
        "unknown_model",
        "unknown_version",
        "unknown_alias",
        "unknown_job",
        "unknown_dataset",
        "unknown_batch",
    ),
    405: ("method_not_allowed",),
    408: ("request_timeout",),
    409: (
        "in_use",
        "alias_moved",
        "job_finished",
        "no_result",
        "counting_off",
        "damaged_file",
        "unreadable_model",
    ),
    413: ("body_too_large",),
    415: ("unsupported_media_type",),
    429: ("queue_full", "server_busy"),
    500: ("internal_error", "worker_lost", "storage_refused"),
    503: ("not_ready", "database_unavailable", "storage_unavailable"),
    507: ("storage_full",),
}
STATUSES: dict[ProblemCode, int] = dict.fromkeys(get_args(ProblemCode), 422) | {
    code: status for status, codes in _CODES_BY_STATUS.items() for code in codes
}
MEDIA_TYPE = "application/problem+json"
_RETRY_AFTER = {"Retry-After": "2"}
_HEADERS_BY_STATUS = {
    # Basic makes a browser ask for the key.
    401: {"WWW-Authenticate": 'Basic realm="cattree", charset="UTF-8"'},
    408: {"Connection": "close"},
    429: _RETRY_AFTER,
    503: _RETRY_AFTER,
}


def status_of(problem: Problem) -> int:
    """A job that a later release ran may have failed with a code that this one lacks."""
    return STATUSES.get(problem.code, 500)


def headers_of(problem: Problem) -> dict[str, str]:
    return _HEADERS_BY_STATUS.get(status_of(problem), {})


def document_of(problem: Problem) -> dict[str, Any]:
    """The problem in the terms of RFC 9457."""
    status = status_of(problem)
    title = HTTPStatus(status).phrase
    return {"type": "about:blank", "title": title, "status": status, **problem.to_plain()}
