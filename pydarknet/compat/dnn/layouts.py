"""Conversion of a layer's output to the layout in which OpenCV returns it."""

import numpy as np
from numpy.typing import NDArray

from pydarknet.compat.dnn.layers import NamedLayer
from pydarknet.compat.nms import zero_suppressed
from pydarknet.darknet.architecture import Layer, RegionHead
from pydarknet.darknet.options import SectionOptions
from pydarknet.graph.shapes import Shape
from pydarknet.support.arrays import FloatArray, Size
from pydarknet.support.diagnostics import Report
from pydarknet.vision.decoding import tabulate


def in_opencv_layout(layer: NamedLayer, output: FloatArray, size: Size, nms: bool) -> FloatArray:
    """Convert one output. `size` is the network's input size. If `nms` is false, a detection layer skips its NMS."""
    if layer.head:
        return _box_rows(layer.head, output, size, nms)
    if layer.layout == "pixels":
        return np.ascontiguousarray(output.transpose(0, 2, 3, 1))
    return output.reshape(len(output), -1) if layer.layout == "vector" else output


def opencv_shape(layer: NamedLayer, shape: Shape, batch: int) -> NDArray[np.int32]:
    sample = in_opencv_layout(layer, np.zeros((1, *shape), np.float32), (1, 1), nms=False).shape
    if layer.head:
        return np.array(sample if batch == 1 else (batch, *sample), np.int32)
    return np.array((batch, *sample[1:]), np.int32)


def _box_rows(layer: Layer, outputs: FloatArray, size: Size, nms: bool) -> FloatArray:
    assert layer.head
    options = SectionOptions(layer.section, Report())
    is_region = isinstance(layer.head, RegionHead)
    floor = options.number("thresh", 0.001 if is_region else 0.2)
    overlap = options.number("nms_threshold", 0.4 if is_region else 0) if nms else 0
    tables = [tabulate(layer.head, output, size, floor) for output in outputs]
    if overlap > 0:
        for table in tables:
            zero_suppressed(table.xywh, table.scores, overlap)
    return tables[0].rows if len(tables) == 1 else np.stack([table.rows for table in tables])
