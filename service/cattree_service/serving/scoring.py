"""What every route that sends rows to a model shares: the body, its limits, and where it runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field
from starlette.types import Receive, Scope
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.internal.serving import ServedModel, available_threads, read_like_rows
from cattree.internal.tables import Table
from cattree.params import CounterMode, Options
from cattree.results import Prediction
from cattree_service import tables
from cattree_service.bodies.fields import ModelName, Rows, VersionNumber, VersionText
from cattree_service.bodies.outline import check_outline
from cattree_service.bodies.parsing import parse
from cattree_service.bodies.sizes import SMALL_BODY, TableLimits
from cattree_service.bodies.writing import dumps
from cattree_service.monitoring.predictions import count_prediction
from cattree_service.problems import Problem, past_limit
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.services import Services
from cattree_service.settings import Settings

# Up to these sizes a prediction stays on the event loop: its cells, and its rows times the trees'
# values. On one core a thread adds no parallelism and costs a tenth, so a few milliseconds stay.
_CELLS_ON_THE_LOOP, _WORK_ON_THE_LOOP = (
    (2**10, 2**18) if available_threads() > 1 else (2**15, 2**26)
)
_WORTH_READING_BY_COLUMN = 2**14  # bytes


class ModelRequest(Options):
    """Names a model and says how to read rows. Subclasses say where the rows are."""

    model: ModelName
    version: VersionNumber | VersionText | None = Field(
        None, description="Default: the alias `production` if there is one, else `latest`."
    )
    counter_mode: CounterMode | None = Field(None, description="Overrides the model's default.")
    threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="Two classes: predict the positive one from this probability up."
    )
    strict: bool = Field(
        False, description="Refuse unseen categories, absent columns and loose matches."
    )


class PredictRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "churn", "rows": [{"plan": "team", "age": 29}]}]}
    )

    rows: Rows


class ModelAnswer(TypedDict):
    model: str
    version: int
    warnings: list[Notice]


Request = TypeVar("Request", bound=ModelRequest)
# Rows stay a list, which the engine reads fastest when there are few.
Data = list[dict[str, Any]] | Table
Answerer = Callable[[Settings, Loaded, Data, Request], dict[str, Any]]


async def answer_rows(
    services: Services,
    scope: Scope,
    receive: Receive,
    shape: type[Request],
    answerer: Answerer[Request],
    *,
    is_quick: bool = False,
) -> bytes:
    """Read a request with `rows`, or a `dataset` if `shape` has one, and answer it as JSON.

    `answerer` gives the fields beside `model` and `version`. It runs in a thread, unless it
    `is_quick` and the request is small.
    """
    if scope["query_string"]:
        raise Problem("invalid_request", "This route takes its options in the body, not the URL.")
    with services.bodies.open(scope, receive) as body:
        text = await body.read()
        if len(text) <= SMALL_BODY:
            request, rows = _read(services, text, shape)
        else:
            request, rows = await services.compute(_read, services, text, shape)
        del text
        loaded = await services.model(request.model, request.version)
        if rows is None:
            return await _answer_dataset(services, loaded, request, answerer)
        if is_quick and _is_small(loaded.model, count_rows(rows)):
            return _answer(services, loaded, rows, request, answerer)
        return await services.compute(_answer, services, loaded, rows, request, answerer)


def score(
    settings: Settings,
    loaded: Loaded,
    data: Data,
    *,
    strict: bool = False,
    counter_mode: CounterMode | None = None,
    threshold: float | None = None,
) -> Prediction:
    """`Model.predict`, within the limit on answers, and counted in the metrics."""
    model = loaded.model
    check_answer(settings, count_rows(data) * len(model.classes or [None]))
    codes, warnings = model.read(data, strict=strict)
    count_prediction(loaded.name, codes, warnings)
    return model.score(codes, warnings, counter_mode, threshold)


def count_rows(data: Data) -> int:
    return len(data) if isinstance(data, list) else data.n_rows


def check_answer(settings: Settings, numbers: int) -> None:
    if numbers > settings.max_answer_numbers:
        found = f"The answer would hold {numbers:,} numbers"
        remedy = "Send smaller batches."
        raise past_limit(found, "MAX_ANSWER_NUMBERS", settings.max_answer_numbers, remedy)


def _read(services: Services, text: bytes, shape: type[Request]) -> tuple[Request, Data | None]:
    """The request and its rows. Every refusal comes from parsing the body as it was sent."""
    limits, most_rows = services.prediction_limits, services.settings.max_prediction_rows
    if len(text) > _WORTH_READING_BY_COLUMN and (
        found := read_like_rows(text, most_rows, limits.max_columns, limits.max_cells)
    ):
        with suppress(Problem):
            request, first_row = _parse(limits, found.rest, shape)
            return request, None if first_row is None else found.table
    return _parse(limits, text, shape)


def _parse(limits: TableLimits, text: bytes, shape: type[Request]) -> tuple[Request, Data | None]:
    if len(text) > SMALL_BODY:
        check_outline(text, limits)
    request = parse(text, shape)
    rows, dataset = vars(request).get("rows"), vars(request).get("dataset")
    if rows is None and dataset is None:
        raise Problem("no_rows", "There are no rows. Send rows or dataset.")
    if rows is not None:
        if dataset is not None:
            raise Problem("invalid_request", "Send rows or dataset, not both.")
        limits.check_rows(rows)
    return request, rows


def _is_small(model: ServedModel, n_rows: int) -> bool:
    return n_rows == 1 or (
        n_rows * model.n_columns <= _CELLS_ON_THE_LOOP
        and n_rows * model.n_tree_values <= _WORK_ON_THE_LOOP
    )


def _answer(
    services: Services, loaded: Loaded, data: Data, request: Request, answerer: Answerer[Request]
) -> bytes:
    services.prediction_limits.check(count_rows(data), loaded.model.n_columns)
    fields = answerer(services.settings, loaded, data, request)
    if loaded.warnings:
        fields["warnings"] = [*loaded.warnings, *fields["warnings"]]
    return dumps({"model": loaded.name, "version": loaded.version, **fields})


async def _answer_dataset(
    services: Services, loaded: Loaded, request: Request, answerer: Answerer[Request]
) -> bytes:
    store = services.store
    dataset = await services.query(store.datasets.get, vars(request)["dataset"])
    services.prediction_limits.check(dataset.rows, len(dataset.columns))
    async with services.scratch() as folder:
        path = await services.transfer(store.files.local_path, dataset.file, folder)
        table = await services.compute(tables.load, path, services.settings.training_limits)
        return await services.compute(_answer, services, loaded, table, request, answerer)
