"""A version, written for another program to run."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cattree.params import ExportFormat, SqlDialect
from cattree_service.bodies.fields import ModelName, VersionText
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.openapi import problems
from cattree_service.http.parameters import Parameters
from cattree_service.serving.costs import is_light_export
from cattree_service.serving.loaded import Loaded

router = APIRouter(tags=["Models"], responses=problems(404, 409, 422, 429))

_TEXT, _BYTES = "text/plain", "application/octet-stream"
_FILES: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            _TEXT: {"schema": {"type": "string"}},
            _BYTES: {"schema": {"type": "string", "format": "binary"}},
        }
    }
}


class ExportParameters(Parameters):
    format: ExportFormat = "sql"
    dialect: SqlDialect | None = Field(None, description="For SQL. By default duckdb.")
    table: str | None = Field(
        None, description="For SQL: the table or view to read, as one name. By default data."
    )


@router.get("/models/{name}/versions/{version}/export", response_class=Response, responses=_FILES)
async def export_version(
    name: ModelName,
    version: VersionText,
    wanted: Annotated[ExportParameters, Query()],
    request: Request,
    services: ServicesDep,
) -> Response:
    """One SQL query, or an ONNX graph, that answers as `/predict` does, with an alias's threshold.

    A model that the format cannot express is refused as `not_exportable`.
    """
    loaded = await services.model(name, version)
    return await services.capacity.analyses.run(
        request.receive, _answer, loaded, wanted, is_light=is_light_export(loaded.model)
    )


def _answer(loaded: Loaded, wanted: ExportParameters) -> Response:
    content = loaded.model.export(
        wanted.format, dialect=wanted.dialect, table=wanted.table, threshold=loaded.threshold
    )
    headers = {
        "Content-Disposition": f'inline; filename="{loaded.name}-{loaded.version}.{wanted.format}"',
        "X-Content-Type-Options": "nosniff",
    }
    media_type = _TEXT if isinstance(content, str) else _BYTES
    return Response(content, media_type=media_type, headers=headers)
