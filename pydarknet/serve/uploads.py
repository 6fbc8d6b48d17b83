"""Reading a request's body, within limits, and checking its key."""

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
            raise HTTPException(400, "there is no image. Send it as the file `image` of a form.")
        return self.image


def check_key(key: str | None, request: Request, upload: Upload | None = None) -> None:
    if not key:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = [token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""]
    given += [upload.fields.get("api_key", "").encode(errors="replace")] if upload else []
    if not any(compare_digest(each, key.encode()) for each in given):
        advice = "Send it as `Authorization: Bearer KEY`, or as the field `api_key`"
        raise HTTPException(401, f"the key is missing or wrong. {advice}.", {"WWW-Authenticate": "Bearer"})


async def read_upload(request: Request, limits: RequestLimits, is_form: bool = False) -> Upload:
    """A multipart form, or else a bare image, whatever curl calls it. If `is_form`, it is a plain form instead."""
    try:
        body = await asyncio.wait_for(_read_body(request, limits.body_bytes), limits.upload_seconds)
    except asyncio.TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {limits.upload_seconds:g} seconds.") from None
    except ClientDisconnect:
        raise HTTPException(400, "the body is cut short.") from None
    kind = request.headers.get("content-type", "").lower()
    if kind.startswith("multipart/form-data"):
        return await _multipart(request, body)
    if is_form:
        pairs = parse_qsl(body[:_MAX_FIELD_BYTES].decode(errors="replace"))
        return Upload(fields=dict(pairs))
    return Upload(body)


async def _read_body(request: Request, most: int) -> bytes:
    _check_length(int(request.headers.get("content-length", 0)), most)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_length(len(body), most)
    return bytes(body)


def _check_length(length: int, most: int) -> None:
    if length > most:
        raise HTTPException(413, f"the body is past the limit of {most / 1e6:g} MB.")


async def _multipart(request: Request, body: bytes) -> Upload:
    async def whole() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, whole(), max_files=_MAX_PARTS, max_fields=_MAX_PARTS)
    parser.spool_max_size = len(body)  # it is in memory already
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, "the body is not a valid multipart form.") from error
    try:
        fields = {key: value for key, value in form.items() if isinstance(value, str)}
        file = form.get("image")
        if not isinstance(file, UploadFile):
            return Upload(fields=fields)
        return Upload(await file.read(), file.filename or "image", fields)
    finally:
        await form.close()
