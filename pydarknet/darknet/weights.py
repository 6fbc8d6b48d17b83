"""The .weights file: a short header, then bare floats whose layout only the cfg knows."""

import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, takewhile
from typing import BinaryIO, NamedTuple

import numpy as np

from pydarknet.darknet.architecture import Architecture, Blob, RegionHead, YoloHead
from pydarknet.darknet.on_disk import leave_on_disk
from pydarknet.graph.params import BATCH_NORM_EPSILON, Weights
from pydarknet.support.arrays import FloatArray
from pydarknet.support.diagnostics import ModelError, Place, Report, refusal
from pydarknet.support.filetypes import mistaken_type
from pydarknet.support.reading import PathLike, open_regular
from pydarknet.support.text import decode_lines

HEADER_BYTES = 20
_OLD_HEADER_BYTES = 16
_WRITTEN_VERSION = (0, 2, 5)
_MAX_VERSION = 10_000


class _Header(NamedTuple):
    size: int
    transposed: bool
    """Connected layers are stored inputs first."""


def read_weights(path: PathLike, architecture: Architecture, report: Report, allow_long: bool = False) -> Weights:
    """Every blob by name. The file must fit the cfg exactly, unless `allow_long` permits bytes left over."""
    place = Place(str(path))
    try:
        with open_regular(path) as file:
            return leave_on_disk(*_decode(file, place, architecture, report, allow_long), file)
    except OSError as error:
        raise refusal(place, "unreadable-file", f"cannot be read: {error.strerror}. Check the path.") from error


def decode_weights(
    file: BinaryIO, place: Place, architecture: Architecture, report: Report, allow_long: bool = False
) -> Weights:
    """`read_weights` for a file that is open, or in memory."""
    return _decode(file, place, architecture, report, allow_long)[0]


def dump_weights(file: BinaryIO, architecture: Architecture, weights: Weights, images_seen: int) -> None:
    file.write(struct.pack("<3iQ", *_WRITTEN_VERSION, images_seen))
    for blob in architecture.blobs:
        file.write(weights[blob.name].astype("<f4").ravel()[: blob.stored].tobytes())


def _decode(
    file: BinaryIO, place: Place, architecture: Architecture, report: Report, allow_long: bool
) -> tuple[Weights, dict[str, int]]:
    """The arrays, and the offsets of those that the file holds just as they are."""
    size = file.seek(0, os.SEEK_END)
    header = _read_header(file, place, spare_bytes=size - 4 * architecture.floats)
    blobs = _fit(architecture, header, size, place, report, allow_long)
    file.seek(header.size)
    weights = {}
    offsets = {}
    for blob in blobs:
        if blob.stored == blob.size and not header.transposed:
            offsets[blob.name] = file.tell()
        weights[blob.name] = _read_blob(file, blob, header)
    _check_values(architecture, weights, place)
    _check_tail(architecture, blobs, weights, place, report)
    return weights, offsets


def _read_header(file: BinaryIO, place: Place, spare_bytes: int) -> _Header:
    file.seek(0)
    start = file.read(4096)
    if problem := mistaken_type(start):
        raise refusal(place, "wrong-file-type", f"is not a weights file: it {problem}.")
    major, minor, revision = struct.unpack("<3I", start[:12].ljust(12, b"\0"))
    if max(major, minor, revision) >= _MAX_VERSION:
        if any(line.strip().startswith("[net") for line in decode_lines(start)):
            problem = "is a cfg. Were cfg and weights swapped?"
        else:
            problem = f"starts with {start[:12]!r} where Darknet's version numbers belong. Check the path."
        raise refusal(place, "wrong-file-type", f"is not a weights file: it {problem}")
    stated = HEADER_BYTES if 10 * major + minor >= 2 else _OLD_HEADER_BYTES
    # PyTorch ports and 32-bit builds write the other size than their version says. The file's length shows that, and
    # the top half of a 64-bit count, which is zero, tells it from a file with one float too many or too few.
    apparent = _OLD_HEADER_BYTES if any(start[_OLD_HEADER_BYTES:HEADER_BYTES]) else HEADER_BYTES
    return _Header(apparent if spare_bytes == apparent else stated, max(major, minor) > 1000)


def _fit(
    architecture: Architecture, header: _Header, actual: int, place: Place, report: Report, allow_long: bool
) -> Sequence[Blob]:
    """The blobs that the file holds, or an error that says how the file and the cfg differ."""
    expected = header.size + 4 * architecture.floats
    if actual == expected:
        return architecture.blobs
    # pjreddie's Darknet stores no bias for a [batchnorm] layer.
    unshifted = [replace(blob, stored=0) if blob.role == "shift" else blob for blob in architecture.blobs]
    if actual == header.size + 4 * sum(blob.stored for blob in unshifted):
        return unshifted

    sizes = f"has {actual:,} bytes, but {architecture.config.net.place.file} needs {expected:,}"
    if classes := classes_that_fit(architecture, actual - expected):
        message = (
            f"{sizes}. It fits this network with classes={classes}, not {architecture.classes}. Editing a cfg does not "
            f"retrain it: restore classes={classes} and its filters, and use --classes to keep only some classes."
        )
        raise refusal(place, "weights-classes", message)
    if actual < expected:
        raise _short_file(architecture, actual - header.size, place, sizes)
    if not allow_long:
        advice = "If the cfg was cut down on purpose, pass --allow-long-weights."
        raise refusal(place, "weights-long", f"{sizes}. These look like another model's weights. {advice}")
    report.warn(place, "weights-long", f"{sizes}; the rest is ignored.")
    return architecture.blobs


def classes_that_fit(architecture: Architecture, surplus_bytes: int) -> int | None:
    """The class count that would explain the difference: each class adds one filter per anchor and head."""
    anchors = {
        layer.index - 1: len(head.mask if isinstance(head, YoloHead) else head.anchors)
        for layer in architecture.layers
        if isinstance(head := layer.head, YoloHead | RegionHead)
    }
    per_class = 4 * sum(blob.stored // blob.shape[0] * anchors.get(blob.layer, 0) for blob in architecture.blobs)
    if per_class == 0 or surplus_bytes % per_class:
        return None
    classes = architecture.classes + surplus_bytes // per_class
    return classes if classes > 0 else None


def _short_file(architecture: Architecture, data_bytes: int, place: Place, sizes: str) -> ModelError:
    counts = {
        layer: sum(blob.stored for blob in blobs)
        for layer, blobs in groupby(architecture.blobs, key=lambda blob: blob.layer)
    }
    for layer, end in zip(counts, accumulate(counts.values()), strict=True):
        if data_bytes == 4 * end:
            message = (
                f"{sizes}. It covers layers 0 to {layer} only: a pre-training file, fit to train from but not to run."
            )
            return refusal(place, "weights-partial", f"{message} Use the weights that training wrote.")
        if data_bytes < 4 * end:
            message = f"{sizes}. The data ends inside {_describe(architecture, layer)}"
            return refusal(
                place, "weights-short", f"{message}: the file was cut short, or is another model's. Fetch it again."
            )
    return refusal(place, "weights-short", f"{sizes}. It ends inside the header. Fetch it again.")


def _read_blob(file: BinaryIO, blob: Blob, header: _Header) -> FloatArray:
    values = np.empty(blob.size, "<f4")
    values[blob.stored :] = blob.fill
    if file.readinto(values[: blob.stored].data) != 4 * blob.stored:  # type: ignore[attr-defined]
        raise OSError(0, "it shrank while it was being read")
    if header.transposed and blob.role == "matrix":
        return np.ascontiguousarray(values.reshape(blob.shape[::-1]).T)
    return values.reshape(blob.shape)


def _check_values(architecture: Architecture, weights: Weights, place: Place) -> None:
    faults: dict[int, str] = {}
    for blob in architecture.blobs:
        values = weights[blob.name]
        if not np.isfinite(values).all():
            faults.setdefault(blob.layer, f"{'NaN' if np.isnan(values).any() else 'infinity'} in its {blob.role}")
        elif blob.role == "variance" and (values + BATCH_NORM_EPSILON <= 0).any():
            faults.setdefault(blob.layer, "a negative variance")
    for layer, fault in faults.items():
        others = f", and {len(faults) - 1} later layers are damaged too" if len(faults) > 1 else ""
        message = f"{_describe(architecture, layer)} has {fault}{others}. Training diverged or the file is damaged:"
        raise refusal(place, "weights-values", f"{message} use an earlier checkpoint.")


def _check_tail(
    architecture: Architecture, blobs: Sequence[Blob], weights: Weights, place: Place, report: Report
) -> None:
    """A download that reserved its full size and then stopped ends in zeros. Pruning leaves no whole layer so."""
    layers = groupby((blob for blob in reversed(blobs) if blob.stored), key=lambda blob: blob.layer)
    zeroed = [
        layer for layer, _ in takewhile(lambda pair: not any(weights[blob.name].any() for blob in pair[1]), layers)
    ]
    if zeroed:
        message = f"holds only zeros from {_describe(architecture, zeroed[-1])} on, as a download that stopped does."
        report.warn(place, "weights-zeros", f"{message} Fetch it again.")


def _describe(architecture: Architecture, layer: int) -> str:
    section = architecture.layers[layer].section
    return f"layer {layer} ([{section.kind}], cfg line {section.place.line})"
