"""Tables that are uploaded as files, to train on, to evaluate with or to score."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import Field
from typing_extensions import TypedDict

from cattree_service.bodies.fields import EXAMPLE_ID, Id
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, problems
from cattree_service.http.paging import NewestFirst, page_answer
from cattree_service.http.parameters import Parameters
from cattree_service.problems import Problem
from cattree_service.store import new_id
from cattree_service.store.datasets import Dataset
from cattree_service.tables import MEDIA_TYPES, convert

router = APIRouter(tags=["Datasets"], responses=problems(422))

# JSON comes first, as /docs can send its example. For any other type it asks for a file.
_FILE: dict[str, dict[str, Any]] = {
    "application/json": {
        "schema": {"type": "array", "items": {"type": "object"}},
        "example": [{"plan": "free", "age": 23}, {"plan": "pro", "age": 41}],
    }
} | {
    media_type: {"schema": {"type": "string", "format": "binary"}}
    for media_type in MEDIA_TYPES
    if media_type != "application/json"
}


class UploadOptions(Parameters):
    sheet: str | None = Field(
        None, description="A workbook's sheet, by name. By default the first that holds a table."
    )


class DatasetColumn(TypedDict):
    """A type that is ambiguous is null here, and is settled when training."""

    name: str
    type: str | None


@example(
    id=EXAMPLE_ID,
    rows=2,
    columns=[{"name": "plan", "type": "categorical"}, {"name": "age", "type": "numeric"}],
    created_at="2026-03-14T09:30:00Z",
)
class DatasetAnswer(TypedDict):
    id: str
    rows: int
    columns: list[DatasetColumn]
    created_at: datetime


class DatasetPage(TypedDict):
    items: list[DatasetAnswer]
    next_cursor: str | None


@router.post(
    "/datasets",
    status_code=201,
    response_model=DatasetAnswer,
    responses=problems(400, 413, 415, 429, 507),
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def upload_dataset(
    options: Annotated[UploadOptions, Query()], request: Request, services: ServicesDep
) -> JsonAnswer:
    """The body is the file. `Content-Type` gives its format and `charset`.

    A gzipped file goes as it is, under the type of what it holds: `text/csv` for a `.csv.gz`.
    """
    content_type = request.headers.get("content-type", "")
    if content_type.partition(";")[0].strip().lower() not in MEDIA_TYPES:
        raise Problem(
            "unsupported_media_type",
            f"Send the file as the body, with a Content-Type among: {', '.join(MEDIA_TYPES)}.",
        )
    await services.refresh()  # An outage shows now, rather than after the upload.
    store, dataset_id = services.store, new_id()
    converting = partial(
        convert,
        content_type=content_type,
        max_columns=services.settings.max_columns,
        max_cells=services.settings.max_training_cells,
        max_bytes=services.settings.max_dataset_bytes,
        sheet=options.sheet,
    )
    async with services.scratch() as folder:
        source, table = folder / "upload", folder / "dataset"
        with services.bodies.open(request.scope, request.receive, "max_dataset_bytes") as body:
            await body.save(source)
            summary = await services.capacity.uploads.run(
                request.receive, converting, source, table, is_light=False
            )
        file = await services.transfer(store.put, "datasets", dataset_id, table)
    dataset = await services.query(
        store.datasets.add, dataset_id, file, summary.rows, summary.columns
    )
    location = f"{request.scope['root_path']}/datasets/{dataset.id}"
    return JsonAnswer(_describe(dataset), 201, {"Location": location})


@router.get("/datasets", response_model=DatasetPage)
async def list_datasets(page: Annotated[NewestFirst, Query()], services: ServicesDep) -> JsonAnswer:
    """The newest first."""
    found = await services.query(services.store.datasets.page, page.limit + 1, page.before)
    return page_answer(found, page.limit, _describe, lambda dataset: dataset.position)


@router.get("/datasets/{id}", response_model=DatasetAnswer, responses=problems(404))
async def get_dataset(id: Id, services: ServicesDep) -> JsonAnswer:
    return JsonAnswer(_describe(await services.query(services.store.datasets.get, id)))


@router.delete("/datasets/{id}", status_code=204, responses=problems(404, 409))
async def delete_dataset(id: Id, services: ServicesDep) -> None:
    """Refused while a job or a batch that has not ended needs it."""
    key = await services.query(services.store.datasets.delete, id)
    await services.transfer(services.store.files.discard, key)


def _describe(dataset: Dataset) -> dict[str, Any]:
    return {
        "id": dataset.id,
        "rows": dataset.rows,
        "columns": dataset.columns,
        "created_at": dataset.created_at,
    }
