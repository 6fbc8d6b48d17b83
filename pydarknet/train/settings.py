"""What a user says about a training run."""

from dataclasses import dataclass
from numbers import Integral, Real

from pydarknet.errors import ArgumentError
from pydarknet.models.load import SizeLike
from pydarknet.support.reading import PathLike

_CHOICES = {"anchors": (None, "fit", "keep"), "loss": (None, "current", "2019")}


@dataclass(frozen=True)
class Settings:
    """The options of `pydarknet train`. None leaves one to the cfg and the data."""

    weights: PathLike | None = None
    names: PathLike | None = None
    size: SizeLike | None = None
    letterbox: bool | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    freeze: int = 0
    seed: int = 0
    resume: bool = False
    threads: int | None = None
    minutes: float | None = None
    patience: int | None = None
    anchors: str | None = None
    loss: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("batch", 1), ("threads", 1), ("patience", 1), ("freeze", 0), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise ArgumentError(f"{name} must be a whole number from {least}; got {value!r}.")
        for name in ("learning_rate", "minutes"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1e7):
                raise ArgumentError(f"{name} must be a number above 0; got {value!r}.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ArgumentError(f"{name} must be {choices[1]!r} or {choices[2]!r}; got {getattr(self, name)!r}.")
        if self.steps and self.minutes:
            raise ArgumentError("give a number of steps or of minutes, not both.")
