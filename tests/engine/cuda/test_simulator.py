"""Runs the CUDA kernels in Numba's simulator. It must be chosen before Numba is imported, so it has its own process."""

import multiprocessing
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import wraps

import numpy as np
import pytest

from pydarknet import DarknetError, Detector, Network
from pydarknet.engine.backend import LayerTimes
from pydarknet.engine.cuda.target import SIMULATOR, TILES
from pydarknet.engine.image_input import ImageInput
from pydarknet.graph.detection import with_decoding, with_resampling
from pydarknet.graph.numpy_ops import ACTIVATIONS
from pydarknet.vision.resizing import plan_sampling
from tests.helpers.cases import LAYER_CASES, Case, assert_same_boxes
from tests.helpers.common import TINY_DETECTOR
from tests.helpers.random_networks import assert_close, write_model

pytestmark = pytest.mark.filterwarnings("ignore::pydarknet.DarknetWarning")

# The simulator multiplies about a million times a second. scripts/check_gpu.py runs every case, on a GPU.
CASES = """activation-leaky activation-linear activation-logistic activation-mish activation-swish classifier-connected
conv-depthwise conv-grey-input conv-one-pixel local maxpool-padding maxpool-spp region route-groups shortcut-self
upsample yolo-gaussian yolo-new-coords yolo-scale-x-y""".split()

CONV = "[convolutional] activation=leaky batch_normalize=1"
NETWORKS = {
    "windows": f"{CONV} filters=9 size=3 pad=1 dilation=2 {CONV} filters=8 size=2 stride_x=3 padding=2",
    "groups": f"{CONV} filters=16 {CONV} filters=18 groups=2 size=3 {CONV} filters=6 groups=3 size=3 pad=1 stride=2",
    "residuals": f"{CONV} filters=8 {CONV} filters=8 [shortcut] from=0 {CONV} filters=8 groups=8 [shortcut] from=2",
    "views": f"{CONV} filters=8 [route] layers=0 groups=2 group_id=1 {CONV} filters=9 [route] layers=2,1,0,2 [reorg3d]",
    "moves": f"{CONV} filters=4 [reorg] stride=2 [upsample] stride=2 scale=3 [shortcut] from=0 [upsample] stride=-2",
    "broadcasts": "[batchnorm] [avgpool] [scale_channels] from=0 [sam] from=0 [local_avgpool] size=3 stride=2",
    "constants": f"{CONV} filters=3 [batchnorm] [shortcut] from=0 weights_type=per_channel",
    "norms": "[batchnorm] [normalization] size=3 alpha=0.3 [l2norm] [softmax] groups=2 temperature=2",
    "shares": " ".join(
        f"{CONV.replace('leaky', f'normalize_channels{kind}')} filters=3"
        for kind in ("", "_softmax", "_softmax_maxval")
    ),
}


def _start_simulator():
    from numba.cuda.simulator.kernel import BlockThread

    # The simulator polls its threads without a pause, which would keep the GIL from them for most of the time.
    BlockThread.is_alive = lambda thread: time.sleep(1e-5) or threading.Thread.is_alive(thread)
    warnings.simplefilter("ignore", RuntimeWarning)  # a GPU overflows without a warning


def _call(name, arguments):
    globals()[name].__wrapped__(**arguments)


@pytest.fixture(scope="module", autouse=True)
def _simulator(request):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NUMBA_ENABLE_CUDASIM", "1")
            pool.submit(_start_simulator).result()
        request.module.pool = pool
        yield


def simulated(test):
    return wraps(test)(lambda **given: sys.modules[__name__].pool.submit(_call, test.__name__, given).result())


def network_of(sections, folder):
    return write_model(folder, f"[net] width=6 height=4 channels=3 {sections}".replace(" ", "\n"))


def compare_with_reference(cfg, images=2, target=SIMULATOR):
    from pydarknet.engine.cuda.device import Device
    from pydarknet.engine.cuda.program import CudaBackend

    reference = Network.load(cfg, backend="reference")
    architecture = reference.architecture
    backend = CudaBackend(reference.engine.weights, Device(target))
    x = np.random.default_rng(0).random((images, *architecture.input), np.float32)
    for layers in ([-1], range(len(architecture.layers))):  # fused, and with every layer kept
        program = backend.compile(architecture.graph(layers))
        plan, arena = program._prepare(images)
        backend.device.upload(np.full(plan.floats, np.nan, np.float32), arena)  # so that a stray read gives NaN
        assert_close(program.run(x), reference.forward(x, layers))


@pytest.mark.parametrize("name", CASES)
@simulated
def test_layer_gives_darknets_output(name, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == name))
    network = Network.load(case.cfg, case.write_weights(tmp_path), case.size, "cuda")
    case.check(case.layers, network.forward(case.input(), case.layers))


@pytest.mark.parametrize("name", NETWORKS)
@simulated
def test_batch_matches_the_reference(name, tmp_path):
    compare_with_reference(network_of(NETWORKS[name], tmp_path))


@pytest.mark.parametrize("tile", TILES, ids=lambda tile: f"{tile.pixels}x{tile.filters}")
@simulated
def test_tile_of_a_real_gpu(tile, tmp_path):
    cfg = network_of(f"{CONV} filters={tile.columns + 3} size=3 pad=1", tmp_path)
    compare_with_reference(cfg, target=SIMULATOR._replace(tiles=(tile,)))


@simulated
def test_every_activation():
    from pydarknet.engine.cuda.kernels import activations

    x = np.array([*np.linspace(-7, 7, 113), -1000, -90, 25, 90, 1000, np.nan], np.float32)
    for name, expected in ACTIVATIONS.items():
        got = [activations.ACTIVATIONS[name](value) for value in x]
        np.testing.assert_allclose(got, expected(x), 1e-5, 1e-6, err_msg=name)


@simulated
def test_any_batch_size_and_layer_times(tmp_path):
    cfg = network_of("[batchnorm] [maxpool] size=2", tmp_path)
    seconds = LayerTimes(float)
    cuda, reference = (Network.load(cfg, backend=backend) for backend in ("cuda", "reference"))
    x = np.random.default_rng(0).random((cuda.batch_size + 1, 3, 4, 6), np.float32)[..., ::-1]
    for batch in (x[:0], x[:1], x):
        assert_close(cuda.engine.forward(batch, None, seconds), reference.forward(batch))
    assert [*seconds] == [0, 1]


def tiny_detectors(folder, **settings):
    cfg = write_model(folder, TINY_DETECTOR.replace("=64", "=16"))
    return (Detector(cfg, backend=backend, **settings) for backend in ("cuda", "reference"))


def noise(height, width, channels=3):
    return np.random.default_rng(height).integers(0, 256, (height, width, channels), np.uint8)


@pytest.mark.parametrize(("letterbox", "flip"), [(False, False), (True, False), (False, True)])
@simulated
def test_whole_detector(letterbox, flip, tmp_path):
    cuda, reference = tiny_detectors(tmp_path, letterbox=letterbox)
    found, expected = (each.detect(noise(21, 37), flip=flip) for each in (pickle.loads(pickle.dumps(cuda)), reference))
    assert len(expected) > 5
    assert found.class_id.tolist() == expected.class_id.tolist()
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=1e-3)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-5)


@pytest.mark.parametrize(
    ("section", "entries"),
    [("[yolo] new_coords=1", 7), ("[Gaussian_yolo]", 11), ("[Gaussian_yolo] yolo_point=right_bottom", 11)],
)
@simulated
def test_batch_of_images_gives_each_its_own_candidates_in_order(section, entries, tmp_path):
    head = f"[convolutional] filters={2 * entries} activation=logistic {section} classes=2 num=2 anchors=2,3,5,1"
    cfg = network_of(f"[batchnorm] {head} [route] layers=0 [maxpool] size=2 stride=2 {head}", tmp_path)
    cuda, reference = (Detector(cfg, backend=backend) for backend in ("cuda", "reference"))
    images = [noise(9, 5), noise(3, 20), noise(1, 1)]
    size = cuda.network.size
    inputs = [ImageInput(image, plan_sampling(image.shape, size, "letterbox")[0]) for image in images]
    architecture = cuda.network.architecture
    graph = with_decoding(with_resampling(architecture.graph()), architecture.codings)
    cuda.network.engine.backend.decoder._capacity = 7
    found = cuda.network.engine.backend.compile(graph)._find_in_batch(0.13, inputs)
    for image, rows in zip(inputs, found, strict=True):
        expected = reference.network.engine.find_boxes(image, 0.13)
        assert len(expected) > 7
        np.testing.assert_allclose(rows, expected, atol=1e-5)


@simulated
def test_a_region_head_is_resized_on_the_gpu_and_decoded_on_the_host(tmp_path):
    cfg = network_of("[convolutional] filters=7 activation=linear [region] classes=2 anchors=1,2", tmp_path)
    found, expected = (Detector(cfg, backend=name).candidates(noise(9, 5), 0.01) for name in ("cuda", "reference"))
    assert len(expected) > 5
    np.testing.assert_allclose(found.rows, expected.rows, atol=1e-5)


@simulated
def test_threads_share_a_detector(tmp_path):
    cuda, reference = tiny_detectors(tmp_path, size=8)
    calls = [(noise(height, 11), conf) for height, conf in [(5, 0.2), (6, 0.2), (7, 1), (8, 0.2), (9, 0.25)]]
    with ThreadPoolExecutor(len(calls)) as pool:
        for call, rows in zip(calls, pool.map(lambda call: cuda.candidates(*call).rows, calls), strict=True):
            assert_same_boxes(rows, reference.candidates(*call).rows, call[1])


@simulated
def test_nan_and_fork_get_a_message(tmp_path):
    cuda, _ = tiny_detectors(tmp_path, size=8)
    cuda.network.engine.backend.tables._weights = {
        name: blob * np.nan for name, blob in cuda.network.engine.weights.items()
    }
    with pytest.raises(DarknetError, match="output is NaN"):
        cuda.detect(noise(8, 8))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda.network.engine.backend.device.fork_guard, "_process", -1)
        with pytest.raises(DarknetError, match="after a fork"):
            cuda.detect(noise(8, 8))
