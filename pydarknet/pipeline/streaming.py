"""A run whose results go to a Python caller, and nowhere else."""

import os
import warnings
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

from pydarknet.data.sources import Sources
from pydarknet.detections import Detections
from pydarknet.errors import ArgumentError, DarknetWarning, ImageError
from pydarknet.media.images import load_image
from pydarknet.pipeline.cores import spread_out
from pydarknet.pipeline.detecting import DetectOptions, DetectStage, Finder, Result
from pydarknet.pipeline.job import DetectJob, VideoOptions
from pydarknet.pipeline.outputs import Outputs
from pydarknet.pipeline.parallel import ordered_map
from pydarknet.pipeline.records import Outcome, Outcomes, failure
from pydarknet.pipeline.rendering import RenderStage
from pydarknet.pipeline.run import Run
from pydarknet.vision.tiling import Tiling


@dataclass(frozen=True)
class StreamOptions:
    every: int
    reconnect: bool
    keep_images: bool
    skip_errors: bool


class _Handover(RenderStage):
    """Renders nothing."""

    def __call__(self, result: Result) -> Outcome:
        if result.found is None:
            return failure(result.item.source, result.problem or "")
        return Outcome({}, found=replace(result.found, image=result.image))


def stream(
    detector: Finder, source: Any, keywords: dict[str, Any], options: StreamOptions
) -> Generator[Detections, None, None]:
    """`keywords` are those of `Detector.detect`."""
    if not (isinstance(options.every, Integral) and options.every > 0):
        raise ArgumentError(f"every must be a whole number above 0; got {options.every!r}.")
    tile = keywords.pop("tile", False)
    tiling = tile if isinstance(tile, Tiling) else Tiling(detector.network.size)
    settings = DetectOptions(**keywords, tiling=tiling if tile else None)
    named = [source] if _is_name(source) else source
    if isinstance(named, list | tuple) and named and all(map(_is_name, named)):
        outcomes = _of_sources(detector, Sources([*map(str, named)]), settings, options)
    elif isinstance(source, Iterable) and not isinstance(source, bytes) and getattr(source, "ndim", 4) > 3:
        outcomes = _of_images(detector, islice(source, 0, None, options.every), settings)
    else:
        advice = "For one image, use `detect`"
        raise ArgumentError(
            f"stream takes a path, a URL or an iterable of images, not {type(source).__name__}. {advice}."
        )
    return _results(outcomes, options)


def _is_name(source: object) -> bool:
    return isinstance(source, str | int | os.PathLike)


def _of_sources(detector: Finder, sources: Sources, settings: DetectOptions, options: StreamOptions) -> Outcomes:
    finder, workers = (detector, 1) if sources.most_at_once == 1 else spread_out(detector)
    render = _Handover(Outputs(Path(), frozenset()))
    job = DetectJob(DetectStage(finder, settings), render, VideoOptions(options.every, options.reconnect))
    return Run(job, workers).outcomes(sources)


def _of_images(detector: Finder, images: Iterable[Any], settings: DetectOptions) -> Outcomes:
    finder, workers = spread_out(detector)
    stage = DetectStage(finder, settings)
    stage.prepare()

    def detect(image: Any) -> Outcome:
        try:
            pixels = load_image(image, finder.network.channels, autocontrast=settings.autocontrast)
            source = str(image) if _is_name(image) else None
            return Outcome({}, found=replace(stage.detect(pixels), source=source, image=pixels))
        except ImageError as error:
            return failure("", str(error))

    return ordered_map(detect, images, workers)


def _results(outcomes: Outcomes, options: StreamOptions) -> Generator[Detections, None, None]:
    with closing(outcomes):
        for outcome in outcomes:
            if outcome.found is not None:
                yield outcome.found if options.keep_images else replace(outcome.found, image=None)
            elif options.skip_errors:
                warnings.warn(str(outcome.problem), DarknetWarning, stacklevel=2)
            else:
                raise ImageError(outcome.problem)
