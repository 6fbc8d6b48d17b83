"""Runs the real numba-cuda on a stand-in driver, which records what a GPU would be asked to do."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pydarknet import DarknetError, Detector, Network
from tests.engine.cuda.test_simulator import NETWORKS, network_of, noise
from tests.helpers.common import TINY_DETECTOR
from tests.helpers.ptx.emulator import launch_hook
from tests.helpers.random_networks import write_model

ON_LAUNCH = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_uint), ctypes.POINTER(ctypes.c_void_p)
)


def setting(name):
    return ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), name)


def launches_beside_numbas(folder):
    """Return the shape and parameters that the driver got for each launch, from us and from Numba."""
    from pydarknet.engine.cuda.device import Device

    seen = []
    widths = []
    prepare = Device._prepare

    @ON_LAUNCH
    def note(_function, shape, parameters):
        seen.append((shape[:6], [ctypes.string_at(parameters[at], width) for at, width in enumerate(widths)]))
        return 0

    def prepare_both(device, launch, arguments):
        ours = prepare(device, launch, arguments)
        kernel = launch.kernel.dispatcher.specialize(*arguments)
        [ptx] = kernel.inspect_asm().values()
        declared = re.search(r"\.entry[^)]*", ptx)[0]
        sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", declared)]

        def both():
            widths[:] = sizes
            ours()
            kernel[launch.grid, launch.threads](*arguments)

        return both

    with launch_hook(note), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Device, "_prepare", prepare_both)
        for sections in NETWORKS.values():
            network = Network.load(network_of(sections, folder), backend="cuda")
            for images in (1, 3, 1):  # the arena grows, and so moves
                network.forward(np.zeros((images, 3, 4, 6), np.float32))
        Detector(write_model(folder, TINY_DETECTOR), backend="cuda").detect(noise(5, 5))
    return seen[::2], seen[1::2]


def test_a_prepared_launch_is_numbas_own_byte_for_byte(on_driver, tmp_path):
    ours, numbas = on_driver(launches_beside_numbas, tmp_path)
    assert ours == numbas
    assert len(ours) > 100 and all(len(parameters) > 7 for *_, parameters in ours)


def preparations(cfg):
    """Return how many launches each call prepares. The last call comes from another thread."""
    from pydarknet.engine.cuda import device

    made = []
    prepare = device.prepare
    network = Network.load(cfg, backend="cuda")

    def count(images):
        made.clear()
        network.forward(np.zeros((images, 3, 64, 64), np.float32))
        return len(made)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(device, "prepare", lambda *arguments: made.append(1) or prepare(*arguments))
        return [count(1), count(1), count(2), count(1), pool.submit(count, 1).result()]


def test_layers_are_prepared_once_for_each_arena(on_driver, tiny):
    first, *later = on_driver(preparations, tiny.cfg)
    copies = 2  # in and out
    assert first > copies
    assert later == [copies, first, first, copies]


def test_a_second_process_compiles_nothing_unless_the_cache_is_damaged(driver_environment, tmp_path):
    cfg = network_of("[maxpool] size=2", tmp_path)
    forward = f"pydarknet.Network.load({str(cfg)!r}, backend='cuda').forward(numpy.zeros((1, 3, 4, 6), 'f4'))"
    no_compiler = "numba.cuda.dispatcher._Kernel.__init__ = None"

    def run(setup=""):
        code = f"import numba.cuda, numpy, pydarknet\n{setup}\n{forward}"
        environment = os.environ | driver_environment | {"PYDARKNET_CACHE": "cache"}
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True).returncode

    assert (run(), run(no_compiler)) == (0, 0)
    [kernel] = Path("cache").glob("kernels/*/pool-max.o")
    assert b"\0\x7fELF" in kernel.read_bytes()
    kernel.write_bytes(kernel.read_bytes()[:-1])
    assert (run(no_compiler), run()) == (1, 0)


def failure(cfg, what, code):
    from cuda.core import CUDAError

    from pydarknet.engine.cuda.device import open_device

    with pytest.raises(DarknetError) as caught:
        if what == "cuda.core":
            with open_device().turn():
                raise CUDAError(code)
        setting(what).value = code
        try:
            Detector(cfg, backend="cuda").detect(noise(5, 5))
        finally:
            setting(what).value = 0
    return str(caught.value)


@pytest.mark.parametrize(
    ("what", "code", "message"),
    [
        ("launch_status", 701, "The GPU failed: [701] a launch failed with CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES."),
        ("launch_status", 2, "too little free memory"),
        ("memory_status", 2, "too little free memory"),
        ("cuda.core", "CUDA_ERROR_INVALID_IMAGE: bad", "The GPU failed: CUDA_ERROR_INVALID_IMAGE: bad."),
        ("cuda.core", "CUDA_ERROR_OUT_OF_MEMORY: full", "too little free memory"),
    ],
)
def test_a_drivers_error_is_one_message(what, code, message, on_driver, tiny):
    assert message in on_driver(failure, tiny.cfg, what, code)
