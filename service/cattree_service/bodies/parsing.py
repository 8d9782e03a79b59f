"""JSON text to a validated request, or a problem that says what is wrong."""

import codecs
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from cattree.errors import Fault
from cattree.internal import describe_error
from cattree_service.problems import Problem

Body = TypeVar("Body", bound=BaseModel)

_MOST_FIELDS = 100
_FAULTS_LISTED = 20
_FAULTS_IN_DETAIL = 3


def parse(text: bytes, shape: type[Body]) -> Body:
    try:
        # Python's json writes a missing value as a bare NaN, and Windows starts files with a BOM.
        plain = from_json(text.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True)
    except ValueError as error:
        raise Problem("invalid_json", f"The body is not valid UTF-8 JSON: {error}.") from None
    if not isinstance(plain, dict):
        fields = " and ".join(n for n, field in shape.model_fields.items() if field.is_required())
        raise Problem("invalid_request", f"The body must be a JSON object with {fields}.")
    if len(plain) > _MOST_FIELDS:  # Each unknown field would become an error of its own.
        raise Problem("invalid_request", f"The body has {len(plain):,} fields. Put data in rows.")
    try:
        return shape.model_validate(plain)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_input=False)
        raise invalid_request(errors, shape) from None


def invalid_request(errors: Sequence[Mapping[str, Any]], shape: type[BaseModel] | None) -> Problem:
    """Put pydantic's errors in the API's words."""
    messages = [describe_error(error, shape) for error in errors[:_FAULTS_LISTED]]
    in_params = all(error["loc"][:1] == ("params",) for error in errors)
    return Problem(
        "invalid_params" if in_params else "invalid_request",
        "; ".join(messages[:_FAULTS_IN_DETAIL]) + ".",
        [Fault(None, None, message) for message in messages],
    )
