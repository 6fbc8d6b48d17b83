"""Single CPU kernels that run on the caller's own arrays, outside any program. They serve every back end."""

import numpy as np

from pydarknet.engine.cpu.jit.simd import Bytes, Floats, Ints, Map, Span
from pydarknet.engine.cpu.jobs import Job, collect_candidates, resize_job
from pydarknet.engine.cpu.kernels.colour import bgr_to_yuv420
from pydarknet.engine.cpu.kernels.nms import suppress
from pydarknet.engine.cpu.kernels.resize import resample
from pydarknet.engine.cpu.kernels.yolo import HeadOutput, decode_head, tabulate_head
from pydarknet.engine.image_input import ImageInput
from pydarknet.graph.detection import USUAL_CANDIDATES, BoxCoding
from pydarknet.support.arrays import BoolArray, FloatArray, Image, IntArray


def resample_image(image: ImageInput) -> FloatArray:
    """Resize an image into the network's input: (channels, height, width), RGB, with values from 0 to 1."""
    width, height = image.sampling.canvas
    channels = image.pixels.shape[2]
    resized = np.empty((height, width, channels), np.float32)
    job = resize_job(image)
    slot = _slot_for(job)
    resample(channels)(Ints.to(slot), Map(Floats.to(resized), height, width, channels, channels), Span(0, height))
    return np.ascontiguousarray(resized.transpose(2, 0, 1))


def decode_boxes(coding: BoxCoding, output: FloatArray, threshold: float) -> FloatArray:
    """Return the candidate rows of `Decode` for one (channels, height, width) output."""
    output = np.ascontiguousarray(output, np.float32)
    anchors = np.array(coding.anchors, np.float32)
    kernel = decode_head(coding.gaussian, coding.new_coords, coding.point)

    def decode(job: Job) -> None:
        slot = _slot_for(job)
        kernel(_planar(coding, output), Floats.to(anchors), Ints.to(slot))

    return collect_candidates(decode, threshold, USUAL_CANDIDATES)


def tabulate_boxes(coding: BoxCoding, output: FloatArray, threshold: float) -> FloatArray:
    """Return a row for every box: its coordinates, its objectness, and a score for each class.

    A score is 0 unless it is above `threshold`.
    """
    output = np.ascontiguousarray(output, np.float32)
    anchors = np.array(coding.anchors, np.float32)
    table = np.zeros((output[0].size * len(anchors), 5 + coding.classes), np.float32)
    kernel = tabulate_head(coding.gaussian, coding.new_coords, coding.point)
    kernel(_planar(coding, output), Floats.to(anchors), threshold, Floats.to(table))
    return table


def suppress_sorted(xyxy: FloatArray, groups: IntArray, threshold: float, exponent: float | None) -> BoolArray:
    """Return a mask of the boxes that NMS keeps. The boxes must be sorted by group, and then best first."""
    edges = np.ascontiguousarray(xyxy.T, np.float32)
    groups = np.ascontiguousarray(groups, np.int64)
    keep = np.ones(len(xyxy), np.uint8)
    kernel = suppress(exponent is not None)
    kernel(Floats.to(edges), Ints.to(groups), len(keep), threshold, exponent or 0, Bytes.to(keep))
    return keep != 0


def yuv420_planes(image: Image, halved: Image) -> Image:
    """Return the brightness of a BGR image, and below it the colours of a copy with half its width and height."""
    image = np.ascontiguousarray(image)
    assert image.size == 4 * halved.size and image.shape[2] == 3
    planes = np.empty((3 * len(halved), image.shape[1]), np.uint8)
    bgr_to_yuv420()(Bytes.to(image), Bytes.to(halved), halved.size // 3, Bytes.to(planes))
    return planes


def _slot_for(job: Job) -> IntArray:
    return np.array([Ints.to(job.words)], np.int64)


def _planar(coding: BoxCoding, output: FloatArray) -> HeadOutput:
    _, height, width = output.shape
    return HeadOutput(Floats.to(output), len(coding.anchors), coding.classes, height, width, 1, height * width)
