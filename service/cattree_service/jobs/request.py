"""The body of POST /train. The API checks it and stores it as sent, and the job reads it again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from cattree.params import TrainOptions
from cattree_service.bodies.fields import Id, ModelName, Rows
from cattree_service.bodies.parsing import parse
from cattree_service.bodies.sizes import TableLimits
from cattree_service.formats import Format
from cattree_service.problems import Problem
from cattree_service.provenance import Metadata
from cattree_service.settings import Settings

# Format 1 is the body as it was sent.
REQUEST_FORMAT = Format[bytes]("This job's request")

_EXAMPLE_ROWS: Any = [
    {"plan": plan, "zip": zip_code, "age": age, "left": left}
    for plan, zip_code, age, left in [
        ("free", "00731", 23, True),
        ("free", "10115", 35, True),
        ("free", "10115", None, True),
        ("pro", "00731", 41, False),
        ("pro", "75001", 52, False),
        ("team", "75001", 29, False),
    ]
]


class TrainRequest(TrainOptions):
    """Send either `rows` or `dataset`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model": "churn",
                    "target": "left",
                    "rows": _EXAMPLE_ROWS,
                    "types": {"zip": "categorical"},
                    "params": {"max_depth": 6},
                }
            ]
        }
    )

    model: Annotated[ModelName, Field(description="The model that gets a new version.")]
    rows: Rows | None = None
    dataset: Id | None = Field(None, description="An id from POST /datasets.")
    validation_rows: Rows | None = Field(
        None, description="Rows for pruning, early stopping and metrics, never for growing."
    )
    validation_dataset: Id | None = None
    metadata: Metadata | None = Field(
        None, description="Up to 16 KiB, such as a commit or a ticket. The version returns it."
    )

    @model_validator(mode="after")
    def _one_source_each(self) -> Self:
        if self.rows is not None and self.dataset is not None:
            raise ValueError("send rows or dataset, not both")
        if self.validation_rows is not None and self.validation_dataset is not None:
            raise ValueError("send validation_rows or validation_dataset, not both")
        return self

    def options(self) -> TrainOptions:
        given = self.model_fields_set & TrainOptions.model_fields.keys()
        return TrainOptions(**{name: getattr(self, name) for name in given})


@dataclass(frozen=True)
class Envelope:
    """What the API needs to know of a request that has passed its checks.

    `cells` counts those in the request itself, and not in its datasets.
    """

    model: str
    dataset: str | None
    validation_dataset: str | None
    cells: int
    n_trees: int | None


def read_request(path: Path, stored_format: int) -> TrainRequest:
    return parse(REQUEST_FORMAT.upgrade(path.read_bytes(), stored_format), TrainRequest)


def check_request(path: Path, settings: Settings) -> Envelope:
    """Refuse a request whose fault shows without reading the values in its rows."""
    limits = TableLimits.for_training(settings)
    body = read_request(path, REQUEST_FORMAT.current)
    if body.rows is None and body.dataset is None:
        raise Problem("no_rows", "There are no rows to train on. Send rows or dataset.")
    cells = 0
    for field, rows in (("rows", body.rows), ("validation_rows", body.validation_rows)):
        if rows is not None:
            limits.check_rows(rows, field)
            cells += len(rows) * len(set().union(*rows))
    has_validation_rows = body.validation_rows is not None or body.validation_dataset is not None
    if conflict := body.conflict(has_validation_rows=has_validation_rows):
        raise Problem("invalid_params", conflict)
    return Envelope(body.model, body.dataset, body.validation_dataset, cells, body.params.n_trees)
