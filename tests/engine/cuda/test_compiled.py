"""Runs the code that NVIDIA's compiler makes from the kernels, on the CPU."""

import json
import warnings

import numpy as np
import pytest

from pydarknet import DarknetError, DarknetWarning, Detector, Network
from pydarknet.engine.cuda.target import TILES
from tests.engine.cuda.test_simulator import CONV, NETWORKS, network_of
from tests.helpers.cases import assert_same_boxes
from tests.helpers.common import shared
from tests.helpers.ptx.emulator import emulated_gpu
from tests.helpers.random_networks import assert_close


def compare(sections, folder, tile=TILES[-1], size=(6, 4)):
    from pydarknet.engine.cuda.device import open_device

    warnings.simplefilter("ignore", DarknetWarning)
    cfg = network_of(sections, folder)
    x = np.random.default_rng(0).random((3, 3, *size[::-1]), np.float32)
    with emulated_gpu(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(open_device(), "target", open_device().target._replace(tiles=(tile,)))
        assert_close(*(Network.load(cfg, backend=backend).forward(x) for backend in ("cuda", "reference")))


def every_tile_shape(folder):
    sections = f"{CONV} filters=137 size=3 pad=1 {CONV} filters=137 [shortcut] from=0 {CONV} filters=9 size=3 stride=2"
    for tile in TILES:
        compare(sections, folder, tile, size=(11, 7))


def every_op(folder):
    for sections in NETWORKS.values():
        compare(sections, folder)


def trained_boxes(cfg, photo):
    with emulated_gpu():
        found = Detector(cfg, backend="cuda").detect(photo, clip=False)
    return np.column_stack([found.class_id, found.confidence, found.xywhn])


def overrun(folder):
    from pydarknet.engine.cuda.device import Buffer

    at_least = Buffer.at_least
    with pytest.MonkeyPatch.context() as patch, pytest.raises(DarknetError, match="ILLEGAL_ADDRESS"):
        patch.setattr(Buffer, "take", lambda buffer, size: at_least(buffer, size))
        patch.setattr(Buffer, "at_least", lambda buffer, size: at_least(buffer, size // 2))
        compare(f"{CONV} filters=137", folder)


def test_the_compiled_kernels(on_driver, tmp_path):
    """These share one process, so that each kernel is compiled once."""
    on_driver(every_tile_shape, tmp_path)
    on_driver(every_op, tmp_path)
    on_driver(overrun, tmp_path)
    expected = json.loads(shared("expected/yolo-fastest-1.1.json").read_text())["stretch"]["dog.jpg"]
    found = on_driver(trained_boxes, shared("models/yolo-fastest-1.1.cfg"), shared("images/dog.jpg"))
    assert len(found) > 2
    assert_same_boxes(found, expected, 0.25)
