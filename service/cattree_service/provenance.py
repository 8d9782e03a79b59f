"""Where a version came from: what its sender said of it, and what cattree recorded."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator
from typing_extensions import TypedDict

EventType = Literal[
    "version_created", "version_imported", "version_deleted", "alias_moved", "alias_deleted"
]

_METADATA_BYTES = 16 * 1024
_METADATA_DEPTH = 16


def _check_value(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > _METADATA_DEPTH:
            raise ValueError(f"must be nested at most {_METADATA_DEPTH} deep")
        for each in value.values() if isinstance(value, dict) else value:
            _check_value(each, depth + 1)
    elif isinstance(value, int | float) and not _can_be_written(value):
        raise ValueError("must hold no NaN, infinity or integer past 64 bits. Send it as text")


def _can_be_written(number: float) -> bool:
    return -(2**63) <= number < 2**64 if isinstance(number, int) else abs(number) < float("inf")


def _returnable(metadata: dict[str, Any]) -> dict[str, Any]:
    """Refuses what could not be given back as it was sent."""
    _check_value(metadata, 1)
    size = len(json.dumps(metadata, ensure_ascii=False, separators=(",", ":")).encode())
    if size > _METADATA_BYTES:
        raise ValueError(f"must be at most {_METADATA_BYTES:,} bytes of JSON, and has {size:,}")
    return metadata


Metadata = Annotated[dict[str, Any], AfterValidator(_returnable)]


class Source(TypedDict):
    """The job that trained a version, in whichever installation that was.

    `dataset` is null if the rows came in the request. What was not recorded is null too.
    """

    job: str | None
    dataset: str | None
    rows: int | None
    release: str | None


def unrecorded_source(job: str | None) -> Source:
    """For a version without a record: release 0.1.0 trained it, or it came as a file."""
    return {"job": job, "dataset": None, "rows": None, "release": "0.1.0" if job else None}
