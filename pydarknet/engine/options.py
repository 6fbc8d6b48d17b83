"""How a model is to be run."""

from dataclasses import dataclass
from numbers import Integral

from pydarknet.errors import ArgumentError

BACKENDS = ("cpu", "cuda", "reference")
PRECISIONS = ("float32", "int16", "int8")
RESIZES = ("darknet", "opencv")


@dataclass(frozen=True)
class EngineOptions:
    backend: str = "cpu"
    threads: int | None = None
    """The most to use; None for every core."""
    precision: str = "float32"
    """The coarsest numbers that a layer may multiply in. A layer that would gain nothing by them keeps finer ones."""

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads > 0):
            raise ArgumentError(f"threads must be a whole number above 0; got {self.threads!r}.")
        if self.backend not in BACKENDS:
            raise ArgumentError(f"unknown back end {self.backend!r}. Use 'cpu', 'cuda' or 'reference'.")
        if self.precision not in PRECISIONS:
            raise ArgumentError(f"unknown precision {self.precision!r}. Use 'float32', 'int16' or 'int8'.")
        if self.precision != "float32" and self.backend != "cpu":
            raise ArgumentError(
                f"the {self.backend} back end runs only in float32. For {self.precision}, use the cpu back end."
            )
