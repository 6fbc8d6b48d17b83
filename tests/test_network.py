import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pydarknet import DarknetError, Detector, Network
from pydarknet.darknet import on_disk
from pydarknet.graph import budget
from tests.helpers.cases import LAYER_CASES, Case
from tests.helpers.random_networks import assert_close


def noise(height=64, width=64, seed=0):
    return np.random.default_rng(seed).random((1, 3, height, width), np.float32)


def test_outputs_belong_to_the_caller(tiny):
    network = Network.load(tiny.cfg)
    first = network.forward(noise(), [0, 0, -1])
    kept = [output.copy() for output in first]
    network.forward(noise(seed=1), [0, 0, -1])
    assert all(output.flags.c_contiguous and output.flags.owndata for output in first)
    np.testing.assert_equal(first, kept)


def test_any_float_array_in_any_order(tiny):
    network = Network.load(tiny.cfg)
    x = noise()
    np.testing.assert_equal(network.forward(np.asfortranarray(x, np.float64)), network.forward(x))


def test_other_sizes_need_no_files_and_no_packing(tiny, monkeypatch):
    network = Network.load(tiny.cfg)
    x = noise(136, 200)
    expected = Network.load(tiny.cfg, size=(200, 136), backend="reference").forward(x)
    network.forward(noise())
    tiny.weights.unlink()
    monkeypatch.setattr(network.engine.backend.packs, "weights", {})
    assert_close(network.forward(x), expected)
    wider = network.resized((200, 136))
    assert (wider.size, network.size) == ((200, 136), (64, 64))
    assert_close(wider.forward(x), expected)


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="weights stay in memory on this system")
def test_large_weights_stay_on_disk(tiny, monkeypatch):
    expected = Network.load(tiny.cfg).forward(noise())
    monkeypatch.setattr(budget, "_LARGE_WEIGHTS", 0)
    monkeypatch.setattr(on_disk, "_LARGE_ARRAY", 100)
    data = tiny.weights.read_bytes()
    deleted = Network.load(tiny.cfg)
    tiny.weights.unlink()
    tiny.weights.write_bytes(data)
    overwritten = Network.load(tiny.cfg)
    tiny.weights.write_bytes(data[:-4])
    np.testing.assert_equal(deleted.forward(noise()), expected)
    np.testing.assert_equal(pickle.loads(pickle.dumps(deleted)).forward(noise()), expected)
    with pytest.raises(DarknetError, match="overwritten"):
        overwritten.forward(noise())


def test_connected_layer_fixes_the_size(tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == "classifier-connected"))
    with pytest.raises(DarknetError, match=r"\[connected\]\) depend on the size"):
        Network.load(case.cfg, case.write_weights(tmp_path)).forward(noise())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda network: network.forward(noise()[0]), r"shape \(batch, 3"),
        (lambda network: network.forward(noise()[:, :2]), r"shape \(batch, 3"),
        (lambda network: network.forward(noise().astype(np.uint8)), "it is uint8"),
        (lambda network: network.forward(noise(60, 60)), "nearest sizes that work"),
        (lambda network: network.forward(noise(), [7]), "layers 0 to 6"),
        (lambda network: network.resized(0), "above 0"),
    ],
)
def test_bad_arguments(tiny, call, message):
    with pytest.raises(DarknetError, match=message):
        call(Network.load(tiny.cfg))


@pytest.mark.parametrize("setting", [{"backend": "tpu"}, {"threads": 0}, {"size": (1, 2, 3)}])
def test_bad_settings(tiny, setting):
    with pytest.raises(DarknetError):
        Network.load(tiny.cfg, **setting)


def test_many_threads_at_once(tiny):
    network = Network.load(tiny.cfg, threads=2)
    inputs = [noise(128, 128, seed) for seed in range(8)] * 30
    with ThreadPoolExecutor(6) as pool:
        results = [*pool.map(network.forward, inputs)]
    np.testing.assert_equal(results, [*map(network.forward, inputs)])


def test_pickle_needs_no_files(tiny, photo):
    detector = Detector(tiny.cfg)
    expected = detector.detect(photo)
    pickled = pickle.dumps(detector)
    tiny.cfg.unlink()
    tiny.weights.unlink()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.apply(pickle.loads(pickled).detect, [photo])
    assert [*found] == [*expected] != []


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_use_after_fork(tiny):
    network = Network.load(tiny.cfg, threads=2)
    context = multiprocessing.get_context("fork")
    expected = network.forward(noise())
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(network.forward(noise())))
    child.start()
    np.testing.assert_equal(answers.get(timeout=60), expected)
    child.join()
