"""Time two typical OpenCV scripts, once with OpenCV 4's Darknet reader and once with pydarknet's.

\b
pip install 'opencv-python<5'
python -m scripts.benchmarks.dropin
"""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from pydarknet.compat import dnn
from pydarknet.darknet.architecture import Architecture
from pydarknet.models.zoo import ZOO
from pydarknet.support.arrays import Image, Size
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from scripts.benchmarks.timing import describe_machine, race

CONFIDENCE = 0.5
NMS = 0.4
_SEEDED_OBJECTNESS = -4.0


def tutorial(reader: Any, cfg: str, weights: str, size: Size, frame: Image) -> Callable[[], list[list[int]]]:
    """Set up the script that most tutorials show, which has a Python loop over every output row."""
    net = reader.readNet(weights, cfg)
    names = [net.getLayerNames()[number - 1] for number in net.getUnconnectedOutLayers()]
    height, width = frame.shape[:2]

    def run() -> list[list[int]]:
        net.setInput(cv2.dnn.blobFromImage(frame, 1 / 255, size, swapRB=True, crop=False))
        boxes = []
        confidences = []
        for output in net.forward(names):
            for detection in output:
                scores = detection[5:]
                confidence = scores[np.argmax(scores)]
                if confidence > CONFIDENCE:
                    x, y, w, h = detection[:4] * (width, height, width, height)
                    boxes.append([int(x - w / 2), int(y - h / 2), int(w), int(h)])
                    confidences.append(float(confidence))
        return [boxes[index] for index in cv2.dnn.NMSBoxes(boxes, confidences, CONFIDENCE, NMS)]

    return run


def detection_model(reader: Any, cfg: str, weights: str, size: Size, frame: Image) -> Callable[[], list[list[int]]]:
    model = reader.DetectionModel(reader.readNet(weights, cfg))
    model.setInputParams(size=size, scale=1 / 255, swapRB=True)
    return lambda: model.detect(frame, CONFIDENCE, NMS)[2]


SCRIPTS = {"tutorial": tutorial, "DetectionModel": detection_model}


def write_quiet_weights(architecture: Architecture, path: Path) -> Path:
    """Write random weights that detect few objects, as trained weights do.

    Ordinary random weights would give every box an objectness of about 0.5.
    """
    floats = np.memmap(write_seeded_weights(architecture, path), "<f4", "r+", offset=20)
    before_heads = [layer.index - 1 for layer in architecture.outputs]
    start = 0
    for blob in architecture.blobs:
        if blob.layer in before_heads and blob.role == "bias":
            floats[start + 4 : start + blob.stored : 5 + architecture.classes] = _SEEDED_OBJECTNESS
        start += blob.stored
    floats.flush()
    return path


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice([*ZOO]))
@click.option(
    "--image",
    type=click.Path(exists=True, dir_okay=False),
    help="Detect objects in this image. The default is 768x576 pixels of noise.",
)
@click.option("--threads", default=2, show_default=True, help="Give each library this many threads.")
@click.option(
    "--runs",
    default=3,
    show_default=True,
    help="Measure this many times. The table shows the run with the median speed-up.",
)
def main(models: tuple[str, ...], image: str | None, threads: int, runs: int) -> None:
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        raise click.ClickException(f"OpenCV {cv2.__version__} has no Darknet reader to compare with. Install OpenCV 4.")
    cv2.setNumThreads(threads)  # pydarknet's reader also follows this setting.
    frame = cv2.imread(image) if image else np.random.default_rng(0).integers(0, 256, (576, 768, 3), np.uint8)
    if frame is None:
        raise click.ClickException(f"{image}: This file is not an image, or it is damaged.")
    print(f"{describe_machine()}. Times are in milliseconds per frame, on {threads} threads.\n")
    print("| Model | Weights | Script | Boxes | pydarknet | OpenCV 4 | Speed-up | Range |\n|---|---|---|" + "--:|" * 5)
    for model in (ZOO[name] for name in models or ("yolo-fastest-1.1", "yolov4-tiny")):
        architecture = architecture_of(model.cfg)
        label = "{}, {}x{} | {}".format(model.name, *architecture.size, "trained" if model.find() else "seeded")
        for title, script in SCRIPTS.items():
            with tempfile.TemporaryDirectory() as folder:
                weights = model.find() or write_quiet_weights(architecture, Path(folder, "seeded.weights"))
                ours = script(dnn, str(model.cfg), str(weights), architecture.size, frame)
                theirs = script(cv2.dnn, str(model.cfg), str(weights), architecture.size, frame)
            np.testing.assert_allclose(ours(), theirs(), atol=1)  # Speed matters only if the boxes agree.
            results = [race({"ours": ours, "theirs": theirs}) for _ in range(runs)]
            ratios = [times["theirs"] / times["ours"] for times in results]
            ratio = statistics.median_low(ratios)
            times = results[ratios.index(ratio)]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            cells = f"{len(ours())} | {times['ours']:.1f} | {times['theirs']:.1f} | **{ratio:.2f}** | {spread}"
            print(f"| {label} | {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
