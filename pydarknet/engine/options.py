"""How a model is to be run."""

from dataclasses import dataclass
from numbers import Integral

from pydarknet.errors import ArgumentError

BACKENDS = ("cpu", "cuda", "reference")


@dataclass(frozen=True)
class EngineOptions:
    backend: str = "cpu"
    threads: int | None = None
    """The most to use; None for every core."""

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads > 0):
            raise ArgumentError(f"threads must be a whole number above 0; got {self.threads!r}.")
        if self.backend not in BACKENDS:
            raise ArgumentError(f"unknown back end {self.backend!r}. Use 'cpu', 'cuda' or 'reference'.")
