"""The server's OpenAPI document, made from the types that it decodes, and Swagger UI to show it."""

from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from streamgrad.serving.requests import OPERATIONS

_REFERENCE = "#/components/schemas/"
_FAILURES = {
    "400": "The body is not JSON.",
    "401": "The bearer token is missing or wrong.",
    "413": "The body is too large.",
    "422": "A field is missing or unusable.",
    "503": "There is no model yet, or Kafka takes no more outcomes.",
}
_PAGES = {
    "/healthz": "The model's version and age.",
    "/readyz": "The same, but 503 until there is a model.",
    "/metrics": "Prometheus metrics.",
}
_PAGE = """<!doctype html><meta charset="utf-8"><title>streamgrad</title>
<link rel="stylesheet" href="docs/swagger-ui.css"><div id="ui"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#ui"})</script>
"""


class Failure(msgspec.Struct):
    error: str
    field: Annotated[str | None, msgspec.Meta(description="Such as events[3].price.")]


def routes(needs_token: bool) -> list[BaseRoute]:
    """The page's scripts come from this server too, so it works with no internet."""
    page, described = HTMLResponse(_PAGE), JSONResponse(document(needs_token))
    return [
        Route("/", page, methods=["GET"]),
        Route("/docs", page, methods=["GET"]),
        Route("/openapi.json", described, methods=["GET"]),
        Mount("/docs", StaticFiles(packages=[("swagger_ui", "static")])),
    ]


def document(needs_token: bool) -> dict[str, Any]:
    kinds = [kind for request, answer, _ in OPERATIONS.values() for kind in (request, answer)]
    _, schemas = msgspec.json.schema_components(
        [*kinds, Failure], ref_template=_REFERENCE + "{name}"
    )
    paths: dict[str, Any] = {}
    for path, (request, answer, summary) in OPERATIONS.items():
        responses = {"200": _body(answer, description="The answer.")} | {
            status: _body(Failure, description=text) for status, text in _FAILURES.items()
        }
        operation = {
            "operationId": path[1:],
            "summary": summary,
            "requestBody": _body(request, required=True),
            "responses": responses,
            "security": [{"bearer": []}] if needs_token else [],
        }
        paths[path] = {"post": operation}
    for path, summary in _PAGES.items():
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": summary}}}}
    bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamgrad", "version": version("streamgrad")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": bearer},
    }


def _body(kind: type, **rest: Any) -> dict[str, Any]:
    return {
        "content": {"application/json": {"schema": {"$ref": _REFERENCE + kind.__name__}}}
    } | rest
