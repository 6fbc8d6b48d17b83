import numpy as np
import pytest

from pydarknet.media.opencv import cv2
from pydarknet.train.data.augmentation import Augmentation, augment, mosaic
from pydarknet.vision.boxes import Labels


@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_boxes_move_with_the_picture(letterbox, seed):
    image = np.zeros((100, 200, 3), np.uint8)
    image[30:60, 50:100, 2] = 255
    settings = Augmentation(
        flip=True, jitter=0.3, hue=0.02, saturation=1.2, exposure=1.1, letterbox=letterbox, resize=1 + seed % 2 / 5
    )
    view, moved = augment(
        image, Labels.from_lines([[1, 0.375, 0.45, 0.25, 0.3]]), (96, 64), settings, np.random.default_rng(seed)
    )
    left, top, width, height = cv2.boundingRect((view[..., 2] > view[..., 1] + 60.0).astype(np.uint8))
    np.testing.assert_allclose(
        moved.rows[0] * [1, 96, 64, 96, 64], [1, left + width / 2, top + height / 2, width, height], atol=1.1
    )


def test_a_box_under_a_pixel_wide_is_not_taught():
    plain = Augmentation(flip=False, jitter=0, hue=0, saturation=1, exposure=1, letterbox=False)
    truth = Labels.from_lines([[0, 0.5, 0.5, 0.009, 0.3], [1, 0.5, 0.5, 0.3, 0.019], [2, 0.5, 0.5, 0.011, 0.021]])
    _, kept = augment(np.zeros((400, 400, 3), np.uint8), truth, (100, 50), plain, np.random.default_rng(0))
    assert kept.class_id.tolist() == [2]


@pytest.mark.parametrize("seed", range(8))
def test_boxes_move_with_a_mosaics_pieces(seed):
    samples = []
    for class_id in range(4):
        image = np.zeros((60, 100, 1), np.uint8)
        image[15:45, 30:70] = class_id + 1
        samples.append((image, Labels.from_lines([[class_id, 0.5, 0.5, 0.4, 0.5]])))
    combined, moved = mosaic(samples, np.random.default_rng(seed))
    assert len(moved)
    for class_id, box in zip(moved.class_id, moved.xywh, strict=True):
        left, top, width, height = cv2.boundingRect((combined[..., 0] == class_id + 1).astype(np.uint8))
        np.testing.assert_allclose(
            box * [100, 60, 100, 60], [left + width / 2, top + height / 2, width, height], atol=0.01
        )
