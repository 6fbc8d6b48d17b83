"""The options for running a model."""

from dataclasses import dataclass
from numbers import Integral

from pydarknet.errors import ArgumentError

BACKENDS = ("cpu", "cuda", "reference")
PRECISIONS = ("float32", "int16", "int8")
RESIZES = ("darknet", "opencv", "area")


@dataclass(frozen=True)
class EngineOptions:
    backend: str = "cpu"
    threads: int | None = None
    """The maximum number of threads, or None to use every core."""
    precision: str = "float32"
    """The least precise data type that a layer may use. A layer that it would not speed up keeps a more precise one."""

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads > 0):
            raise ArgumentError(f"threads must be a whole number above 0, but it is {self.threads!r}.")
        if self.backend not in BACKENDS:
            raise ArgumentError(f"Unknown back end {self.backend!r}. Use 'cpu', 'cuda' or 'reference'.")
        if self.precision not in PRECISIONS:
            raise ArgumentError(f"Unknown precision {self.precision!r}. Use 'float32', 'int16' or 'int8'.")
        if self.precision != "float32" and self.backend != "cpu":
            raise ArgumentError(
                f"The {self.backend} back end runs only in float32. For {self.precision}, use the cpu back end."
            )
