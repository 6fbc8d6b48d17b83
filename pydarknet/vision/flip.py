"""Undoes a horizontal flip of the input in a head's output, so that flipped and plain outputs can be averaged."""

from pydarknet.darknet.architecture import Head, RegionHead, YoloHead
from pydarknet.errors import ArgumentError
from pydarknet.support.arrays import FloatArray


def unflip_output(head: Head, output: FloatArray) -> FloatArray:
    """Reverse the columns of a head's output, and measure each box's x from the other side of its cell."""
    _, height, width = output.shape
    if isinstance(head, YoloHead) and head.point == "center":
        cells = output.reshape(len(head.mask), -1, height, width)[..., ::-1].copy()
        cells[:, 0] = 1 - cells[:, 0]
    elif isinstance(head, RegionHead):
        cells = output.reshape(height, width, len(head.anchors), -1)[:, ::-1].copy()
        cells[..., 0] *= -1  # the logistic function has not been applied yet
    else:
        raise ArgumentError(
            "flip needs [yolo], [Gaussian_yolo] or [region] heads that predict box centres, and this model has another "
            "kind of head. Run it without flip."
        )
    return cells.reshape(output.shape)
