"""What /openapi.json says of the bodies, which the routes read for themselves."""

from typing import Any

_FILE = {"type": "string", "format": "binary"}
_KEY = {"api_key": {"type": "string"}}
_STATUSES: dict[int | str, str] = {
    400: "A bad image or option",
    401: "A bad key",
    404: "No such model",
    413: "Too many bytes, pixels or tiles",
    503: "The queue is full",
    "4XX": "Any other refusal",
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
