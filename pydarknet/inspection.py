"""A look inside a network: what every layer gives for one image."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.labels import read_labels
from pydarknet.darknet.weights import read_weights
from pydarknet.diagnostics import Report
from pydarknet.errors import DarknetError
from pydarknet.files import PathLike, atomic_write
from pydarknet.heads.nms import corners
from pydarknet.loading import Names, class_names
from pydarknet.locate import ModelFiles
from pydarknet.media.draw import draw_boxes
from pydarknet.media.read import load_image
from pydarknet.media.resize import Fit, as_image, prepare
from pydarknet.media.text import drawable
from pydarknet.media.write import save_image
from pydarknet.network import Network


@dataclass(frozen=True)
class Probe:
    """One layer's output for one image."""

    output: FloatArray
    minimum: float
    maximum: float
    mean: float
    norm: float
    seconds: float
    note: str


class Inspection:
    def __init__(self, files: ModelFiles, architecture: Architecture, image: PathLike, letterbox: bool | None) -> None:
        self._files, self._architecture, self._image = files, architecture, Path(image)
        fit: Fit = "letterbox" if (architecture.letterbox if letterbox is None else letterbox) else "stretch"
        if letterbox is None and not architecture.heads:
            fit = "crop"
        self.planes, self._placement = prepare(load_image(image, architecture.input.channels), architecture.size, fit)
        """The image as `detect`, or for a network with no head `classify`, would feed it."""

    def probe(self, backend: str, threads: int | None, allow_long_weights: bool) -> list[Probe]:
        """Run the image, and measure every layer."""
        report, layers = Report(), range(len(self._architecture.layers))
        weights = read_weights(self._files.require_weights(), self._architecture, report, allow_long_weights)
        report.settle()
        network = Network(self._architecture, weights, backend, threads)
        seconds: dict[int, float] = {}
        network.forward(self.planes[None], layers)  # the first run also pays for compiling and for fresh memory
        outputs = network._run(self.planes[None], layers, seconds)
        probes = [_measure(output[0], seconds.get(index, 0.0)) for index, output in enumerate(outputs)]
        for note, is_faulty in (("first infinity", np.isinf), ("first NaN", np.isnan)):
            for index, probe in enumerate(probes):
                if is_faulty([probe.minimum, probe.maximum]).any():
                    probes[index] = replace(probe, note=note)
                    break
        return probes

    def save_truth(self, labels: PathLike, names: Names | None, data: PathLike | None, folder: Path) -> Path:
        """Draw ground-truth boxes on the very pixels that the network is given."""
        report, classes = Report(), self._architecture.classes
        known, truth = class_names(self._files, classes, names, data, report), read_labels(labels, classes, report)
        report.settle()
        canvas, class_ids = load_image(as_image(self.planes)), truth[:, 0].astype(int).tolist()
        xyxy = corners(self._placement.to_canvas(truth[:, 1:])) * np.array(self._architecture.size * 2, np.float32)
        draw_boxes(canvas, xyxy, class_ids, [drawable(known[index], f"class {index}") for index in class_ids])
        return save_image(canvas, folder / f"{self._image.stem}.labels.png", self._image)


def _measure(output: FloatArray, seconds: float) -> Probe:
    with np.errstate(all="ignore"):
        low, high, mean = float(output.min()), float(output.max()), float(output.mean(dtype=np.float64))
        norm = float(np.sqrt(np.square(output, dtype=np.float64).sum()))
    is_dead = low == high and output.size > 1
    return Probe(output, low, high, mean, norm, seconds, "dead: every value is the same" if is_dead else "")


def dump(arrays: Mapping[str, FloatArray], path: Path) -> None:
    """Write named arrays for NumPy (.npz) or MATLAB (.mat)."""
    try:
        with atomic_write(path) as file:
            if path.suffix.lower() == ".mat":
                from scipy.io import savemat

                savemat(file, arrays)
            else:
                np.savez(file, **arrays)  # type: ignore[arg-type]
    except ImportError as error:
        raise DarknetError("writing .mat needs SciPy: pip install 'pydarknet[mat]'. Or write .npz.") from error
    except OSError as error:
        raise DarknetError(f"{path}: cannot be written: {error.strerror}.") from error
