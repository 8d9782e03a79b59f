"""The ASGI applications of an API process and of a worker.

`python -m cattree_service.app` prints the OpenAPI description.
"""

import json
from importlib.metadata import version
from typing import TYPE_CHECKING

from fastapi import FastAPI
from starlette.types import ASGIApp

from cattree_service.api import (
    batches,
    compare,
    datasets,
    drift,
    explain,
    export,
    health,
    history,
    jobs,
    live_drift,
    metrics,
    models,
    predict,
    train,
    trees,
)
from cattree_service.http.errors import handle_errors
from cattree_service.http.openapi import DescribedApi
from cattree_service.oip import routes as oip
from cattree_service.serving.services import Services
from cattree_service.web import index, overview, pages, reference
from cattree_service.web.errors import page_or_json

if TYPE_CHECKING:
    from cattree_service.jobs.worker import Worker


def create_api() -> FastAPI:
    """The routes alone, which is all that the OpenAPI description needs."""
    api = DescribedApi(
        title="cattree",
        summary="Train decision trees on raw categorical data and serve them.",
        description=(
            "The examples work in order, if you leave those that delete for last. In `/docs`, the "
            "id in an example stands for the last job, dataset or batch that you made there."
        ),
        version=version("cattree"),
        docs_url=None,
        redoc_url=None,
        # Starlette would redirect to the address that the gateway used, not the client's.
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    handle_errors(api, page_or_json)
    with_rows = (train, predict, explain, compare, drift)
    resources = (*with_rows, jobs, datasets, batches, models, history, live_drift, trees, export)
    for resource in (*resources, index, overview, pages, reference, health, metrics, oip):
        api.include_router(resource.router)
    return api


def create_app(services: Services) -> ASGIApp:
    api = create_api()
    api.state.services = services
    return predict.PredictShortcut(api, services)


def create_worker_app(worker: "Worker") -> ASGIApp:
    api = FastAPI(openapi_url=None, redirect_slashes=False)
    api.state.services = worker
    handle_errors(api, page_or_json)
    api.include_router(health.router)
    api.include_router(metrics.worker_router)
    return api


if __name__ == "__main__":
    print(json.dumps(create_api().openapi(), indent=2))
