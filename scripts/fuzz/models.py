"""The rule that fuzzing checks: any bytes that are given as a model must either run or raise a DarknetError."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from pydarknet import DarknetError, DarknetWarning, Detector, Network
from pydarknet.diagnose.validation import examine
from pydarknet.models.load import ModelSpec
from scripts.benchmarks.seeded import write_seeded_weights

_MOST_FLOATS = 200_000  # Larger networks are validated but not run, to keep each trial short.
_MOST_FLOPS = 20_000_000


def try_model(folder: Path, cfg_bytes: bytes, weights_patch: bytes, backend: str) -> bool:
    """Try to load and run a model, and return whether it ran.

    `weights_patch` damages a weights file that matches the cfg. Its first byte sets an offset, its second byte sets
    the file's new length, and its other bytes are written at the offset.
    """
    cfg = folder / "model.cfg"
    weights = folder / "trial.weights"
    cfg.write_bytes(cfg_bytes)
    architecture = examine(ModelSpec(cfg)).architecture
    if architecture is None:
        return False
    floats = sum(node.shape.size for node in architecture.nodes) + sum(blob.size for blob in architecture.blobs)
    if floats > _MOST_FLOATS or architecture.bflops * 1e9 > _MOST_FLOPS:
        return False
    data = bytearray(write_seeded_weights(architecture, weights).read_bytes())
    if len(weights_patch) > 2:
        start = len(data) * weights_patch[0] ** 2 >> 16
        data[start : start + len(weights_patch) - 2] = weights_patch[2:]
        weights.write_bytes(data[: len(data) * weights_patch[1] // 64])
    with warnings.catch_warnings(), suppress(DarknetError):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DarknetWarning)
        Network.load(cfg, weights, backend=backend).forward(np.ones((1, *architecture.input), np.float32))
        Detector(cfg, weights, backend=backend).detect(np.full((9, 13, 3), 99, np.uint8))
        return True
    return False
