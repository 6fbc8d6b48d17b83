"""Reading a request's body within the size and time limits, and checking its API key."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from hmac import compare_digest
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from pydarknet.serve.service import RequestLimits

_MAX_PARTS = 16
_MAX_FIELD_BYTES = 4096


@dataclass(frozen=True)
class Upload:
    image: bytes = field(default=b"", repr=False)
    name: str = "image"
    fields: dict[str, str] = field(default_factory=dict, repr=False)

    def require_image(self) -> bytes:
        if not self.image:
            raise HTTPException(400, "The request has no image. Send it in a multipart form, as a file named `image`.")
        return self.image


def check_key(key: str | None, request: Request, upload: Upload | None = None) -> None:
    if not key:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = [token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""]
    if upload:
        given.append(upload.fields.get("api_key", "").encode(errors="replace"))
    if not any(compare_digest(each, key.encode()) for each in given):
        advice = "Send it in the header `Authorization: Bearer KEY`, or in the form field `api_key`"
        raise HTTPException(401, f"The API key is missing or wrong. {advice}.", {"WWW-Authenticate": "Bearer"})


async def read_upload(request: Request, limits: RequestLimits, is_form: bool = False) -> Upload:
    """Read the body of a request.

    A body that is not a multipart form is taken as the image itself, whatever its content type, because curl labels
    raw data as a form. With `is_form`, such a body is read as a URL-encoded form instead.
    """
    try:
        body = await asyncio.wait_for(_read_body(request, limits.body_bytes), limits.upload_seconds)
    except asyncio.TimeoutError:
        raise HTTPException(408, f"The request body did not arrive within {limits.upload_seconds:g} seconds.") from None
    except ClientDisconnect:
        raise HTTPException(400, "The request body is cut short, because the client disconnected.") from None
    kind = request.headers.get("content-type", "").lower()
    if kind.startswith("multipart/form-data"):
        return await _multipart(request, body)
    if is_form:
        pairs = parse_qsl(body[:_MAX_FIELD_BYTES].decode(errors="replace"))
        return Upload(fields=dict(pairs))
    return Upload(body)


async def _read_body(request: Request, max_bytes: int) -> bytes:
    _check_length(int(request.headers.get("content-length", 0)), max_bytes)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_length(len(body), max_bytes)
    return bytes(body)


def _check_length(length: int, max_bytes: int) -> None:
    if length > max_bytes:
        raise HTTPException(413, f"The request body exceeds the limit of {max_bytes / 1e6:g} MB.")


async def _multipart(request: Request, body: bytes) -> Upload:
    async def whole() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, whole(), max_files=_MAX_PARTS, max_fields=_MAX_PARTS)
    parser.spool_max_size = len(body)  # the body is already in memory, so a temporary file would not help
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, "The request body is not a valid multipart form.") from error
    try:
        fields = {key: value for key, value in form.items() if isinstance(value, str)}
        file = form.get("image")
        if not isinstance(file, UploadFile):
            return Upload(fields=fields)
        return Upload(await file.read(), file.filename or "image", fields)
    finally:
        await form.close()
