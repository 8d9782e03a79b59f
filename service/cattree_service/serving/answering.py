"""Answering a request with rows: on the event loop, in a thread or in a process, by its cost."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple

from starlette.types import Receive, Scope

from cattree.internal.serving import ServedModel
from cattree_service.bodies.sizes import SMALL_BODY
from cattree_service.problems import Problem
from cattree_service.serving import costs, heavy_rows
from cattree_service.serving.compute_process import ComputeProcess
from cattree_service.serving.loaded import Asked, Loaded
from cattree_service.serving.reading import WORTH_READING_BY_COLUMN, read_request
from cattree_service.serving.scoring import Answerer, ModelRequest, Request, answer_json, count_rows
from cattree_service.serving.services import Services


def _load_version(services: Services, request: ModelRequest) -> Awaitable[Loaded]:
    return services.model(request.model, request.version)


class RowsRoute(NamedTuple, Generic[Asked, Request]):
    shape: type[Request]
    """It has `rows`, and may have `dataset`."""
    answerer: Answerer[Asked, Request]
    is_light: Callable[[ServedModel, int, int], bool] = costs.is_light_prediction
    is_long: Callable[[ServedModel, int, int], bool] | None = None
    """For a route that can take minutes. A body too large to read here counts as long."""
    is_prediction: bool = False
    load: Callable[[Services, Any], Awaitable[Any]] = _load_version
    """From the request to what the answerer takes."""


async def answer_rows(
    services: Services, scope: Scope, receive: Receive, route: RowsRoute[Asked, Request]
) -> bytes:
    if scope["query_string"]:
        raise Problem("invalid_request", "This route takes its options in the body, not the URL.")
    lane = services.capacity.predictions if route.is_prediction else services.capacity.analyses
    with services.bodies.open(scope, receive) as body:
        text, loaded = await body.read(), None
        is_long = route.is_long is not None
        if len(text) <= SMALL_BODY:
            by_column = len(text) > WORTH_READING_BY_COLUMN and services.has_json_kernels()
            request, rows = read_request(
                services.prediction_limits, text, route.shape, by_column=by_column
            )
            loaded = await route.load(services, request)
            if rows is not None:
                models, size = loaded.models, (count_rows(rows), len(text))
                arguments = (services.settings, loaded, rows, request, route.answerer)
                if route.is_prediction and costs.fits_the_loop(models[0], *size):
                    return answer_json(*arguments)
                if all(route.is_light(model, *size) for model in models):
                    return await lane.run(receive, answer_json, *arguments, is_light=True)
                is_long = route.is_long is not None and route.is_long(models[0], *size)
                del arguments
            del request, rows  # The text takes far less memory while the request waits.
        async with lane.process(receive, is_long=is_long) as process:
            return await _answer_heavy(services, process, text, route, loaded)


async def _answer_heavy(
    services: Services,
    process: ComputeProcess,
    text: bytes,
    route: RowsRoute[Asked, Request],
    loaded: Asked | None,
) -> bytes:
    settings, store = services.settings, services.store
    request = await process.call(heavy_rows.read_and_keep, settings, text, route.shape)
    loaded = loaded or await route.load(services, request)
    if (dataset_id := vars(request).get("dataset")) is None:
        return await process.call(heavy_rows.answer_kept, settings, loaded, request, route.answerer)
    dataset = await services.query(store.datasets.get, dataset_id)
    services.prediction_limits.check(dataset.rows, len(dataset.columns))
    async with services.scratch() as folder:
        path = await services.transfer(store.files.local_path, dataset.file, folder)
        return await process.call(
            heavy_rows.answer_dataset, settings, loaded, path, request, route.answerer
        )
