"""What a network is trained towards: yolo boxes, or one class an image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture, YoloHead
from pydarknet.data.dataset import Dataset
from pydarknet.graph.graph import Graph
from pydarknet.graph.ops import Softmax
from pydarknet.graph.passes import prune
from pydarknet.support.arrays import FloatArray
from pydarknet.support.diagnostics import Report, refusal
from pydarknet.support.reading import find_named_file
from pydarknet.support.text import quoted
from pydarknet.train.backprop import can_train
from pydarknet.train.loss import NOT_HONOURED, yolo_loss
from pydarknet.vision.boxes import Labels


def training_graph(architecture: Architecture) -> Graph:
    """The network up to the inputs of its yolo layers or its softmax, where the losses take over."""
    for layer in architecture.outputs:
        op = architecture.nodes[layer.node].op
        is_yolo = isinstance(layer.head, YoloHead) and not layer.head.gaussian
        if not (is_yolo or (isinstance(op, Softmax) and len(op.runs) == 1)):
            message = f"[{layer.section.kind}] cannot be trained here. End the network in [yolo] or a plain [softmax]."
            raise refusal(layer.section.place, "not-trainable", message)
    graph = prune(
        Graph(architecture.nodes, tuple(architecture.nodes[layer.node].inputs[0] for layer in architecture.outputs))
    )
    for node in graph.nodes[1:]:
        if not can_train(node):
            section = architecture.layers[node.layer].section
            message = f"this [{section.kind}] runs here, but cannot be trained with these options. Train it in Darknet."
            raise refusal(section.place, "not-trainable", message)
    return graph


def losses(
    architecture: Architecture, outputs: Sequence[FloatArray], truths: Sequence[Labels], version: str = "current"
) -> tuple[float, list[FloatArray]]:
    """The cost of some images, summed over them, and the gradient of each output."""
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
        # The others are warned of once, at the start.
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


def with_folder_names(dataset: Dataset) -> Dataset:
    """For a classifier with no names: each folder of images is a class."""
    return replace(dataset, names=dataset.names or sorted({image.absolute().parent.name for image in dataset.images}))


def image_classes(dataset: Dataset, names: Sequence[str], report: Report) -> list[Labels]:
    """Each image's class, as one box that covers it: its folder's name, or as in Darknet a name within its own."""

    def class_of(image: Path) -> int:
        if (folder := image.absolute().parent.name) in names:
            return names.index(folder)
        named = [name for name in names if name in image.name]
        longest = [name for name in named if not any(name != other and name in other for other in named)]
        if len(longest) != 1:
            message = f"'{quoted(str(image))}' names {len(longest)} classes. Put it in a folder named after its class."
            report.error(dataset.place, "label-class", message)
        return names.index(longest[0]) if longest else 0

    return [Labels.from_lines([[class_of(image), 0.5, 0.5, 1, 1]]) for image in dataset.images]
