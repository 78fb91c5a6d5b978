"""The server's OpenAPI document, made from the types that it decodes, and a page that shows it."""

import json
from html import escape
from importlib.metadata import version
from typing import Annotated, Any

import msgspec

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
_STYLE = (
    "body{font:16px/1.5 system-ui;max-width:60em;margin:2em auto;padding:0 1em}"
    "td{padding:.15em 1.5em .15em 0;vertical-align:top}td:first-child{font-family:monospace}"
)


class Failure(msgspec.Struct):
    error: str
    field: Annotated[str | None, msgspec.Meta(description="Such as events[3].price.")]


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


def page(described: dict[str, Any]) -> str:
    """Plain HTML, so that it works where a browser can fetch no scripts."""
    calls = {
        f"POST {path}": f"{summary} Takes {request.__name__}; gives {answer.__name__}."
        for path, (request, answer, summary) in OPERATIONS.items()
    } | {f"GET {path}": summary for path, summary in _PAGES.items()}
    tables = {"Calls": list(map(list, calls.items())), "Errors": list(map(list, _FAILURES.items()))}
    for name, schema in described["components"]["schemas"].items():
        tables[name] = [
            [field, _type_text(about), _default_text(about), about.get("description", "")]
            for field, about in schema["properties"].items()
        ]
    parts = [
        f"<!doctype html><title>streamgrad</title><style>{_STYLE}</style><h1>streamgrad</h1>",
        '<p>For tools: <a href="openapi.json">openapi.json</a></p>',
    ]
    for title, rows in tables.items():
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        parts.append(f"<h2>{title}</h2><table><tr>{'<tr>'.join(cells)}</table>")
    return "\n".join(parts)


def _body(kind: type, **rest: Any) -> dict[str, Any]:
    return {
        "content": {"application/json": {"schema": {"$ref": _REFERENCE + kind.__name__}}}
    } | rest


def _type_text(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type_text, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type_text(schema['items'])}"
    return str(schema.get("type") or schema["$ref"].removeprefix(_REFERENCE))


def _default_text(schema: dict[str, Any]) -> str:
    return f"default {json.dumps(schema['default'])}" if "default" in schema else ""
