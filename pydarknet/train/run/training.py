"""A whole training run."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from pydarknet.errors import DarknetError
from pydarknet.models.locate import locate
from pydarknet.support.locking import folder_lock
from pydarknet.support.reading import PathLike
from pydarknet.support.system import keep_freed_memory, usable_threads
from pydarknet.train.plan.initial_weights import initial_weights
from pydarknet.train.plan.planner import TrainingPlan, make_plan
from pydarknet.train.run.checkpoints import Checkpoint, RunFolder
from pydarknet.train.run.resume_version_1 import version_1_plan
from pydarknet.train.run.trainer import TrainingState
from pydarknet.train.run.training_loop import TrainingLoop, best_validation
from pydarknet.train.run.validation import metric_name
from pydarknet.train.settings import Settings

_log = logging.getLogger("pydarknet")


@dataclass(frozen=True)
class TrainingResult:
    """It stands for the path of its `weights`, so `Detector(result)` runs the trained model."""

    weights: Path
    """The best by validation; the final ones if there was none. The cfg and names are beside them."""
    steps: int
    before: float | None
    """The validation score at the start: a detector's mAP, or a classifier's accuracy."""
    after: float | None
    """That of `weights`."""

    def __fspath__(self) -> str:
        return str(self.weights)


def train(dataset: PathLike, model: PathLike, out: PathLike, **options: Any) -> TrainingResult:
    """Train or fine-tune `model` in the folder `out`. The keywords are the options of `pydarknet train`.

    >>> result = train("cells/", "yolo-fastest-1.1", "run", weights="yolo-fastest-1.1", minutes=8)  # doctest: +SKIP
    >>> detector = Detector(result.weights)  # doctest: +SKIP
    """
    began = time.monotonic()
    settings = Settings(**options)
    files = locate(model, find_weights=False)
    run = RunFolder(Path(out), files.cfg.stem)
    stored = run.load() if settings.resume and run.state.exists() else None
    if stored and stored.version == 1:
        plan = version_1_plan(dataset, files, settings, run)
    else:
        plan = make_plan(dataset, files, settings, stored.identity if stored else None)
    with folder_lock(run.folder, "training") as is_alone:
        if not is_alone:
            raise DarknetError(f"{out}: another run is still training there. Wait for it, or choose another with -o.")
        loop = TrainingLoop(plan, settings, run, _checkpoint(plan, settings, run, stored), began)
        run.write_model(plan.lines, plan.names)
        length = f"{settings.minutes:g} minutes" if settings.minutes else f"{plan.recipe.schedule.steps} steps"
        images = f"{len(plan.training)} images of {len(plan.names)} classes"
        _log.info("Training on %s for %s, with batches of %d", images, length, plan.recipe.batch)
        keep_freed_memory()
        # Each thread has a piece of the batch to itself, so BLAS must not start threads of its own.
        with threadpool_limits(1), ThreadPoolExecutor(usable_threads(settings.threads)) as pool:
            loop.run(pool)
    return _result(plan, run, loop.state)


def _checkpoint(plan: TrainingPlan, settings: Settings, run: RunFolder, stored: Checkpoint | None) -> Checkpoint:
    if stored:
        run.check_resumable(stored, plan.identity)
        _log.info("Resuming after step %d", stored.state.step)
        return stored
    run.check_unused()
    return Checkpoint(
        TrainingState(initial_weights(plan.architecture, plan.start, settings.seed), {}, []), plan.identity
    )


def _result(plan: TrainingPlan, run: RunFolder, state: TrainingState) -> TrainingResult:
    if not state.scores:
        return TrainingResult(run.final, state.step, None, None)
    before = state.scores[0][1]
    step, after = best_validation(state.scores)
    what = f"Validation {metric_name(plan)} on {len(plan.validation)} images"
    _log.info("%s: %.4f before, %.4f after (step %d of %d)", what, before, after, step, state.step)
    if step == 0 and after > 0:
        _log.warning("warning: training brought no gain, so the best weights are those that it started from.")
    return TrainingResult(run.best, state.step, before, after)
