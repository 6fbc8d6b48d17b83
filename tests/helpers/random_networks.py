"""Seeded random networks, with odd sizes and channel counts and layers that are read many times."""

import random

import numpy as np

from pydarknet.darknet.cfg import parse_config
from pydarknet.darknet.lowering import lower
from pydarknet.darknet.weights import read_weights
from pydarknet.support.diagnostics import Report
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights


def _section(rng, layers, channels, activations):
    def earlier():
        return rng.randrange(max(layers - 6, 0), max(layers, 1))

    conv = f"[convolutional] batch_normalize={rng.randrange(2)} activation={rng.choice(activations)}"
    filters = rng.choice([1, 3, 8, 13, 16, 24, 32, 40, 64, 72, 100, 130])
    stride = rng.choice([1, 1, 1, 2])
    padding = rng.randrange(3)
    groups = rng.randint(2, 4)
    return rng.choice(
        [
            f"{conv} filters={filters}",
            f"[convolutional] activation=linear filters={rng.choice([5, 40])}\n{conv} filters={filters}",
            f"{conv} filters={channels} size=3 pad=1\n[shortcut] from={layers - 1}",
            f"{conv} filters={filters} size=3 stride={stride} pad=1",
            f"{conv} filters={filters} size=3 stride={stride} padding={padding}",
            f"{conv} filters={filters} size={rng.randint(1, 5)} stride_x={rng.randint(1, 3)} padding={padding}",
            f"{conv} filters={filters} size=3 pad=1 dilation={rng.randint(2, 3)}",
            f"{conv} filters={channels} groups={channels} size={rng.choice([3, 3, 5])} stride={stride} pad=1",
            f"{conv} filters={channels} groups={channels} size=3 pad=1\n[shortcut] from={layers - 1}",
            f"{conv} filters={rng.choice([6, 12, 24, 48])} groups={groups} size={rng.choice([1, 3])} pad=1",
            f"[{rng.choice(['maxpool', 'local_avgpool'])}] size={rng.randint(2, 5)} stride={stride}",
            f"[route] layers={','.join(str(earlier()) for _ in range(rng.randint(1, 4)))}",
            f"[route] layers=-1,{earlier()}",
            f"[route] layers={earlier()} groups=2 group_id={rng.randrange(2)}",
            f"[shortcut] from={earlier()} activation={rng.choice(activations)}",
            f"[sam] from={earlier()}",
            "[avgpool]\n[scale_channels] from=-2",
            "[upsample] stride=2",
            rng.choice(["[batchnorm]", "[reorg3d] stride=2", "[dropout]", "[activation] activation=tanh"]),
        ]
    ).replace(" ", "\n")


def random_network(seed, folder, activations=("leaky",), layers=14):
    """An architecture, its weights, and an input."""
    rng = random.Random(seed)
    channels = rng.choice([1, 3, 3, 5, 20])
    text = f"[net]\nwidth={rng.randint(1, 45)}\nheight={rng.randint(1, 45)}\nchannels={channels}\n"
    architecture = None
    count = 0
    while count < layers:
        longer = text + _section(rng, count, channels, activations) + "\n"
        report = Report()
        candidate = lower(parse_config(longer.splitlines(), "random.cfg", report), None, report)
        if (
            not report.errors
            and candidate.layers[-1].shape.size < 200_000
            and candidate.layers[-1].shape.channels < 300
        ):
            text = longer
            architecture = candidate
            count = len(candidate.layers)
            channels = candidate.layers[-1].shape.channels
    weights = read_weights(write_seeded_weights(architecture, folder / "random.weights", seed), architecture, Report())
    return architecture, weights, np.random.default_rng(seed).random((1, *architecture.input), np.float32)


def write_model(folder, text):
    cfg = folder / "model.cfg"
    cfg.write_text(text)
    write_seeded_weights(architecture_of(cfg), cfg.with_suffix(".weights"))
    return cfg


def assert_close(outputs, expected, tolerance=1e-4):
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        assert got.shape == want.shape
        assert np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want) + 1e-6, f"output {index}"
