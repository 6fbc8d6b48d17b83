"""Random weights that keep activations at a realistic scale, for benchmarks and tests that need no trained model."""

from math import prod
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.models.load import read_architecture
from pydarknet.models.locate import locate
from pydarknet.support.arrays import FloatArray
from pydarknet.support.diagnostics import Report


def architecture_of(cfg: Path, size: tuple[int, int] | None = None) -> Architecture:
    report = Report()
    architecture = read_architecture(locate(cfg), size, report)
    assert architecture, report.errors
    return architecture


def write_seeded_weights(architecture: Architecture, path: Path, seed: int = 0) -> Path:
    random = np.random.default_rng(seed)
    with path.open("wb") as file:
        file.write(np.array([0, 2, 5, 0, 0], "<i4").tobytes())
        for blob in architecture.blobs:
            values: FloatArray = 2 * random.random(blob.stored, np.float32) - 1
            if blob.role in ("scale", "variance"):
                values = 1 + values / 4
            else:
                values *= (3 / prod(blob.shape[1:])) ** 0.5 if len(blob.shape) > 1 else 0.2
            file.write(values.astype("<f4").tobytes())
    return path
