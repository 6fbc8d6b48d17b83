"""The loss of a whole network: the sum over a detector's yolo heads, or a classifier's cross-entropy."""

from collections.abc import Sequence

import numpy as np

from pydarknet.darknet.architecture import Architecture, YoloHead
from pydarknet.support.arrays import FloatArray
from pydarknet.support.reading import find_named_file
from pydarknet.train.losses.yolo import NOT_HONOURED, yolo_loss
from pydarknet.vision.boxes import Labels


def network_loss(
    architecture: Architecture, outputs: Sequence[FloatArray], truths: Sequence[Labels], version: str = "current"
) -> tuple[float, list[FloatArray]]:
    """Return the loss, summed over the images, and the gradient of each output."""
    if not architecture.heads:
        return cross_entropy(outputs[0], [int(truth.class_id[0]) for truth in truths])
    padded = np.zeros((len(truths), max(map(len, truths)), 5), np.float32)
    for truth, rows in zip(truths, padded, strict=True):
        rows[: len(truth)] = np.column_stack([truth.xywh, truth.class_id])
    cost = 0.0
    gradients = []
    for layer, output in zip(architecture.outputs, outputs, strict=True):
        head = layer.head
        assert isinstance(head, YoloHead)
        # The user was warned about the ignored keys once, when the run started.
        keys = {key: value for key, value in head.loss.items() if key not in NOT_HONOURED[version]}
        if "map" in keys:
            keys["map"] = str(find_named_file(str(keys["map"]), layer.section.place.file))
        width, height = architecture.size
        loss = yolo_loss(
            output.transpose(0, 3, 1, 2),
            padded,
            width=width,
            height=height,
            anchors=head.anchors,
            classes=head.classes,
            mask=head.mask,
            scale_x_y=head.scale_x_y,
            new_coords=head.new_coords,
            version=version,
            **keys,  # type: ignore[arg-type]
        )
        cost += loss.error
        gradients.append(-loss.delta.transpose(0, 2, 3, 1))
    return cost, gradients


def cross_entropy(logits: FloatArray, labels: Sequence[int]) -> tuple[float, list[FloatArray]]:
    shifted = logits.reshape(len(logits), -1) - logits.max(axis=(1, 2, 3))[:, None]
    logs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    gradient = np.exp(logs)
    chosen = (np.arange(len(logits)), labels)
    gradient[chosen] -= 1
    return -float(logs[chosen].sum()), [gradient.reshape(logits.shape)]
