"""Serves the page and the API docs. Both are plain files that load nothing from another host."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

FOLDER = Path(__file__).parent

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Pictures are fetched with the key and shown as blobs. Trusted Types stop any text becoming markup.
PAGE_POLICY = f"{_POLICY}; img-src 'self' blob:; require-trusted-types-for 'script'"
DOCS_POLICY = f"{_POLICY}; img-src 'self' blob: data:"
# Browsers must ask each time, or an upgrade would leave them with a mix of old and new modules.
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_HEADERS)
        return response


router = APIRouter(include_in_schema=False)
router.mount("/static/swagger", _Assets(packages=[("fastapi_swagger", "resources")]), "swagger_assets")
router.mount("/static", _Assets(directory=FOLDER / "static"), "page_assets")


@router.get("/")
async def page() -> Response:
    return FileResponse(FOLDER / "index.html", headers=_HEADERS | {"Content-Security-Policy": PAGE_POLICY})


@router.get("/openapi.json")
def openapi(request: Request) -> Response:
    """Only a request shows the prefix under which another app has mounted this one."""
    prefix = request.scope["prefix"]
    return JSONResponse(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))


@router.get("/docs")
async def docs() -> Response:
    return FileResponse(FOLDER / "docs.html", headers=_HEADERS | {"Content-Security-Policy": DOCS_POLICY})
