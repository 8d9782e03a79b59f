"""What the service refuses or fails at. `http/statuses.py` gives each code its status."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal, Self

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
    "unknown_batch",
    "method_not_allowed",
    "request_timeout",
    "in_use",
    "alias_moved",
    "job_finished",
    "no_result",
    "counting_off",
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
    "storage_refused",
    "storage_full",
]
ProblemCode = Literal[ErrorCode, ServiceCode]

# These pass without anyone changing the request, so it is worth trying again.
_OUTAGES: frozenset[ProblemCode] = frozenset({"database_unavailable", "storage_unavailable"})


class SetupError(Exception):
    """A command cannot run as it was set up. The message is a sentence for the operator."""


class Problem(Exception):
    """What went wrong. `code` is for programs, `detail` for people."""

    def __init__(self, code: ProblemCode, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.errors = list(errors)

    @property
    def is_outage(self) -> bool:
        return self.code in _OUTAGES

    @classmethod
    def of(cls, error: "Problem | CattreeError") -> "Problem":
        return error if isinstance(error, Problem) else cls(error.code, error.detail, error.errors)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(plain["code"], plain["detail"], [Fault(**fault) for fault in plain["errors"]])

    def to_plain(self) -> dict[str, Any]:
        errors = [asdict(fault) for fault in self.errors]
        return {"code": self.code, "detail": self.detail, "errors": errors}


def past_limit(found: str, setting: str, limit: int, remedy: str) -> Problem:
    """The refusal of a table that is too large, such as `found="The request has 9 rows"`."""
    return Problem(
        "limit_exceeded", f"{found}, and the limit is {limit:,} (CATTREE_{setting}). {remedy}"
    )


def disk_full() -> Problem:
    return Problem(
        "storage_full",
        "No space is left on the server's disk. Enlarge it, or delete datasets or versions "
        "if they are stored on it.",
    )
