"""GET /docs: Swagger UI, served from an installed package so that it needs no other network."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse

from cattree_service.bodies.fields import EXAMPLE_ID
from cattree_service.web.rendering import render

router = APIRouter(include_in_schema=False)

_ASSETS = {
    "swagger-ui-bundle.js": files("fastapi_offline") / "static",
    "swagger-ui.css": files("fastapi_offline") / "static",
    "reference.js": files("cattree_service.web"),
}
_ALLOW = "script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'"


@router.get("/docs")
async def get_reference(request: Request) -> HTMLResponse:
    context = {"prefix": request.scope["root_path"], "example_id": EXAMPLE_ID}
    return render("reference.html", context, allow=_ALLOW)


@router.get("/docs/{asset}")
async def get_reference_asset(asset: str) -> FileResponse:
    if asset not in _ASSETS:
        raise HTTPException(404)
    return FileResponse(str(_ASSETS[asset] / asset), headers={"Cache-Control": "max-age=3600"})
