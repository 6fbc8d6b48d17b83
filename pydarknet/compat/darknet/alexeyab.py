"""The functions of AlexeyAB's darknet.py, with its argument orders and return types."""

import os
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, c_float, c_int, cast
from dataclasses import astuple, dataclass, field
from typing import Any, TypeAlias

import numpy as np

from pydarknet.compat.darknet.structures import (
    BOX,
    DETECTION,
    DETNUMPAIR,
    IMAGE,
    METADATA,
    image_of,
    pixels_of,
    planes_of,
    pointer_to,
)
from pydarknet.compat.nms import zero_suppressed
from pydarknet.darknet.names import names_file_in, read_names
from pydarknet.errors import ArgumentError, ImageError
from pydarknet.media import images as read
from pydarknet.media.drawing import class_colour
from pydarknet.media.opencv import cv2
from pydarknet.models.load import ModelSpec, load_model
from pydarknet.network import Network
from pydarknet.support.arrays import FloatArray, Image
from pydarknet.support.diagnostics import Report
from pydarknet.support.reading import PathLike
from pydarknet.vision.boxes import BoxTable, area, intersection, xywh_to_xyxy
from pydarknet.vision.decoding import tabulate
from pydarknet.vision.fitting import Fit, place, prepare
from pydarknet.vision.nms import survivors

AnyPath: TypeAlias = PathLike | bytes
_Box: TypeAlias = tuple[float, float, float, float]
_Colour: TypeAlias = tuple[int, int, int]


@dataclass
class Handle:
    """What darknet.py's `void *` points to."""

    network: Network
    outputs: list[FloatArray] = field(default_factory=list, repr=False)
    """Of the last prediction, for `get_network_boxes`."""
    skipped: set[int] = field(default_factory=set)
    """Classes that are never found."""


def load_network(
    config_file: AnyPath, data_file: AnyPath, weights: AnyPath, batch_size: int = 1
) -> tuple[Handle, list[str], dict[str, _Colour]]:
    """The network, its class names and a colour for each. Any batch size works, whatever is given here."""
    cfg, data, weights = map(os.fsdecode, (config_file, data_file, weights))
    model = load_model(ModelSpec(cfg, weights, data=data, allow_long_weights=True))
    return Handle(Network(model.architecture, model.weights)), [*model.names], class_colors(model.names)


def load_net_custom(config_file: AnyPath, weights: AnyPath, clear: int = 0, batch_size: int = 1) -> Handle:
    return Handle(Network.load(os.fsdecode(config_file), os.fsdecode(weights), allow_long_weights=True))


load_net = load_net_custom


def load_meta(data_file: AnyPath) -> METADATA:
    # With no model there is no class count to check, so the warning about it goes unread.
    names = read_names(names_file_in(os.fsdecode(data_file), 0, Report()))
    return METADATA(len(names), [name.encode() for name in names])


def network_width(net: Handle) -> int:
    return net.network.size[0]


def network_height(net: Handle) -> int:
    return net.network.size[1]


def make_image(w: int, h: int, c: int) -> IMAGE:
    if min(w, h, c) < 1:
        raise ImageError(f"an image needs a width, height and channels above 0; got {w}, {h} and {c}.")
    return image_of(np.zeros((c, h, w), np.float32))


def load_image(path: AnyPath, w: int = 0, h: int = 0, c: int = 0) -> IMAGE:
    """A file, resized unless `w` or `h` is 0. It is in colour, unless `c`, which only hank-ai's takes, is 1."""
    pixels = read.load_image(os.fsdecode(path), c or 3)
    size = (w, h) if w > 0 and h > 0 else (pixels.shape[1], pixels.shape[0])
    return image_of(prepare(pixels, size, "stretch")[0])


def letterbox_image(im: IMAGE, w: int, h: int) -> IMAGE:
    return image_of(prepare(pixels_of(planes_of(im)), (w, h), "letterbox")[0])


def rgbgr_image(im: IMAGE) -> None:
    """Swap red and blue, in place."""
    planes = planes_of(im)
    if len(planes) >= 3:
        planes[[0, 2]] = planes[[2, 0]]


def copy_image_from_bytes(image: IMAGE, data: bytes) -> None:
    """Fill an image from rows of 8-bit pixels. Channels keep their order, so give RGB."""
    planes = planes_of(image)
    pixels = np.frombuffer(data, np.uint8)
    if pixels.size != planes.size:
        raise ImageError(f"a {image.w}x{image.h}x{image.c} image takes {planes.size:,} bytes; got {pixels.size:,}.")
    np.divide(pixels.reshape(image.h, image.w, image.c).transpose(2, 0, 1), np.float32(255), out=planes)


def detect_image(
    network: Handle,
    class_names: Sequence[str],
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
) -> list[tuple[str, str, _Box]]:
    """Name, percentage and centre-form box in the image's pixels. The percentage is text, and is sorted as text."""
    outputs = _predict(network, planes_of(image)[None], "stretch")
    table = _table(network, [output[0] for output in outputs], (image.w, image.h), thresh)
    zero_suppressed(table.xywh, table.scores, nms or 0)
    found = decode_detection(remove_negatives(_detections(table), class_names, len(table)))
    return sorted(found, key=lambda detection: detection[1])


def network_predict(net: Handle, data: Any) -> Any:
    """As `predict_image`, for a pointer to floats of the network's own size."""
    floats = cast(data, POINTER(c_float))
    return predict_image(net, IMAGE(*net.network.size, net.network.channels, floats))


predict = network_predict


def predict_image(net: Handle, im: IMAGE) -> Any:
    """A pointer to the floats of the network's last output."""
    return pointer_to(_predict(net, planes_of(im)[None], "stretch")[-1])


def predict_image_letterbox(net: Handle, im: IMAGE) -> Any:
    return pointer_to(_predict(net, planes_of(im)[None], "letterbox")[-1])


def make_network_boxes(net: Handle, thresh: float = 0.5, num: Any = None) -> list[DETECTION]:
    """Darknet only makes room for the last prediction's boxes. Here they are filled in too, relative to the image."""
    return get_network_boxes(net, *net.network.size, thresh, 0, None, 1, num) if net.outputs else []


def get_network_boxes(
    net: Handle, w: int, h: int, thresh: float, hier: float, map: None, relative: int, num: Any, letter: int = 0
) -> list[DETECTION]:
    """The last prediction's boxes, for an image of `w` by `h`. Their count goes in `num[0]`."""
    if not net.outputs:
        raise ArgumentError("there is no prediction to take boxes from. Call predict_image first.")
    table = _table(net, [output[0] for output in net.outputs], (w, h), thresh, relative, letter)
    if num is not None:
        cast(num, POINTER(c_int))[0] = len(table)  # `byref` gives no pointer to write through
    return _detections(table)


def network_predict_batch(
    net: Handle,
    im: IMAGE,
    batch_size: int,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: None,
    relative: int,
    letter: int,
) -> list[DETNUMPAIR]:
    """The boxes of each of `batch_size` images, whose floats follow each other in `im`.

    As in Darknet they have the network's size, whatever `im` says: its own example puts the photographs' size there.
    """
    fitted = IMAGE(*net.network.size, net.network.channels, im.data) if isinstance(im, IMAGE) else im
    images = zip(*_predict(net, planes_of(fitted, batch_size), "stretch"), strict=True)
    tables = (_table(net, outputs, (w, h), thresh, relative, letter) for outputs in images)
    return [DETNUMPAIR(len(table), _detections(table)) for table in tables]


def do_nms_sort(detections: list[DETECTION], total: int, classes: int, thresh: float) -> None:
    """Zero each class's score in the boxes that overlap a better one of that class."""
    if detections := detections[:total]:
        scores = np.array([detection.prob[:classes] for detection in detections], np.float32)
        zero_suppressed(_boxes(detections), scores, thresh)
        for detection, row in zip(detections, scores.tolist(), strict=True):
            detection.prob[:classes] = row


def do_nms_obj(detections: list[DETECTION], total: int, classes: int, thresh: float) -> None:
    """Zero every score of the boxes that overlap one of higher objectness, whatever their classes."""
    detections = detections[:total]
    objectness = np.array([detection.objectness for detection in detections], np.float32)
    kept = survivors(xywh_to_xyxy(_boxes(detections)), objectness, np.zeros(len(detections), np.int64), thresh, None)
    for index in np.delete(np.arange(len(detections)), kept):
        detections[index].objectness = 0.0
        detections[index].prob[:classes] = [0.0] * classes


def remove_negatives(
    detections: Sequence[DETECTION], class_names: Sequence[str], num: int
) -> list[tuple[str, float, _Box]]:
    """Name, score and box for every score above 0."""
    return [
        (name, score, astuple(detection.bbox))
        for detection in detections[:num]
        for name, score in zip(class_names, detection.prob, strict=False)
        if score > 0
    ]


def remove_negatives_faster(
    detections: Sequence[DETECTION], class_names: Sequence[str], num: int
) -> list[tuple[str, float, _Box]]:
    """Only each box's best class. As there, one that NMS has removed stays, with a score of 0."""
    return [
        (class_names[each.best_class_idx], each.prob[each.best_class_idx], astuple(each.bbox))
        for each in detections[:num]
        if each.best_class_idx >= 0
    ]


def non_max_suppression_fast(detections: Sequence[Any], overlap_thresh: float) -> list[Any]:
    """Of tuples that end in a box. The lowest box wins, whatever the scores, over each that it covers by that share."""
    corners = xywh_to_xyxy(np.array([each[-1] for each in detections], np.float64).reshape(-1, 4))
    pixels = np.add(corners, (0, 0, 1, 1))  # both edges count
    kept: list[int] = []
    for index in np.argsort(corners[:, 3], kind="stable")[::-1].tolist():
        if not (area(intersection(pixels[kept], pixels[index])) > overlap_thresh * area(pixels[index])).any():
            kept.append(index)
    return [detections[index] for index in kept]


def decode_detection(detections: Iterable[tuple[str, float, _Box]]) -> list[tuple[str, str, _Box]]:
    return [(str(name), str(round(100 * score, 2)), box) for name, score, box in detections]


def bbox2points(bbox: Sequence[float]) -> tuple[int, int, int, int]:
    """Centre and size to left, top, right and bottom."""
    x, y, w, h = map(float, bbox)
    return round(x - w / 2), round(y - h / 2), round(x + w / 2), round(y + h / 2)


def class_colors(names: Iterable[str]) -> dict[str, _Colour]:
    return {name: class_colour(index) for index, name in enumerate(names)}


def draw_boxes(detections: Iterable[tuple[str, Any, _Box]], image: Image, colors: Mapping[str, _Colour]) -> Image:
    """Draw on the image itself, and return it."""
    for name, confidence, box in detections:
        left, top, right, bottom = bbox2points(box)
        cv2.rectangle(image, (left, top), (right, bottom), colors[name], 1)
        text = f"{name} [{float(confidence):.2f}]"
        cv2.putText(image, text, (left, top - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colors[name], 2)
    return image


def print_detections(detections: Iterable[tuple[str, Any, _Box]], coordinates: bool = False) -> None:
    """As in darknet.py, what is printed as `left_x` and `top_y` is the centre."""
    print("\nObjects:")
    for name, confidence, (x, y, w, h) in detections:
        where = f"    (left_x: {x:.0f}   top_y:  {y:.0f}   width:   {w:.0f}   height:  {h:.0f})" if coordinates else ""
        print(f"{name}: {confidence}%{where}")


def _free(thing: object, count: int = 0) -> None:
    """Does nothing: memory is freed when the last reference to it goes."""


free_image = free_detections = free_batch_detections = free_network_ptr = free_ptrs = _free


def set_gpu(index: int) -> None:
    """Does nothing: this runs on the CPU."""


def init_cpu() -> None:
    """Does nothing: the processor's features are found on first use."""


def reset_rnn(net: Handle) -> None:
    """Does nothing: no network here keeps a state."""


def _predict(net: Handle, images: FloatArray, fit: Fit) -> list[FloatArray]:
    network = net.network
    if images.shape[1] < network.channels:
        raise ImageError(f"the network needs {network.channels} channels, but the image has {images.shape[1]}.")
    images = images[:, : network.channels]  # as in Darknet, a grey network sees the first plane
    if images.shape[:1:-1] != network.size:
        images = np.stack([prepare(pixels_of(planes), network.size, fit)[0] for planes in images])
    net.outputs = outputs = network.forward(images)
    return outputs


def _table(
    net: Handle,
    outputs: Sequence[FloatArray],
    image: tuple[int, int],
    thresh: float,
    relative: int = 0,
    letter: int = 0,
) -> BoxTable:
    """The boxes whose objectness or any score is above `thresh`."""
    heads = net.network.architecture.heads
    size = net.network.size
    if not heads:
        raise ArgumentError("the network has no detection layer, such as [yolo]. For a classifier, use predict_image.")
    table = BoxTable.join(tabulate(head, output, size, thresh) for head, output in zip(heads, outputs, strict=True))
    table.scores[:, [index for index in net.skipped if 0 <= index < table.scores.shape[1]]] = 0
    table = table[np.maximum(table.objectness, table.scores.max(axis=1)) > thresh]
    table = table[np.isfinite(table.rows).all(axis=1)]
    if letter:
        table.xywh[...] = place(image, size, "letterbox").to_image(table.xywh)
    if not relative:
        table.xywh[...] *= image * 2
    return table


def _detections(table: BoxTable) -> list[DETECTION]:
    best = np.where(table.scores.any(axis=1), table.scores.argmax(axis=1), -1)
    columns = (column.tolist() for column in (table.xywh, best, table.scores, table.objectness))
    return [
        DETECTION(BOX(*xywh), len(scores), label, scores, objectness)
        for xywh, label, scores, objectness in zip(*columns, strict=True)
    ]


def _boxes(detections: Sequence[DETECTION]) -> FloatArray:
    return np.array([astuple(detection.bbox) for detection in detections], np.float32).reshape(-1, 4)
