"""Compiled kernels are right whatever state their cache is in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.helpers.common import ROOT

PROGRAM = """
import sys, numpy as np
from pydarknet.vision.nms import survivors
boxes = np.array([[0, 0, 1, 1], [0, 0, 1, 1.1], [2, 2, 3, 3]], np.float32)
print(survivors(boxes, np.array([3, 2, 1]), np.zeros(3, int), 0.5, None), "numba" in sys.modules)
"""


def start(cache="cache"):
    environment = os.environ | {"PYDARKNET_CACHE": cache}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def run(cache="cache"):
    return start(cache).communicate()[0].strip()


def test_first_runs_at_once_then_a_warm_one_then_a_damaged_cache():
    assert all(process.communicate()[0].startswith("[0 2]") for process in [start() for _ in range(8)])
    assert run() == "[0 2] False"
    [stored] = Path("cache/kernels").glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-50] + bytes(50))
    assert [run(), run()] == ["[0 2] True", "[0 2] False"]


def test_no_writable_folder():
    Path("file").touch()
    output, errors = start("file/cache").communicate()
    assert output.startswith("[0 2]") and "PYDARKNET_CACHE" in errors


def test_changed_source_is_compiled_again():
    shutil.copytree(ROOT / "pydarknet", "pydarknet", ignore=shutil.ignore_patterns("__pycache__"))
    assert run() == "[0 2] True"
    source = Path("pydarknet/engine/cpu/kernels/nms.py")
    source.write_text(source.read_text().replace("keep[b] = not ", "keep[b] = "))
    assert run() == "[0 1 2] True"
