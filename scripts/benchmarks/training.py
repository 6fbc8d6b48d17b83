"""Measure the training speed of the cpu and torch back ends, in images per second.

\b
pip install '.[torch]'
python -m scripts.benchmarks.training DATASET
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import click
from threadpoolctl import threadpool_limits

from pydarknet.models.locate import locate
from pydarknet.support.reading import PathLike
from pydarknet.support.system import keep_freed_memory, usable_cores
from pydarknet.train.plan.initial_weights import initial_weights
from pydarknet.train.plan.planner import make_plan
from pydarknet.train.run.trainer import TrainingState
from pydarknet.train.run.training_loop import create_trainer
from pydarknet.train.settings import Settings
from scripts.benchmarks.timing import describe_machine, race


class TrainingSteps(ExitStack):
    """Takes whole steps, including decoding, augmentation, the loss and the update, but does not validate or save."""

    def __init__(self, dataset: PathLike, model: str, settings: Settings) -> None:
        super().__init__()
        keep_freed_memory()
        plan = make_plan(dataset, locate(model, find_weights=False), settings)
        self.batch = plan.recipe.batch
        self.state = TrainingState(initial_weights(plan.architecture, plan.start, settings.seed), {}, [])
        self._trainer = create_trainer(plan, settings, self.state)
        self._pool = self.enter_context(ThreadPoolExecutor(usable_cores()))

    def take(self) -> None:
        with threadpool_limits(1, "blas"):
            self.state = self._trainer.advance(self.state, self._pool, self.state.step + 1)


@click.command(help=__doc__)
@click.argument("dataset")
@click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    default=["yolo-fastest-1.1", "yolov4-tiny"],
    show_default=True,
    help="Measure this model. Repeat the option to measure several.",
)
@click.option("--device", help="Use this device for the torch back end. The default is the best one.")
def main(dataset: str, models: tuple[str, ...], device: str | None) -> None:
    print(describe_machine())
    warnings.simplefilter("ignore")
    for model in models:
        with (
            TrainingSteps(dataset, model, Settings()) as cpu,
            TrainingSteps(dataset, model, Settings(backend="torch", device=device)) as torch,
        ):
            times = race({"cpu": cpu.take, "torch": torch.take}, rounds=2)
        rates = ", ".join(f"{name} {1000 * cpu.batch / value:.1f}" for name, value in times.items())
        print(f"{model}, in images per second: {rates}")


if __name__ == "__main__":
    main()
