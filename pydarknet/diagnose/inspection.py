"""A look inside a network: what every layer gives for one image."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.weights import read_weights
from pydarknet.data.labels import read_labels
from pydarknet.engine.backend import LayerTimes
from pydarknet.engine.engine import Engine
from pydarknet.engine.options import EngineOptions
from pydarknet.errors import DarknetError
from pydarknet.media.drawing import draw_boxes
from pydarknet.media.images import load_image
from pydarknet.media.labels import Label
from pydarknet.media.lettering import drawable
from pydarknet.media.saving import save_image
from pydarknet.models.load import ModelSpec, class_names
from pydarknet.models.locate import ModelFiles
from pydarknet.support.arrays import FloatArray
from pydarknet.support.diagnostics import Report
from pydarknet.support.ownership import OwnFile
from pydarknet.support.reading import PathLike
from pydarknet.vision.boxes import xywh_to_xyxy
from pydarknet.vision.fitting import as_image, choose_fit, prepare

_ANOTHER_DUMP = "Choose another --dump"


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
    def __init__(
        self,
        spec: ModelSpec,
        files: ModelFiles,
        architecture: Architecture,
        image: PathLike,
        letterbox: bool | None,
        resize: str,
    ) -> None:
        self._spec = spec
        self._files = files
        self._architecture = architecture
        self._image = Path(image)
        pixels = load_image(image, architecture.input.channels)
        self.planes, self._placement = prepare(pixels, architecture.size, choose_fit(architecture, letterbox), resize)
        """The image as `detect`, or for a network with no head `classify`, would feed it."""

    def probe(self, options: EngineOptions) -> list[Probe]:
        """Run the image, and measure every layer."""
        architecture = self._architecture
        report = Report()
        weights = read_weights(self._files.require_weights(), architecture, report, self._spec.allow_long_weights)
        report.emit()
        engine = Engine(architecture, weights, options)
        nodes = architecture.nodes_of(range(len(architecture.layers)))
        engine.forward(self.planes[None], nodes)  # the first run also pays for compiling and for fresh memory
        seconds = LayerTimes(float)
        outputs = engine.forward(self.planes[None], nodes, seconds)
        probes = [_measure(output[0], seconds[index]) for index, output in enumerate(outputs)]
        for note, is_faulty in (("first infinity", np.isinf), ("first NaN", np.isnan)):
            for index, probe in enumerate(probes):
                if is_faulty([probe.minimum, probe.maximum]).any():
                    probes[index] = replace(probe, note=note)
                    break
        return probes

    def save_truth(self, labels: PathLike, folder: Path) -> Path:
        """Draw ground-truth boxes on the very pixels that the network is given."""
        report = Report()
        names = class_names(self._spec, self._files, self._architecture.classes, report)
        truth = read_labels(labels, self._architecture.classes, report)
        report.emit()
        canvas = load_image(as_image(self.planes))
        class_ids = truth.class_id.tolist()
        xyxy = xywh_to_xyxy(self._placement.to_canvas(truth.xywh)) * np.array(self._architecture.size * 2, np.float32)
        texts = [Label(drawable(names[index], f"class {index}"), str(index)) for index in class_ids]
        draw_boxes(canvas, xyxy, class_ids, texts)
        return save_image(canvas, folder / f"{self._image.stem}.labels.png", self._image)


def _measure(output: FloatArray, seconds: float) -> Probe:
    with np.errstate(all="ignore"):
        low = float(output.min())
        high = float(output.max())
        mean = float(output.mean(dtype=np.float64))
        norm = float(np.sqrt(np.square(output, dtype=np.float64).sum()))
    is_dead = low == high and output.size > 1
    return Probe(output, low, high, mean, norm, seconds, "dead: every value is the same" if is_dead else "")


def dump_arrays(arrays: Mapping[str, FloatArray], path: Path) -> None:
    """Write named arrays for NumPy (.npz) or MATLAB (.mat)."""
    try:
        with OwnFile(path, _ANOTHER_DUMP, _is_dump).writing() as file:
            if path.suffix.lower() == ".mat":
                from scipy.io import savemat

                savemat(file, arrays)
            else:
                np.savez(file, **arrays)  # type: ignore[arg-type]
    except ImportError as error:
        raise DarknetError("writing .mat needs SciPy: pip install 'pydarknet[mat]'. Or write .npz.") from error


def _is_dump(path: Path) -> bool:
    """Whether a file holds the arrays that a dump does, and no others."""
    try:
        if path.suffix.lower() == ".mat":
            from scipy.io import whosmat

            names = [name for name, *_ in whosmat(path)]
        else:
            with np.load(path) as arrays:
                names = arrays.files
    except ImportError:
        raise
    except Exception:  # each reader has errors of its own, and any of them means that it is not ours
        return False
    return bool(re.fullmatch(r"input( layer_\d+)+", " ".join(names)))
