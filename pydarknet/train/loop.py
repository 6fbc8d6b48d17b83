"""Step, validate and save, until the schedule or the time ends."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from pydarknet.support.arrays import ceil_div
from pydarknet.support.progress import progress_bar
from pydarknet.train.checkpoints import Checkpoint, RunFolder
from pydarknet.train.plan import TrainingPlan
from pydarknet.train.plots import save_loss_chart
from pydarknet.train.settings import Settings
from pydarknet.train.trainer import Trainer
from pydarknet.train.validation import measure_name, validation_score

_SAVE_SECONDS = 30
_FEWEST_STEPS_BETWEEN = 25
_MOST_STEPS_BETWEEN = 500
_TAUGHT_PER_CHECKED = 5  # images, so that validation takes a small share of the time
_SECONDS_TO_FINISH = 5
_NOISE = 0.01  # between validations of weights that are as good as each other
_log = logging.getLogger("pydarknet")


def best_of(scores: Sequence[tuple[int, float]]) -> tuple[int, float]:
    """Of a finished run. The highest of many scores is partly luck, so the last weights win unless clearly beaten."""
    highest = max(scores, key=lambda pair: pair[1])
    return scores[-1] if scores[-1][1] >= max(highest[1] - _NOISE, scores[0][1]) else highest


class Loop:
    def __init__(self, plan: TrainingPlan, settings: Settings, run: RunFolder, start: Checkpoint, began: float) -> None:
        """`began` is the time from which this sitting counts against a limit."""
        self.state = start.state
        """Always the last good one."""
        self._plan = plan
        self._settings = settings
        self._run = run
        self._start = start
        self._origin = began - start.state.seconds
        self._trainer = Trainer(
            plan.architecture, plan.recipe, plan.training.images, plan.training.labels, settings.seed
        )
        epoch = min(ceil_div(len(plan.training), plan.recipe.batch), _MOST_STEPS_BETWEEN)
        cheap = ceil_div(_TAUGHT_PER_CHECKED * len(plan.validation), plan.recipe.batch)
        self._steps_between = max(epoch, cheap, _FEWEST_STEPS_BETWEEN)
        self._validation_seconds = 0.0

    def run(self, pool: Executor) -> None:
        self._save()  # first, so that whatever else is in the folder can be resumed
        try:
            self._validate(is_due=not self.state.scores)
            self._take_steps(pool)
            self._validate(is_due=True)
        finally:  # also after Ctrl-C or divergence
            self._save()
        self._write(self._run.final)
        if self.state.scores and best_of(self.state.scores) == self.state.scores[-1]:
            self._write(self._run.best)

    def _take_steps(self, pool: Executor) -> None:
        steps = self._plan.recipe.schedule.steps
        saved_at = -np.inf
        with progress_bar(None if self._settings.minutes else steps, "step", initial=self.state.step) as bar:
            while (position := self._next_position()) <= steps and not self._is_out_of_patience():
                state = self._trainer.advance(self.state, pool, position)
                self.state = replace(state, seconds=time.monotonic() - self._origin if self._settings.minutes else 0)
                self._validate(is_due=state.step % self._steps_between == 0)
                status = self._status(position)
                bar.set_postfix_str(status, refresh=False)
                bar.update()
                if time.monotonic() > saved_at + _SAVE_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
                    if bar.disable:
                        _log.info("step %d (%.0f%%): %s", state.step, 100 * position / steps, status)

    def _next_position(self) -> float:
        """In the schedule, which with a time limit runs by the clock."""
        if not self._settings.minutes or not self.state.step:
            return self.state.step + 1
        allowed = max(60 * self._settings.minutes - self._validation_seconds - _SECONDS_TO_FINISH, 1e-3)
        return self._plan.recipe.schedule.steps * self.state.seconds / allowed

    def _is_out_of_patience(self) -> bool:
        scores = [score for _, score in self.state.scores]
        patience = self._settings.patience
        # While nothing at all is found, there is no best to wait on.
        if not (patience and scores and max(scores) > 0 and len(scores) - 1 - np.argmax(scores) >= patience):
            return False
        _log.info("Stopping early: %d validations in a row brought no gain", patience)
        return True

    def _validate(self, is_due: bool) -> None:
        state = self.state
        if not (is_due and len(self._plan.validation)) or (state.scores and state.scores[-1][0] == state.step):
            return
        began = time.monotonic()
        self._write(self._run.last)
        score = validation_score(self._plan, self._run.cfg, self._run.last, self._settings.threads)
        scores = [earlier for _, earlier in state.scores]
        if not scores or score > max(scores) or max(scores) == 0:
            self._write(self._run.best)
        self.state = replace(state, scores=[*state.scores, (state.step, score)])
        self._validation_seconds = time.monotonic() - began

    def _status(self, position: float) -> str:
        status = f"loss {np.mean(self.state.losses[-20:]):.3f}, rate {self._plan.recipe.schedule.at(position):.2g}"
        return status + "".join(f", {measure_name(self._plan)} {score:.3f}" for _, score in self.state.scores[-1:])

    def _write(self, path: Path) -> None:
        self._run.write_weights(path, self.state, self._plan.architecture, self._plan.recipe.batch)

    def _save(self) -> None:
        self._run.save(self._start._replace(state=self.state))
        if self.state.losses:
            self._write(self._run.last)
            save_loss_chart(
                self.state.losses, self.state.scores, measure_name(self._plan), self._run.folder / "loss.png"
            )
