import numpy as np
import pytest

from pydarknet.vision.nms import non_max_suppression


@pytest.mark.parametrize("exponent", [None, 0.6, 0.2])
def test_nms_kinds(exponent):
    rng = np.random.default_rng(0)
    low = rng.random((300, 2), np.float32)
    xyxy = np.hstack([low, low + 0.2 + rng.random((300, 2), np.float32) / 3])
    scores = rng.random(300)
    groups = rng.integers(0, 3, 300)

    def measure(a, b):
        shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
        iou = shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)
        apart = np.sum(((a[:2] + a[2:] - b[:2] - b[2:]) / 2) ** 2)
        return iou - (
            (exponent and (apart / np.sum((np.maximum(a[2:], b[2:]) - np.minimum(a[:2], b[:2])) ** 2)) ** exponent) or 0
        )

    kept = []
    for index in np.argsort(-scores):
        if not any(groups[other] == groups[index] and measure(xyxy[other], xyxy[index]) > 0.2 for other in kept):
            kept.append(index)
    assert non_max_suppression(xyxy, scores, groups, 0.2, exponent).tolist() == kept
    assert len(kept) < 300
