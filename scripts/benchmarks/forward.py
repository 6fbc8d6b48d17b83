"""Compare the speed of a forward pass in each precision with other engines, and print Markdown tables.

\b
pip install '.[bench]'
python -m scripts.benchmarks.forward
"""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from pydarknet import Network
from pydarknet.diagnose.trials import last_linear_outputs
from pydarknet.engine.options import PRECISIONS
from pydarknet.media.images import load_image
from pydarknet.models.locate import locate
from pydarknet.models.zoo import ZOO
from pydarknet.vision.resizing import prepare
from scripts.benchmarks.other_engines import load_default_engines, load_float32_engines, load_int8_engines
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from scripts.benchmarks.timing import describe_machine, race

TITLES = {
    "float32": "float32, against others in float32",
    "int16": "int16, against others' default settings",
    "int8": "int8, against others in int8",
}


@dataclass(frozen=True)
class Measurement:
    runs: list[dict[str, float]]
    """The milliseconds that each engine took in each run. pydarknet's entries are named after their precision."""
    errors: dict[str, float]
    rivals: dict[str, list[str]]
    """The names of the other engines with which each precision is compared."""

    def best_rival(self, precision: str, times: dict[str, float]) -> str:
        return min(self.rivals[precision], key=times.__getitem__)

    def speed_ups(self, precision: str) -> list[float]:
        return [times[self.best_rival(precision, times)] / times[precision] for times in self.runs]

    def row(self, precision: str) -> list[str]:
        """Return the table cells for the run with the median speed-up."""
        ratios = self.speed_ups(precision)
        median = statistics.median_low(ratios)
        times = self.runs[ratios.index(median)]
        rival = self.best_rival(precision, times)
        over_float32 = statistics.median_low(each["float32"] / each[precision] for each in self.runs)
        return [
            f"{times[precision]:.1f}",
            f"{rival.removesuffix(' int8').removesuffix(' default')} {times[rival]:.1f}",
            f"**{median:.2f}**",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            f"{over_float32:.2f}",
            *(f"{self.errors[name]:.0e}" if name in self.errors else "-" for name in (precision, rival)),
        ]


def measure(
    cfg: Path, weights: Path, size: tuple[int, int], threads: int, runs: int, photo: Path | None
) -> Measurement:
    ours = {name: Network.load(cfg, weights, size, threads=threads, precision=name) for name in PRECISIONS}
    x = np.random.default_rng(0).random((1, *ours["float32"].architecture.input), np.float32)
    if photo:
        x = prepare(load_image(photo, x.shape[1]), size, "stretch")[0][None]
    plain = load_float32_engines(cfg, weights, x, threads)
    default = load_default_engines(cfg, weights, x, threads)
    int8 = load_int8_engines(cfg, weights, x, threads)
    others = plain | default | int8
    outputs = {name: last_linear_outputs(network, x) for name, network in ours.items()}
    outputs |= {name: np.concatenate([y.ravel() for y in run()]) for name, run in others.items() if name != "OpenCV 4"}
    exact = last_linear_outputs(Network.load(cfg, weights, size, "reference"), x).astype(np.float64)
    errors = {name: float(np.sqrt(np.square(y - exact).sum() / np.square(exact).sum())) for name, y in outputs.items()}
    for name in ("float32", *plain):  # Speed matters only if the outputs agree.
        assert errors.get(name, 0) < 1e-3, f"{name} does not match the reference back end on {cfg.stem}."
    engines: dict[str, Callable[[], Any]] = {name: partial(network.forward, x) for name, network in ours.items()}
    rivals = {"float32": [*plain], "int16": [*plain, *default], "int8": [*int8]}
    return Measurement([race(engines | others, seconds=0.2, pause=0.15) for _ in range(runs)], errors, rivals)


def print_table(precision: str, results: dict[str, Measurement]) -> None:
    headings = [
        "Model",
        "pydarknet (ms)",
        "Fastest other engine (ms)",
        "Speed-up",
        "Range",
        "Speed-up over pydarknet's float32",
        "pydarknet's error",
        "Other engine's error",
    ]
    print(f"\n{TITLES[precision]}:\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for model, result in results.items():
        print(f"| {' | '.join([model, *result.row(precision)])} |")


def draw_chart(results: dict[str, Measurement], threads: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    for slot, (precision, colour) in enumerate(zip(PRECISIONS, ("#2e4057", "#00798c", "#d1495b"), strict=True)):
        speeds = [statistics.median_low(result.speed_ups(precision)) for result in results.values()]
        bars = axes.bar(
            np.arange(len(results)) + (slot - 1) * 0.28, speeds, 0.26, label=TITLES[precision], color=colour
        )
        axes.bar_label(bars, fmt="%.2f", fontsize=9)
    axes.axhline(1, color="#8d96a3", linestyle="--", linewidth=1)
    axes.set_xticks(range(len(results)), [*results], fontsize=9)
    axes.set_ylabel(f"Speed-up over the fastest\nother engine, on {threads} threads")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(PRECISIONS), frameon=False)
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@click.option("--threads", default=2, show_default=True, help="Give each engine this many threads.")
@click.option(
    "--size",
    metavar="WxH",
    help="Use this input size, in pixels. The default is 320x320 for yolo-fastest, and 416x416 for other models.",
)
@click.option(
    "--runs",
    default=3,
    show_default=True,
    help="Measure this many times. Each row shows the run with the median speed-up.",
)
@click.option(
    "--trained",
    "photo",
    type=click.Path(exists=True, path_type=Path),
    help="Use this image and the trained weights, instead of random input and weights.",
)
@click.option(
    "--chart",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also save a bar chart of the speed-ups to this file.",
)
def main(
    models: tuple[str, ...], threads: int, size: str | None, runs: int, photo: Path | None, chart: Path | None
) -> None:
    results = {}
    print(f"{describe_machine()}. Each engine runs a batch of 1 on {threads} threads.")
    for model in models or [name for name in ZOO if ZOO[name].mirrors]:
        files = locate(model)
        width, height = map(int, (size or ("320x320" if "fastest" in files.cfg.stem else "416x416")).split("x"))
        with tempfile.TemporaryDirectory() as folder:
            seeded = Path(folder, "seeded.weights")
            weights = files.require_weights() if photo else write_seeded_weights(architecture_of(files.cfg), seeded)
            results[files.cfg.stem] = measure(files.cfg, weights, (width, height), threads, runs, photo)
    for precision in PRECISIONS:
        print_table(precision, results)
    if chart:
        draw_chart(results, threads, chart)


if __name__ == "__main__":
    main()
