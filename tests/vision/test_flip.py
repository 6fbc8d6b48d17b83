import numpy as np
import pytest

from pydarknet.detector import Detector
from pydarknet.errors import DarknetError
from pydarknet.media.opencv import cv2
from pydarknet.network import Network
from pydarknet.vision.decoding import decode
from pydarknet.vision.flip import unflip_output
from tests.helpers.cases import LAYER_CASES, Case


@pytest.mark.parametrize("name", ["yolo-scale-x-y", "yolo-new-coords", "yolo-gaussian", "region"])
def test_a_mirrored_output_decodes_to_mirrored_boxes(name, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == name))
    network = Network.load(case.cfg, case.write_weights(tmp_path))
    head = network.architecture.heads[0]
    output = network.forward(case.input())[0][0]
    plain, flipped = (decode([head], [each], network.size, 0.05).rows for each in (output, unflip_output(head, output)))
    flipped[:, 2] = 1 - flipped[:, 2]
    assert len(plain) > 5
    np.testing.assert_allclose(*(rows[np.lexsort(rows.T[[0, 1, 3, 4]])] for rows in (plain, flipped)), atol=1e-5)


def test_flip_gives_an_image_and_its_mirror_image_the_same_boxes(tiny, photo):
    image = cv2.resize(cv2.imread(str(photo)), (64, 64))
    detector = Detector(tiny.cfg)
    plain, flipped = (detector.detect(each, flip=True, nms=0, clip=False) for each in (image, image[:, ::-1]))
    np.testing.assert_allclose(np.sort(plain.xywhn[:, 0]), np.sort(1 - flipped.xywhn[:, 0]), atol=1e-5)
    np.testing.assert_allclose(plain.confidence, flipped.confidence, atol=1e-6)
    assert len(plain) and [*plain] != [*detector.detect(image, nms=0, clip=False)]


def test_flip_refuses_a_v1_head(photo, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == "detection-v1"))
    with pytest.raises(DarknetError, match="flip needs"):
        Detector(case.cfg, case.write_weights(tmp_path)).detect(photo, flip=True)
