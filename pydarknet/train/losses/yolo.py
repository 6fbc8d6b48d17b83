"""The yolo layer's training half, as Darknet defined it in June 2019 or as it does today."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pydarknet.darknet.keys import KEYS
from pydarknet.errors import ArgumentError, DarknetWarning
from pydarknet.graph.ops import Yolo
from pydarknet.support.arrays import FloatArray, IntArray
from pydarknet.support.reading import read_lines
from pydarknet.support.text import suggestion
from pydarknet.train.losses import yolo_2019, yolo_current
from pydarknet.train.losses.iou import KINDS, MSE
from pydarknet.train.losses.yolo_common import MATCH_COLUMNS, LossOptions

NOT_HONOURED: dict[str, dict[str, float | str | None]] = {
    "2019": {"objectness_smooth": 0, "counters_per_class": None, "iou_thresh_kind": "iou", "embedding_layer": None},
    "current": {"embedding_layer": None},
}
"""For each version, the [yolo] keys that it does not act on, with the value at which Darknet does not either."""


@dataclass(frozen=True)
class YoloStatistics:
    """Darknet's log line. The means are over the predictions assigned to a truth, and NaN if there are none."""

    iou: float
    giou: float
    class_score: float
    objectness: float
    no_objectness: float
    """The mean objectness of all predictions."""
    recall50: float
    recall75: float
    count: int


@dataclass(frozen=True)
class YoloLoss:
    output: FloatArray
    """The layer's output, as at inference."""
    delta: FloatArray
    """Which way the layer's input should move: the negative of the gradient that Darknet passes back."""
    cost: float
    statistics: YoloStatistics
    error: float = math.nan
    """What to chart: the cost as defined in 2019. Today's stays flat, as an IoU's deltas never shrink."""


def yolo_loss(
    head_input: FloatArray,
    truth: FloatArray,
    *,
    width: int,
    height: int,
    anchors: Sequence[float] | Sequence[Sequence[float]],
    classes: int,
    mask: Sequence[int] | None = None,
    num: int | None = None,
    version: str = "2019",
    **keys: Any,
) -> YoloLoss:
    """The loss of a `[yolo]` layer in a network of the given input size.

    `head_input` is (batch, len(mask) * (5 + classes), rows, columns). `truth` is (batch, most, 5): rows of relative
    centre x, centre y, width and height, then class, padded with zeros. `keys` are any others of the cfg section.
    With `version="current"`, it is the loss of AlexeyAB's Darknet today, whose cost is the sum of squared deltas.
    """
    keys = _honoured(keys, version)
    if version == "current":
        keys = {"obj_normalizer": 1} | keys
    options = _loss_options(np.ravel(anchors).tolist(), mask, num, (width, height), keys)
    if len(options.class_weights) not in (0, classes):
        raise ArgumentError(f"counters_per_class has {len(options.class_weights)} counts for {classes} classes.")
    fill_delta = yolo_2019.fill_delta if version == "2019" else yolo_current.fill_delta
    x = np.asarray(head_input, np.float32)
    truth = np.asarray(truth, np.float32)
    entries = 5 + classes
    if x.ndim != 4 or x.shape[1] != len(options.mask) * entries or 0 in x.shape[1:]:
        raise ArgumentError(f"head_input must be (batch, {len(options.mask) * entries}, rows, columns); got {x.shape}.")
    if truth.ndim != 3 or truth.shape[::2] != (len(x), 5):
        raise ArgumentError(f"truth must be ({len(x)}, most, 5); got {truth.shape}.")

    cells = x.reshape(len(x), len(options.mask), entries, *x.shape[2:]).transpose(0, 1, 3, 4, 2)
    layer = Yolo(entries, not options.new_coords, (0, 1), (2, 3), float(keys.get("scale_x_y", 1)))
    squashed, gain, shift = layer.coefficients(entries)
    with np.errstate(over="ignore"):
        output = np.ascontiguousarray(np.where(squashed, 1 / (1 + np.exp(-cells)), cells) * gain + shift)
    delta = np.zeros_like(output)
    class_map = _class_map(keys.get("map"))
    images = zip(output, (_used_rows(rows, classes, class_map) for rows in truth), delta, strict=True)
    matches = np.vstack(
        [np.zeros((0, MATCH_COLUMNS)), *(fill_delta(one, rows, options, change) for one, rows, change in images)]
    )

    error = squares = np.square(delta, dtype=np.float64).sum()
    if options.kind != MSE:
        box_cost = options.box_weight * (1 - matches[:, 2].mean()) if len(matches) else 0
        error = box_cost + options.object_weight * np.square(delta[..., 4:], dtype=np.float64).sum()
    cost = squares if version == "current" else error
    delta *= float(keys.get("delta_normalizer", 1))
    planar_output, planar_delta = (array.transpose(0, 1, 4, 2, 3).reshape(x.shape) for array in (output, delta))
    return YoloLoss(planar_output, planar_delta, float(cost), _statistics(matches, output[..., 4]), float(error))


def _honoured(keys: dict[str, Any], version: str) -> dict[str, Any]:
    if version not in NOT_HONOURED:
        raise ArgumentError(f"version must be '2019' or 'current'; got {version!r}.")
    ignored = NOT_HONOURED[version]
    for key, value in keys.items():
        if key not in KEYS["yolo"]:
            raise ArgumentError(f"[yolo] has no key {key!r}.{suggestion(key, KEYS['yolo'])}")
        if key in ignored and value != ignored[key]:
            warnings.warn(f"'{key}' is not honoured by this loss.", DarknetWarning, stacklevel=3)
    return {key: value for key, value in keys.items() if key not in ignored}


def _loss_options(
    anchors: list[float], mask: Sequence[int] | None, num: int | None, size: tuple[int, int], keys: dict[str, Any]
) -> LossOptions:
    num = len(anchors) // 2 if num is None else num
    slots = np.array(range(num) if mask is None else mask, np.int64)
    if len(anchors) < 2 * num or min(anchors, default=0) <= 0 or min(size) <= 0:
        raise ArgumentError(f"num={num} needs {2 * num} anchor sizes, and they, width and height must be above 0.")
    if not (len(slots) and slots.min() >= 0 and slots.max() < num):
        raise ArgumentError(f"mask must list anchors from 0 to {num - 1}; got {slots.tolist()}.")
    max_delta = float(keys.get("max_delta", math.inf))
    return LossOptions(
        anchors=np.reshape(anchors[: 2 * num], (num, 2)) / size,
        mask=slots,
        kind=_kind(keys, "iou_loss", "mse"),
        new_coords=bool(keys.get("new_coords")),
        focal=bool(keys.get("focal_loss")),
        ignore_thresh=float(keys.get("ignore_thresh", 0.5)),
        truth_thresh=float(keys.get("truth_thresh", 1)),
        iou_thresh=float(keys.get("iou_thresh", 1)),
        box_weight=float(keys.get("iou_normalizer", 0.75)),
        object_weight=float(keys.get("obj_normalizer", keys.get("cls_normalizer", 1))),  # its old name
        max_delta=max_delta,
        smoothing=float(keys.get("label_smooth_eps", 0)),
        anchor_kind=_kind(keys, "iou_thresh_kind", "iou"),
        smooth_objectness=bool(keys.get("objectness_smooth")),
        class_weights=np.minimum(_class_weights(keys.get("counters_per_class")), max_delta),
        true_class_weight=float(keys.get("cls_normalizer", 1)),
    )


def _kind(keys: dict[str, Any], key: str, default: str) -> int:
    if (kind := keys.get(key, default)) not in KINDS:
        raise ArgumentError(f"{key} must be one of {', '.join(KINDS)}; got {kind!r}.")
    return KINDS[kind]


def _class_weights(counters: Any) -> FloatArray:
    """The rarer a class, the more it weighs."""
    listed = counters.strip(", ").split(",") if isinstance(counters, str) else counters
    try:
        counts = np.maximum(np.array([] if listed is None else listed, np.float64).ravel(), 1)
    except ValueError as error:
        raise ArgumentError(f"counters_per_class must hold a number for each class: {error}.") from error
    return counts.max(initial=1) / counts


def _class_map(given: Any) -> IntArray | None:
    """`map` is the output class for each label's class: a list, or a file with one a line."""
    if given is None:
        return None
    try:
        return np.array(
            [*map(int, given if isinstance(given, list | tuple | np.ndarray) else read_lines(given))], np.int64
        )
    except ValueError as error:
        raise ArgumentError(f"map must hold one whole number for each class: {error}.") from error


def _used_rows(rows: FloatArray, classes: int, class_map: IntArray | None) -> FloatArray:
    """One image's truths, checked, because the loops that follow index with them."""
    rows = rows[: np.append(rows[:, 0], 0).tolist().index(0)].copy()
    if not ((rows[:, :2] >= 0) & (rows[:, :2] <= 1) & (rows[:, 2:4] > 0) & np.isfinite(rows[:, 2:4])).all():
        raise ArgumentError("a truth needs a centre from 0 to 1 and a size above 0, relative to the image.")
    for mapping in ([] if class_map is None else [class_map]) + [np.arange(classes)]:
        if not ((rows[:, 4] >= 0) & (rows[:, 4] < len(mapping))).all():
            raise ArgumentError(f"a truth's class must be from 0 to {len(mapping) - 1}; got {rows[:, 4].tolist()}.")
        rows[:, 4] = mapping[rows[:, 4].astype(int)]
    return rows


def _statistics(matches: FloatArray, objectness: FloatArray) -> YoloStatistics:
    def mean(values: FloatArray) -> float:
        return float(values.mean()) if values.size else math.nan

    iou, giou, _, score, matched = matches.T
    return YoloStatistics(
        mean(iou), mean(giou), mean(score), mean(matched), mean(objectness), mean(iou > 0.5), mean(iou > 0.75), len(iou)
    )
