"""The routes under /v2."""

from importlib import metadata
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request
from starlette.responses import Response

from cattree_service.bodies.fields import ModelName, VersionText
from cattree_service.bodies.sizes import SMALL_BODY
from cattree_service.http.dependencies import ServicesDep, require_ready
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import json_body, problems
from cattree_service.oip import adapter
from cattree_service.oip.messages import (
    InferAnswer,
    InferenceError,
    InferRequest,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
)
from cattree_service.problems import Problem
from cattree_service.serving.costs import is_light_prediction
from cattree_service.serving.services import Services

_BINARY = "application/octet-stream"


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The statuses of the other routes, with this protocol's body."""
    return {
        status: {key: value for key, value in response.items() if key != "content"}
        | {"model": InferenceError}
        for status, response in problems(*statuses).items()
    }


router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"], responses=_errors())

_OF_A_MODEL = _errors(404, 409, 422)
_INFER: dict[str, Any] = {
    "response_model": InferAnswer,
    "responses": {200: {"content": {_BINARY: {}}}} | _errors(400, 404, 409, 413, 415, 422, 429),
    "openapi_extra": json_body(InferRequest),
}
HeaderLength = Annotated[
    int | None,
    Header(alias=adapter.HEADER_LENGTH, ge=0, description="Bytes of JSON before binary tensors."),
]


@router.get("")
async def server_metadata() -> ServerMetadata:
    version = metadata.version("cattree")
    return {"name": "cattree", "version": version, "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
async def server_live() -> ServerLive:
    return {"live": True}


@router.get("/health/ready")
async def server_ready(request: Request) -> ServerReady:
    require_ready(request)
    return {"ready": True}


@router.get("/models/{name}", responses=_OF_A_MODEL)
async def model_metadata(name: ModelName, services: ServicesDep) -> ModelMetadata:
    """The default version: the alias `production` if there is one, else the latest."""
    return adapter.describe(await services.model(name, None), services.models.versions(name))


@router.get("/models/{name}/versions/{version}", responses=_OF_A_MODEL)
async def version_metadata(
    name: ModelName, version: VersionText, services: ServicesDep
) -> ModelMetadata:
    return adapter.describe(await services.model(name, version), services.models.versions(name))


@router.get("/models/{name}/ready", responses=_OF_A_MODEL)
async def model_ready(name: ModelName, services: ServicesDep) -> ModelReady:
    """Loads the model if it is not in memory."""
    await services.model(name, None)
    return {"name": name, "ready": True}


@router.get("/models/{name}/versions/{version}/ready", responses=_OF_A_MODEL)
async def version_ready(name: ModelName, version: VersionText, services: ServicesDep) -> ModelReady:
    await services.model(name, version)
    return {"name": name, "ready": True}


@router.post("/models/{name}/infer", **_INFER)
async def infer(
    name: ModelName, request: Request, services: ServicesDep, header_length: HeaderLength = None
) -> Response:
    """Predict with the default version. Send one input for each column."""
    return await _infer(services, request, name, None, header_length)


@router.post("/models/{name}/versions/{version}/infer", **_INFER)
async def infer_with_version(
    name: ModelName,
    version: VersionText,
    request: Request,
    services: ServicesDep,
    header_length: HeaderLength = None,
) -> Response:
    return await _infer(services, request, name, version, header_length)


async def _infer(
    services: Services, request: Request, name: str, version: str | None, header_length: int | None
) -> Response:
    with services.bodies.open(request.scope, request.receive) as body:
        content = await body.read()
        if (header_length or 0) > len(content):
            raise Problem("invalid_request", f"{adapter.HEADER_LENGTH} is past the body's end.")
        loaded = await services.model(name, version)
        settings, light = services.settings, None
        if len(content) <= SMALL_BODY:
            light = adapter.read_request(settings, content, header_length)
            if not is_light_prediction(loaded.model, light.inputs[0].rows, len(content)):
                light = None  # The process parses the body again.
        arguments = (settings, loaded, content, header_length, light)
        answer, json_length = await services.capacity.predictions.run(
            request.receive, adapter.infer, *arguments, is_light=light is not None
        )
    if json_length is None:
        return JsonAnswer(answer)
    return Response(answer, headers={adapter.HEADER_LENGTH: str(json_length)}, media_type=_BINARY)
