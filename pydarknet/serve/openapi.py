"""The request and error bodies for /openapi.json. The routes parse bodies themselves, so FastAPI cannot infer them."""

from typing import Any

_FILE = {"type": "string", "format": "binary"}
_KEY = {"api_key": {"type": "string"}}
_STATUSES: dict[int | str, str] = {
    400: "The image or an option is invalid.",
    401: "The API key is missing or wrong.",
    404: "The model does not exist.",
    413: "The request has too many bytes, pixels or tiles.",
    503: "The queue is full.",
    "4XX": "The request was rejected for another reason.",
}
_ERROR = {"type": "object", "properties": {"success": {"type": "boolean"}, "error": {"type": "string"}}}


def _form(**fields: Any) -> dict[str, Any]:
    schema = {"type": "object", "required": ["image"], "properties": {"image": _FILE, **_KEY, **fields}}
    return {"multipart/form-data": {"schema": schema}}


ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {"application/json": {"schema": _ERROR}}}
    for status, description in _STATUSES.items()
}
IMAGE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {"schema": _FILE}} | _form()}}
DEEPSTACK_BODY = {
    "requestBody": {"required": True, "content": _form(min_confidence={"type": "number", "default": 0.4})}
}
