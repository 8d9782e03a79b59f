"""The OpenAPI description."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NotRequired, TypeVar

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from cattree.errors import Fault
from cattree_service.http.statuses import MEDIA_TYPE, STATUSES
from cattree_service.problems import ProblemCode

Shape = TypeVar("Shape", bound=type)

_REFERENCE = "#/components/schemas/{model}"
_RETRY_AFTER = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    "basic": {"type": "http", "scheme": "basic", "description": "The key is the password."},
}


def example(**fields: Any) -> Callable[[Shape], Shape]:
    """Give a TypedDict an example."""
    return with_config(ConfigDict(json_schema_extra={"examples": [fields]}))


@example(
    type="about:blank",
    title="Unprocessable Entity",
    status=422,
    code="invalid_value",
    detail="Row 0, column 'age': 'old' is not a number.",
    errors=[{"row": 0, "column": "age", "message": "'old' is not a number."}],
)
class Problem(TypedDict):
    """RFC 9457. `code` is for programs, and `detail` says what is wrong and how to mend it."""

    type: str
    title: str
    status: int
    code: ProblemCode
    detail: str
    errors: list[Fault]
    job: NotRequired[str]
    batch: NotRequired[str]


# Routes read their own bodies, for speed and for the limits, so FastAPI does not see these.
_shapes: dict[str, type] = {"Problem": Problem}


def json_body(shape: type[BaseModel]) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    _shapes[shape.__name__] = shape
    schema = {"$ref": _REFERENCE.format(model=shape.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`: these statuses, and those that any route may answer with."""
    content = {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    responses: dict[int | str, dict[str, Any]] = {}
    for status in sorted({*statuses, 401, 403, 503}):
        codes = ", ".join(f"`{code}`" for code in STATUSES if STATUSES[code] == status)
        responses[status] = {"description": f"Codes: {codes}", "content": content}
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            responses[status]["headers"] = {"Retry-After": _RETRY_AFTER}
    return responses


def _fill_in_parameters(document: dict[str, Any]) -> None:
    """Swagger UI starts a field with its parameter's example, but not with its schema's."""
    for operations in document["paths"].values():
        for operation in operations.values():
            for parameter in operation.get("parameters", ()):
                if examples := parameter["schema"].get("examples"):
                    parameter["example"] = examples[0]


class DescribedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = super().openapi()
            _, definitions = TypeAdapter.json_schemas(
                [(name, "validation", TypeAdapter(shape)) for name, shape in _shapes.items()],
                ref_template=_REFERENCE,
            )
            _fill_in_parameters(document)
            components = document["components"]
            schemas = definitions["$defs"] | components["schemas"]
            components["schemas"] = dict(sorted(schemas.items()))
            components["securitySchemes"] = _SECURITY_SCHEMES
            # The empty choice: a server without keys is open.
            document["security"] = [{}, *({name: []} for name in _SECURITY_SCHEMES)]
        return super().openapi()
