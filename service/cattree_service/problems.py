"""What the service refuses, and the one place where a cause gets its HTTP status."""

from collections.abc import Sequence
from dataclasses import asdict
from http import HTTPStatus
from typing import Any, Literal, Self, get_args

from cattree.errors import CattreeError, ErrorCode, Fault

ServiceCode = Literal[
    "invalid_json",
    "invalid_encoding",
    "invalid_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "unknown_model",
    "unknown_version",
    "unknown_alias",
    "unknown_job",
    "unknown_dataset",
    "method_not_allowed",
    "request_timeout",
    "in_use",
    "alias_moved",
    "job_finished",
    "damaged_file",
    "body_too_large",
    "unsupported_media_type",
    "idempotency_key_reused",
    "time_limit_exceeded",
    "memory_limit_exceeded",
    "queue_full",
    "server_busy",
    "internal_error",
    "worker_lost",
    "not_ready",
    "database_unavailable",
    "storage_unavailable",
    "storage_full",
]
ProblemCode = Literal[ErrorCode, ServiceCode]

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
    ),
    405: ("method_not_allowed",),
    408: ("request_timeout",),
    409: ("in_use", "alias_moved", "job_finished", "damaged_file", "unreadable_model"),
    413: ("body_too_large",),
    415: ("unsupported_media_type",),
    429: ("queue_full", "server_busy"),
    500: ("internal_error", "worker_lost"),
    503: ("not_ready", "database_unavailable", "storage_unavailable"),
    507: ("storage_full",),
}
STATUSES: dict[ProblemCode, int] = dict.fromkeys(get_args(ProblemCode), 422) | {
    code: status for status, codes in _CODES_BY_STATUS.items() for code in codes
}
MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = 2


class SetupError(Exception):
    """A command cannot run as it was set up. The message is a sentence for the operator."""


class Problem(Exception):
    """A refusal in the terms of RFC 9457. `code` is for programs, `detail` for people."""

    def __init__(
        self,
        code: ProblemCode,
        detail: str,
        errors: Sequence[Fault] = (),
        *,
        headers: dict[str, str] | None = None,
        job: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.errors = list(errors)
        self.job = job
        self.status = STATUSES[code]
        self.headers = dict(headers or {})
        if self.status in (429, 503):
            self.headers.setdefault("Retry-After", str(RETRY_AFTER_SECONDS))

    @classmethod
    def of(cls, error: "Problem | CattreeError") -> "Problem":
        return error if isinstance(error, Problem) else cls(error.code, error.detail, error.errors)

    @classmethod
    def from_plain(cls, plain: dict[str, Any], headers: dict[str, str] | None = None) -> Self:
        errors = [Fault(**fault) for fault in plain["errors"]]
        return cls(plain["code"], plain["detail"], errors, headers=headers, job=plain.get("job"))

    def to_plain(self) -> dict[str, Any]:
        plain = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            "errors": [asdict(fault) for fault in self.errors],
        }
        return plain if self.job is None else plain | {"job": self.job}


def past_limit(found: str, setting: str, limit: int, remedy: str) -> Problem:
    """The refusal of a table that is too large, such as `found="The request has 9 rows"`."""
    return Problem(
        "limit_exceeded", f"{found}, and the limit is {limit:,} (CATTREE_{setting}). {remedy}"
    )


def disk_full() -> Problem:
    return Problem(
        "storage_full",
        "No space is left on the server's disk. Delete datasets or versions, or enlarge it.",
    )
