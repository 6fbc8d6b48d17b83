"""A whole training run: check everything, then step, report and save until the schedule ends."""

import hashlib
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.names import read_names
from pydarknet.darknet.weights import write_weights
from pydarknet.data.dataset import Dataset
from pydarknet.data.forms import open_dataset
from pydarknet.errors import ArgumentError, DarknetError, ImageError
from pydarknet.media.images import load_image
from pydarknet.models.load import read_architecture
from pydarknet.models.locate import locate
from pydarknet.models.zoo import ZOO
from pydarknet.support.arrays import Size
from pydarknet.support.diagnostics import Report
from pydarknet.support.progress import progress_bar
from pydarknet.support.reading import read_lines
from pydarknet.support.system import usable_cores
from pydarknet.train.checkpoints import RunFolder
from pydarknet.train.objectives import image_classes, with_folder_names
from pydarknet.train.recipe import Recipe, read_recipe
from pydarknet.train.start import edited_cfg, first_weights, lowered
from pydarknet.train.trainer import State, Trainer
from pydarknet.vision.boxes import Labels

_SAVE_SECONDS = 30
_SAVE_STEPS = 100
_log = logging.getLogger("pydarknet")


@dataclass(frozen=True)
class Settings:
    """The options of `pydarknet train`. None leaves a setting to the cfg."""

    weights: str | None = None
    names: str | None = None
    size: Size | None = None
    letterbox: bool | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    freeze: int = 0
    seed: int = 0
    resume: bool = False
    threads: int | None = None


def train(source: str, model: str, folder: Path, settings: Settings) -> Path:
    """Train, and return the final weights. The cfg and names that go with them are beside them."""
    files = locate(model, find_weights=False)
    report = Report()
    cfg = files.cfg
    original = read_architecture(files, settings.size, report)
    report.emit()
    assert original
    dataset = open_dataset(source, "train")
    dataset = dataset if original.heads or settings.names else with_folder_names(dataset)
    names = _class_names(dataset, original, cfg, settings.names)
    letterbox = original.letterbox if settings.letterbox is None else settings.letterbox
    lines = edited_cfg(read_lines(cfg), original, len(names), original.size, letterbox)
    architecture = lowered(lines, str(cfg))
    report = Report()
    if architecture.classes != len(names):
        raise DarknetError(f"{cfg}: gives {architecture.classes} outputs for {len(names)} classes. Make the two agree.")
    recipe = read_recipe(architecture, report, settings.steps, settings.batch, settings.learning_rate, settings.freeze)
    if recipe.frozen > max((blob.layer for blob in architecture.blobs), default=-1):
        raise ArgumentError(f"freezing {recipe.frozen} layers leaves nothing to train.")
    truths = dataset.truths(names, report) if architecture.heads else image_classes(dataset, names, report)
    report.emit()
    trainer = Trainer(architecture, recipe, dataset.images, truths, settings.seed)

    run = RunFolder(folder, cfg.stem, _identity(lines, recipe, truths, settings.seed))
    if settings.resume and run.state.exists():
        state = run.load()
        _log.info("Resuming after step %d", state.step)
    else:
        run.check_unused()
        start = ZOO[settings.weights].fetch() if settings.weights in ZOO else settings.weights
        state = State(
            first_weights(architecture, lines, Path(start) if start else None, settings.seed, original), {}, []
        )
    # Each thread has a piece of the batch to itself, so BLAS must not start threads of its own.
    with threadpool_limits(1), ThreadPoolExecutor(settings.threads or usable_cores()) as pool:
        _check_images(dataset.images, pool)
        run.write_model(lines, names)
        _log.info(
            "Training on %d images of %d classes: %d steps of %d",
            len(truths),
            len(names),
            recipe.schedule.steps,
            recipe.batch,
        )
        state = _loop(trainer, state, pool, run, architecture, recipe)
    write_weights(run.final, architecture, state.weights, state.step * recipe.batch)
    return run.final


def _class_names(dataset: Dataset, architecture: Architecture, cfg: Path, given: str | None) -> list[str]:
    names = read_names(given) if given else dataset.names
    if names and len(names) != architecture.classes:
        _log.info("The cfg has %d classes and the data %d: its copy gets new heads", architecture.classes, len(names))
    own = cfg.with_suffix(".names")
    if not names and own.is_file() and len(read_names(own)) == architecture.classes:
        return read_names(own)
    return names or [f"class_{index}" for index in range(architecture.classes)]


def _identity(lines: list[str], recipe: Recipe, truths: Sequence[Labels], seed: int) -> dict[str, object]:
    labels = hashlib.sha256(b"".join(truth.rows.tobytes() + b"\n" for truth in truths)).hexdigest()
    return {
        "cfg": hashlib.sha256("\n".join(lines).encode()).hexdigest(),
        "data set": labels,
        "batch": recipe.batch,
        "number of steps": recipe.schedule.steps,
        "learning rate": recipe.schedule.rate,
        "freeze": recipe.frozen,
        "seed": seed,
    }


def _check_images(images: Sequence[Path], pool: Executor) -> None:
    """Better now than an hour in."""

    def problem(image: Path) -> str | None:
        try:
            load_image(image, 1)
        except ImageError as error:
            return str(error)
        return None

    if problems := [*filter(None, pool.map(problem, images))]:
        raise ImageError("\n".join([f"{len(problems)} of the images cannot be used:", *problems[:10]]))


def _loop(
    trainer: Trainer, state: State, pool: Executor, run: RunFolder, architecture: Architecture, recipe: Recipe
) -> State:
    steps = recipe.schedule.steps
    saved_at = -np.inf
    try:
        with progress_bar(steps, "step", initial=state.step) as bar:
            while state.step < steps:
                state = trainer.advance(state, pool)
                status = f"loss {np.mean(state.losses[-20:]):.3f}, rate {recipe.schedule.at(state.step):.2g}"
                bar.set_postfix_str(status, refresh=False)
                bar.update()
                if state.step % _SAVE_STEPS == 0 or time.monotonic() > saved_at + _SAVE_SECONDS:
                    run.save(state, architecture, recipe.batch)
                    saved_at = time.monotonic()
                    if bar.disable:
                        _log.info("step %d of %d: %s", state.step, steps, status)
    finally:  # also after Ctrl-C or divergence: `state` is always the last good one
        run.save(state, architecture, recipe.batch)
    return state
