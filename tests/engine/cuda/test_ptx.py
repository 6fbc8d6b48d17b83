"""Compiles every CUDA kernel with the real compiler, which needs no GPU. The simulator does not check types."""

import importlib
import multiprocessing
import pkgutil
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from pydarknet import Detector, Network
from pydarknet.engine.cuda.target import TILES, Gpu
from tests.engine.cuda.test_simulator import CONV, NETWORKS, network_of, noise
from tests.helpers.common import TINY_DETECTOR, extra
from tests.helpers.random_networks import write_model

CAPABILITY = (7, 5)


def compile_everything(folder):
    """Return the name and PTX of each kernel that the test networks launch, and the names of all kernels."""
    import numba
    from numba import cuda

    from pydarknet.engine.cuda import device, kernels, program
    from pydarknet.engine.cuda.kernels.activations import ACTIVATIONS

    compiled = {}

    class Compiler(device.Device):
        """Keeps its arrays on the host, and compiles a kernel in place of running it."""

        def turn(self):
            return nullcontext()

        def empty(self, size, dtype):
            return np.zeros(size, dtype)

        def upload(self, values, into=None):
            return values.flatten()

        def download(self, array):
            return array

        def run(self, launch, arena):
            if launch.kernel not in compiled:
                types = tuple(map(numba.typeof, (arena, *launch.arguments)))
                compiled[launch.kernel], _ = cuda.compile_ptx(launch.kernel.dispatcher.py_func, types, cc=CAPABILITY)

    def forward(sections, tile=TILES[-1]):
        program.open_device = lambda: Compiler(Gpu(1, tiles=(tile,)))
        Network.load(network_of(sections, folder), backend="cuda").forward(np.zeros((1, 3, 4, 6), np.float32))

    cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
    for tile in TILES:
        forward(f"{CONV} filters=8", tile)
    for sections in (*NETWORKS.values(), "[local] filters=2 size=3 activation=leaky"):
        forward(sections)
    gaussian = TINY_DETECTOR.replace("[yolo]", "[Gaussian_yolo]").replace("=24", "=36")
    for text in (TINY_DETECTOR + "new_coords=1", gaussian):
        Detector(write_model(folder, text), backend="cuda").detect(noise(5, 5))

    ptx = [(kernel.name.partition("-")[0], code) for kernel, code in compiled.items()]
    for name, function in ACTIVATIONS.items():
        ptx.append((name, cuda.compile_ptx(function.py_func, (numba.float32,), device=True, cc=CAPABILITY)[0]))
    modules = [
        importlib.import_module(f"{kernels.__name__}.{each.name}") for each in pkgutil.iter_modules(kernels.__path__)
    ]
    sources = "".join(Path(module.__file__).read_text() for module in modules)
    return ptx, {*re.findall(r"@kernel\ndef (\w+)", sources), *ACTIVATIONS}


def test_every_kernel_compiles_to_float32_code_that_stays_in_registers(tmp_path):
    extra("cuda.bindings")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        ptx, kernels = pool.submit(compile_everything, tmp_path).result()
    assert {name for name, _ in ptx} == kernels
    assert [name for name, code in ptx if ".f64" in code] == []
    assert [name for name, code in ptx if "ld.local" in code] == []
