"""Undoing a left-right flip of the input in a head's output, so that the two views can be averaged."""

from pydarknet.darknet.architecture import Head, RegionHead, YoloHead
from pydarknet.errors import ArgumentError
from pydarknet.support.arrays import FloatArray


def mirrored(head: Head, output: FloatArray) -> FloatArray:
    """Columns change places, and each anchor's x is measured from the other side of its cell."""
    _, height, width = output.shape
    if isinstance(head, YoloHead) and head.point == "center":
        cells = output.reshape(len(head.mask), -1, height, width)[..., ::-1].copy()
        cells[:, 0] = 1 - cells[:, 0]
    elif isinstance(head, RegionHead):
        cells = output.reshape(height, width, len(head.anchors), -1)[:, ::-1].copy()
        cells[..., 0] *= -1  # the logistic function has yet to be applied
    else:
        raise ArgumentError("flip needs [yolo], [Gaussian_yolo] or [region] heads that predict box centres.")
    return cells.reshape(output.shape)
