"""The HTTP routes. No route reads a file or downloads a URL that a client names."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

from pydarknet import __version__
from pydarknet.errors import ArgumentError, DarknetError, ImageError
from pydarknet.media.image_formats import TooManyPixels
from pydarknet.pipeline.options import DetectOptions
from pydarknet.pipeline.records import Record, detections_record
from pydarknet.serve.deepstack import deepstack_routes
from pydarknet.serve.metrics import MetricsMiddleware
from pydarknet.serve.openapi import ERRORS, IMAGE_BODY
from pydarknet.serve.service import NoSuchModel, QueueFull, ServeOptions, Service
from pydarknet.serve.uploads import check_key, read_upload
from pydarknet.support.text import as_json
from pydarknet.vision.tiling import Tiling, TooManyTiles

_STATUSES = {
    TooManyPixels: 413,
    TooManyTiles: 413,
    NoSuchModel: 404,
    QueueFull: 503,
    ImageError: 400,
    ArgumentError: 400,
}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src blob: data:; connect-src 'self'"
)
_Fraction = Annotated[float, Query(ge=0, le=1)]


def create_app(service: Service, options: ServeOptions) -> FastAPI:
    # FastAPI's documentation pages are turned off, because they load scripts from other sites.
    app = FastAPI(title="pydarknet", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    registry = CollectorRegistry()
    app.add_middleware(MetricsMiddleware, service=service, registry=registry)
    app.include_router(_detect_route(service, options))
    app.include_router(_information_routes(service, options, registry))
    app.include_router(deepstack_routes(service, options))
    for kind in (HTTPException, RequestValidationError, DarknetError, Exception):
        app.add_exception_handler(kind, _error_response)
    return app


def _detect_route(service: Service, options: ServeOptions) -> APIRouter:
    routes = APIRouter(responses=ERRORS)

    @routes.post("/detect", openapi_extra=IMAGE_BODY, responses={200: {"content": {"image/jpeg": {}}}})
    async def detect(
        request: Request,
        model: str | None = None,
        conf: _Fraction = 0.25,
        nms: _Fraction = 0.45,
        classes: str | None = None,
        tile: bool = False,
    ) -> Response:
        """Detect objects in an image.

        The response is the JSON record that `pydarknet detect --format jsonl` prints. With the header
        `Accept: image/jpeg`, it is the annotated image.
        """
        with service.admitted():
            upload = await read_upload(request, service.limits)
            check_key(options.api_key, request, upload)
            name = service.model_named(model)
            detector = service.models[name]
            ids = detector.class_ids(each.strip() for each in classes.split(",")) if classes else None
            tiling = Tiling(detector.network.size, max_tiles=service.limits.tiles) if tile else None
            found = await service.detect(
                name, upload.require_image(), DetectOptions(conf, nms, classes=ids, tile=tiling or False)
            )
            if request.headers.get("accept", "").startswith("image/jpeg"):
                return Response(await service.drawn(found, upload.image), media_type="image/jpeg")
        return _json({"source": upload.name} | detections_record(found))

    return routes


def _information_routes(service: Service, options: ServeOptions, registry: CollectorRegistry) -> APIRouter:
    routes = APIRouter()
    page = files(__package__).joinpath("page.html").read_text(encoding="utf-8")

    @routes.get("/", response_class=HTMLResponse)
    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @routes.get("/health")
    async def health() -> Record:
        """Report that the server is ready. It responds only after every model is loaded and warmed up."""
        return {"status": "ok"}

    @routes.get("/models", responses={401: ERRORS[401]})
    async def models(request: Request) -> Response:
        """List the models. The first one is the default."""
        check_key(options.api_key, request)
        listed = [
            {"name": name, "size": each.network.size, "precision": each.network.precision, "classes": each.names}
            for name, each in service.models.items()
        ]
        return _json({"models": listed})

    @routes.get("/metrics", response_class=Response, responses={401: ERRORS[401]})
    async def metrics(request: Request) -> Response:
        check_key(options.api_key, request)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return routes


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _failure(error.detail, error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        return _failure("; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()), 400)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    message = str(error) if isinstance(error, DarknetError) else "The server had an internal error."
    return _failure(message, status, {"Retry-After": "1"} if status == 503 else None)


def _failure(message: str, status: int, headers: dict[str, str] | None = None) -> Response:
    return _json({"success": False, "error": message}, status, headers)


def _json(content: Record, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(as_json(content), status, headers, "application/json")
