"""The API of DeepStack and CodeProject.AI, which Home Assistant, Frigate and Blue Iris use."""

import time
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request

from pydarknet.detections import Detection
from pydarknet.pipeline.options import DetectOptions
from pydarknet.pipeline.records import Record
from pydarknet.serve.openapi import DEEPSTACK_BODY, ERRORS
from pydarknet.serve.service import ServeOptions, Service
from pydarknet.serve.uploads import Upload, check_key, read_upload

_DEFAULT_CONFIDENCE = "0.4"


def deepstack_routes(service: Service, options: ServeOptions) -> APIRouter:
    routes = APIRouter(prefix="/v1/vision", responses=ERRORS, tags=["DeepStack"])

    def prediction(box: Detection) -> Record:
        corners = dict(zip(("x_min", "y_min", "x_max", "y_max"), map(round, box.xyxy), strict=True))
        return {"label": options.renames.get(box.name, box.name), "confidence": round(box.confidence, 4)} | corners

    async def answer(request: Request, name: str | None) -> Record:
        with service.admitted():
            upload = await read_upload(request, service.limits, is_form=True)
            check_key(options.api_key, request, upload)
            model = service.model_named(name)
            start = time.perf_counter()
            found = await service.detect(model, upload.require_image(), DetectOptions(conf=_confidence(upload)))
        milliseconds = round(1000 * (time.perf_counter() - start))
        predictions = [*map(prediction, found[: options.max_boxes])]
        return {"success": True, "predictions": predictions, "count": len(predictions), "inferenceMs": milliseconds}

    @routes.post("/detection", openapi_extra=DEEPSTACK_BODY)
    async def detection(request: Request) -> Record:
        """Detect objects with the default model. Boxes are in whole pixels, with the highest score first."""
        return await answer(request, None)

    @routes.get("/custom/list")
    @routes.post("/custom/list")
    async def custom_list(request: Request) -> Record:
        with service.admitted():
            check_key(options.api_key, request, await read_upload(request, service.limits, is_form=True))
        return {"success": True, "models": [*service.models]}

    @routes.post("/custom/{name}", openapi_extra=DEEPSTACK_BODY)
    async def custom(request: Request, name: str) -> Record:
        return await answer(request, name)

    return routes


def _confidence(upload: Upload) -> float:
    """Return the request's `min_confidence`. Some clients write it with a decimal comma."""
    text = upload.fields.get("min_confidence") or _DEFAULT_CONFIDENCE
    with suppress(ValueError):
        value = float(text.replace(",", "."))
        if 0 <= value <= 1:
            return value
    raise HTTPException(400, "min_confidence must be a number from 0 to 1.")
