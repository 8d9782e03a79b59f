"""A version's trees, as JSON, text, DOT and SVG."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cattree.results import Tree, TreeFormat
from cattree_service.bodies.fields import ModelName, VersionText
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, problems
from cattree_service.http.parameters import TreeChoice
from cattree_service.problems import past_limit
from cattree_service.serving.costs import is_light_view
from cattree_service.serving.loaded import Loaded

router = APIRouter(tags=["Models"], responses=problems(404, 409, 422, 429))

_MEDIA_TYPES = {"text": "text/plain", "dot": "text/vnd.graphviz", "svg": "image/svg+xml"}
_DRAWINGS: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string"}} for kind in _MEDIA_TYPES.values()}}
}
# A browser opens a picture as a document, which holds users' text.
_INERT = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}


@example(
    model="churn",
    version=3,
    index=0,
    n_trees=1,
    classes=[False, True],
    scale="probability",
    offset=[0, 0],
    exact_counts=True,
    nodes=[
        {
            "id": 0,
            "weight": 20,
            "counts": [15, 5],
            "value": [0.75, 0.25],
            "prediction": False,
            "split": None,
        }
    ],
)
class TreeAnswer(Tree):
    """A node's id is its position in `nodes`. The root comes first."""

    model: str
    version: int


class TreeParameters(TreeChoice):
    format: TreeFormat = "json"
    max_nodes: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Draw this many nodes at most, the heaviest first. Not for JSON.",
    )


@router.get(
    "/models/{name}/versions/{version}/tree", response_model=TreeAnswer, responses=_DRAWINGS
)
async def get_tree(
    name: ModelName,
    version: VersionText,
    wanted: Annotated[TreeParameters, Query()],
    request: Request,
    services: ServicesDep,
) -> Response:
    """JSON holds every node and category. The other formats shorten both to stay readable."""
    loaded = await services.model(name, version)
    limit, is_light = services.settings.max_answer_numbers, is_light_view(loaded.model)
    return await services.capacity.analyses.run(
        request.receive, _answer, loaded, wanted, limit, is_light=is_light
    )


def _answer(loaded: Loaded, wanted: TreeParameters, limit: int) -> Response:
    def check_size(size: int) -> None:
        if size > limit:
            found = f"The tree would hold at least {size:,} numbers and categories"
            raise past_limit(found, "MAX_ANSWER_NUMBERS", limit, "Ask for format=text.")

    view = loaded.model.view_tree(
        wanted.format, wanted.index, wanted.node, wanted.max_nodes, check_size
    )
    if isinstance(view, str):
        return Response(view, media_type=_MEDIA_TYPES[wanted.format], headers=_INERT)
    return JsonAnswer({"model": loaded.name, "version": loaded.version, **view})
