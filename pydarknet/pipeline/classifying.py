"""The one stage of a `classify` run. It can be called from several threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydarknet.data.sources import Item
from pydarknet.errors import DarknetError
from pydarknet.pipeline.records import Outcome, failure


@dataclass(frozen=True)
class ClassifyStage:
    classify: Callable[[str, int], Sequence[Any]]
    """`Classifier.classify`."""
    top: int

    def __call__(self, item: Item) -> Outcome:
        if item.problem:
            return failure(item.source, item.problem)
        try:
            best = self.classify(item.source, self.top)
        except DarknetError as error:
            return failure(item.source, str(error))
        predictions = [guess._replace(confidence=round(guess.confidence, 6))._asdict() for guess in best]
        return Outcome({"source": item.source, "predictions": predictions})
