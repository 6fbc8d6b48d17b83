"""Time a forward pass beside ONNX Runtime, OpenVINO, ncnn and OpenCV 4, and print a Markdown table.

pip install '.[bench]' 'opencv-python<5'
python -m scripts.benchmarks.forward
"""

import statistics
import tempfile
from pathlib import Path

import click
import numpy as np

from pydarknet import Network
from pydarknet.models.zoo import BUNDLED_MODEL, ZOO
from scripts.benchmarks.peers import load_peers
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from scripts.benchmarks.timing import describe_machine, race

ENGINES = {
    "pydarknet": "pydarknet",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "opencv4": "OpenCV 4",
}


def measure(cfg: Path, size: tuple[int, int], threads: int, runs: int) -> list[dict[str, float]]:
    architecture = architecture_of(cfg, size)
    x = np.random.default_rng(0).random((1, *architecture.input), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        weights = write_seeded_weights(architecture, Path(folder, "seeded.weights"))
        network = Network.load(cfg, weights, size, threads=threads)
        peers = load_peers(cfg, weights, x, threads)
        # A fast wrong answer counts for nothing.
        check = Network.load(cfg, weights, size).forward(x, [layer.index - 1 for layer in architecture.outputs])
    for name in peers.keys() - {"opencv4"}:
        for ours, theirs in zip(check, peers[name](), strict=True):
            assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(ours), f"{name} disagrees on {cfg.stem}"
    return [race({"pydarknet": lambda: network.forward(x), **peers}) for _ in range(runs)]


def speed_up(times: dict[str, float]) -> float:
    return min(time for name, time in times.items() if name != "pydarknet") / times["pydarknet"]


def draw_chart(rows: dict[str, dict[str, float]], threads: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    colours = ("#d1495b", "#2e4057", "#00798c", "#8d96a3", "#edae49")
    for slot, ((engine, label), colour) in enumerate(zip(ENGINES.items(), colours, strict=True)):
        speeds = [speed_up(times) * times["pydarknet"] / times.get(engine, np.inf) for times in rows.values()]
        bars = axes.bar(np.arange(len(rows)) + (slot - 2) * 0.17, speeds, 0.16, label=label, color=colour)
        if engine == "pydarknet":
            axes.bar_label(bars, fmt="%.2f")
    axes.set_xticks(range(len(rows)), [*rows], fontsize=9)
    axes.set_ylabel(f"Speed on {threads} threads; the fastest peer is 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(ENGINES), frameon=False)
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@click.option("--threads", default=2, show_default=True)
@click.option("--size", metavar="WxH", help="Default: 320x320 for yolo-fastest, else 416x416.")
@click.option("--runs", default=3, show_default=True, help="The table shows the run with the median speed-up.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Also draw the table, to this file.")
def main(models: tuple[str, ...], threads: int, size: str | None, runs: int, chart: Path | None) -> None:
    rows = {}
    print(f"{describe_machine()}. Milliseconds, float32, batch 1, {threads} threads.\n")
    print(f"| Model | {' | '.join(ENGINES.values())} | Speed-up | Range |\n|---|{'--:|' * (len(ENGINES) + 2)}")
    for model in models or [name for name in ZOO if name != BUNDLED_MODEL]:
        cfg = ZOO[model].cfg if model in ZOO else Path(model)
        width, height = map(int, (size or ("320x320" if "fastest" in cfg.stem else "416x416")).split("x"))
        results = measure(cfg, (width, height), threads, runs)
        ratios = [*map(speed_up, results)]
        times = rows[cfg.stem] = results[ratios.index(statistics.median_low(ratios))]
        cells = " | ".join(f"{times[name]:.1f}" if name in times else "-" for name in ENGINES)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {cfg.stem}, {width}x{height} | {cells} | **{speed_up(times):.2f}** | {spread} |", flush=True)
    if chart:
        draw_chart(rows, threads, chart)


if __name__ == "__main__":
    main()
