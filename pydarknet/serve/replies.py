"""JSON replies."""

from collections.abc import Mapping

from starlette.responses import Response

from pydarknet.pipeline.records import Record
from pydarknet.support.text import as_json


def json_reply(content: Record, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(as_json(content), status, headers, "application/json")


def failure(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    retry = {"Retry-After": "1"} if status == 503 else {}
    return json_reply({"success": False, "error": message}, status, {**(headers or {}), **retry})
