import numpy as np

from pydarknet.vision.boxes import Candidates, iou, xywh_to_xyxy, xyxy_to_xywh


def test_the_two_formats():
    xywh = np.array([[5.0, 10, 4, 6]])
    assert xywh_to_xyxy(xywh).tolist() == [[3, 7, 7, 13]]
    np.testing.assert_array_equal(xyxy_to_xywh(xywh_to_xyxy(xywh)), xywh)


def test_iou_of_every_pair():
    boxes = np.array([[0.0, 0, 2, 2], [1, 1, 3, 3], [5, 5, 5, 5]])
    np.testing.assert_allclose(iou(boxes[:, None], boxes), [[1, 1 / 7, 0], [1 / 7, 1, 0], [0, 0, 0]])


def test_columns_have_names():
    found = Candidates.of([3, 4], [0.5, 0.25], [[1, 2, 3, 4], [5, 6, 7, 8]])
    last = Candidates.join([found, Candidates.none()])[found.score < 0.3]
    assert (last.class_id.tolist(), last.score.tolist(), last.xywh.tolist()) == ([4], [0.25], [[5, 6, 7, 8]])
