"""Where training starts: a cfg with the right number of classes, and weights that are new, given, or some of each."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture, Blob, YoloHead
from pydarknet.darknet.cfg import parse_config
from pydarknet.darknet.lowering import lower
from pydarknet.darknet.options import SectionOptions
from pydarknet.darknet.weights import HEADER_BYTES, classes_that_fit, read_weights
from pydarknet.graph.params import Weights
from pydarknet.support.arrays import FloatArray, Size
from pydarknet.support.diagnostics import ModelError, Report

_RARE = 0.01  # what a new head first thinks of every box; from 0.5, its first steps would be all background
_log = logging.getLogger("pydarknet")


def edited_cfg(lines: list[str], architecture: Architecture, classes: int, size: Size, letterbox: bool) -> list[str]:
    """The cfg's text with these settings, and the filters before each head to match."""
    lines = [*lines]

    def put(options: SectionOptions, key: str, value: int, default: int = 0) -> None:
        if options.integer(key, default) != value:
            line = (options.place(key).line or 1) - 1
            lines[line] = f"{key}={value}" if key in options.section.options else f"{lines[line]}\n{key}={value}"

    net = SectionOptions(architecture.config.net, Report())
    for key, value in zip(("width", "height", "letter_box"), (*size, int(letterbox)), strict=True):
        put(net, key, value)
    for layer in architecture.layers:
        if isinstance(layer.head, YoloHead) and layer.head.classes != classes:
            put(SectionOptions(layer.section, Report()), "classes", classes, 20)
            put(
                SectionOptions(architecture.layers[layer.index - 1].section, Report()),
                "filters",
                (classes + 5) * len(layer.head.mask),
            )
    if not architecture.heads and architecture.classes != classes and architecture.blobs:
        last = architecture.layers[architecture.blobs[-1].layer].section
        put(SectionOptions(last, Report()), "output" if last.kind == "connected" else "filters", classes)
    return "\n".join(lines).split("\n")


def lowered(lines: list[str], file: str) -> Architecture:
    """For training. The cfg's warnings have been given already."""
    report = Report()
    architecture = lower(parse_config(lines, file, report), None, report, training=True)
    if report.errors:
        raise ModelError(report.errors)
    return architecture


def first_weights(
    architecture: Architecture, lines: list[str], start: Path | None, seed: int, original: Architecture
) -> dict[str, FloatArray]:
    """Random weights, with every layer that `start` has a fitting one for taken from it."""
    random = np.random.default_rng(seed)
    weights = {blob.name: _fresh(blob, architecture, random) for blob in architecture.blobs}
    if start is None:
        return weights
    given = _read_start(start, architecture, lines, original)
    new = {blob.layer for blob in architecture.blobs if blob.name not in given or given[blob.name].shape != blob.shape}
    count = len({blob.layer for blob in architecture.blobs})
    _log.info("Starting from %s: %d layers taken, %d new", start, count - len(new), len(new))
    return weights | {blob.name: given[blob.name] for blob in architecture.blobs if blob.layer not in new}


def _read_start(path: Path, architecture: Architecture, lines: list[str], original: Architecture) -> Weights:
    """A file may fit the cfg, fit it with another number of classes, or stop after some layers."""
    try:
        return read_weights(path, architecture, Report())
    except ModelError as error:
        if error.diagnostics[0].code not in ("weights-classes", "weights-partial", "weights-short", "weights-long"):
            raise
        refused = error
    for data_bytes in (path.stat().st_size - header for header in (HEADER_BYTES, HEADER_BYTES - 4)):
        if data_bytes == 4 * original.floats:
            return read_weights(path, original, Report())
        total = 0
        for count, (blob, following) in enumerate(zip(architecture.blobs, architecture.blobs[1:], strict=False), 1):
            total += 4 * blob.stored
            if total == data_bytes and blob.layer != following.layer:
                return read_weights(path, replace(architecture, blobs=architecture.blobs[:count]), Report())
        if classes := classes_that_fit(architecture, data_bytes - 4 * architecture.floats):
            other = edited_cfg(lines, architecture, classes, architecture.size, architecture.letterbox)
            return read_weights(path, lowered(other, architecture.config.net.place.file), Report())
    raise refused


def _fresh(blob: Blob, architecture: Architecture, random: np.random.Generator) -> FloatArray:
    following = architecture.layers[min(blob.layer + 1, len(architecture.layers) - 1)].head
    if len(blob.shape) > 1:  # as Darknet; but smaller before a head, so that its first boxes are the anchors
        limit = math.sqrt(2 / math.prod(blob.shape[1:])) * (0.1 if following else 1)
        return random.uniform(-limit, limit, blob.shape).astype(np.float32)
    values = np.full(blob.shape, blob.role in ("scale", "variance"), np.float32)
    if following and blob.role == "bias":
        entries = values.reshape(-1, 5 + following.classes)
        entries[:, 4] = math.log(_RARE)
        entries[:, 5:] = -math.log(following.classes)
    return values
