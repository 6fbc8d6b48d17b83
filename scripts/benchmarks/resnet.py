"""Convert one of timm's trained ResNets to Darknet files, to measure each precision on a real dense network.

python -m scripts.benchmarks.resnet FOLDER [timm/resnet18.a1_in1k]
"""

import os
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path

import click
import numpy as np

from pydarknet.support.arrays import FloatArray

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Converter:
    def __init__(self, tensors: Mapping[str, FloatArray]) -> None:
        self._tensors = tensors
        self.sections: list[str] = []
        self.arrays: list[FloatArray] = []
        self._linear(np.diag(1 / _DEVIATION), -_MEAN / _DEVIATION)
        self._conv("conv1", "bn1", 2, "relu")
        self.sections.append("[maxpool] size=3 stride=2")
        for stage in range(1, 5):
            for block in takewhile(self._has, (f"layer{stage}.{index}.conv1" for index in count())):
                self._block(block.removesuffix(".conv1"), 2 if stage > 1 and ".0." in block else 1)
        self.sections.append("[avgpool]")
        self._linear(tensors["fc.weight"], tensors["fc.bias"])
        self.sections.append("[softmax]")

    def _has(self, conv: str) -> bool:
        return f"{conv}.weight" in self._tensors

    def _block(self, name: str, stride: int) -> None:
        skipped = len(self.sections) - 1
        depth = 3 if self._has(f"{name}.conv3") else 2
        for step in range(1, depth + 1):
            activation = "linear" if step == depth else "relu"
            self._conv(f"{name}.conv{step}", f"{name}.bn{step}", stride if step == depth - 1 else 1, activation)
        if self._has(f"{name}.downsample.0"):
            self.sections.append(f"[route] layers={skipped}")
            skipped += depth
            self._conv(f"{name}.downsample.0", f"{name}.downsample.1", stride, "linear")
        self.sections.append(f"[shortcut] from={skipped} activation=relu")

    def _conv(self, conv: str, norm: str, stride: int, activation: str) -> None:
        filters = self._tensors[f"{conv}.weight"]
        keys = f"filters={len(filters)} size={filters.shape[2]} stride={stride} activation={activation}"
        self.sections.append(f"[convolutional] batch_normalize=1 pad=1 {keys}")
        self.arrays += [self._tensors[f"{norm}.{part}"] for part in ("bias", "weight", "running_mean", "running_var")]
        self.arrays.append(filters)

    def _linear(self, matrix: FloatArray, bias: FloatArray) -> None:
        self.sections.append(f"[convolutional] filters={len(matrix)} size=1 activation=linear")
        self.arrays += [bias, matrix]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("model", default="timm/resnet18.a1_in1k")
def main(folder: Path, model: str) -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    converted = Converter(load_file(hf_hub_download(model, "model.safetensors")))
    folder.mkdir(parents=True)
    text = " ".join(["[net] width=224 height=224 channels=3", *converted.sections])
    (folder / "resnet.cfg").write_text(text.replace(" ", "\n") + "\n")
    header = np.array([0, 2, 5, 0, 0], "<i4")
    (folder / "resnet.weights").write_bytes(b"".join(array.tobytes() for array in (header, *converted.arrays)))


if __name__ == "__main__":
    main()
