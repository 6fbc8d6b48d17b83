import numpy as np
import pytest

from pydarknet.media.opencv import cv2
from pydarknet.train.augment import augment
from pydarknet.train.recipe import Augmentation
from pydarknet.vision.boxes import Labels


@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_boxes_move_with_the_picture(letterbox, seed):
    image = np.zeros((100, 200, 3), np.uint8)
    image[30:60, 50:100, 2] = 255
    settings = Augmentation(flip=True, jitter=0.3, hue=0.02, saturation=1.2, exposure=1.1, letterbox=letterbox)
    view, moved = augment(
        image, Labels.from_lines([[1, 0.375, 0.45, 0.25, 0.3]]), (96, 64), settings, np.random.default_rng(seed)
    )
    left, top, width, height = cv2.boundingRect((view[..., 2] > view[..., 1] + 60.0).astype(np.uint8))
    np.testing.assert_allclose(
        moved.rows[0] * [1, 96, 64, 96, 64], [1, left + width / 2, top + height / 2, width, height], atol=1.1
    )
