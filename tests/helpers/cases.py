"""A conformance case: a cfg, the recipe for its seeded weights and input, and what Darknet computed."""

from pathlib import Path

import numpy as np

TOLERANCE = 1e-4  # root-mean-square error over a layer's samples, relative to the layer's own RMS
CHUNK = 1 << 14
LAYER_CASES = sorted((Path(__file__).parent.parent / "recorded" / "layers").glob("*.npz"))


def draw(random, count, low, high):
    return random.uniform(low, high, int(count)).astype("<f4")


class Case:
    def __init__(self, path):
        self.name = path.stem
        self.cfg = path.with_suffix(".cfg")
        with np.load(path) as file:
            self.data = dict(file)
        self.shapes = [tuple(shape) for shape in self.data["shapes"].tolist()]
        self.outputs = self.data["outputs"].tolist()
        self.layers = np.flatnonzero(self.data["rms"]).tolist()  # all but [cost], which computes nothing
        self.size = tuple(self.data["input"].tolist()[:0:-1])

    def write_weights(self, folder):
        random = np.random.RandomState(int(self.data["seed"]))
        path = folder / f"{self.name}.weights"
        with path.open("wb") as file:
            file.write(np.array([0, 2, 5, 0, 0], "<i4").tobytes())
            for count, low, high in self.data["blobs"]:
                for start in range(0, int(count), CHUNK):  # small arrays stay in the processor's cache
                    file.write(draw(random, min(count - start, CHUNK), low, high))
        return path

    def input(self):
        random = np.random.RandomState(int(self.data["seed"]) + 1)
        shape = self.data["input"]
        return draw(random, shape.prod(), 0, 1).reshape(1, *shape)

    def check(self, layers, outputs):
        for layer, output in zip(layers, outputs, strict=True):
            assert output.shape == (1, *self.shapes[layer]), f"layer {layer}"
            start, stop = self.data["offsets"][layer : layer + 2]
            flat = output.ravel().astype(np.float64)
            if flat.size > stop - start:
                flat = flat[np.random.RandomState(flat.size % 2**32).randint(0, flat.size, stop - start, np.int64)]
            error = np.sqrt(np.mean((flat - self.data["samples"][start:stop]) ** 2)) / self.data["rms"][layer]
            assert error < TOLERANCE, f"layer {layer}"


def assert_same_boxes(found, expected, threshold, tolerance=1e-3):
    """Rows of class, score and box match one to one. A score within 1e-4 of the threshold may be on one side only."""
    found, expected = np.reshape(found, (-1, 6)), np.reshape(expected, (-1, 6))
    for row in expected:
        gaps = (np.abs(found - row) / np.maximum(np.abs(row), 1)).max(axis=1) + (found[:, 0] != row[0])
        if len(gaps) and gaps.min() < tolerance:
            found = np.delete(found, gaps.argmin(), axis=0)
        else:
            assert row[1] < threshold + 1e-4, f"missing {row}"
    assert all(row[1] < threshold + 1e-4 for row in found), f"extra {found}"
