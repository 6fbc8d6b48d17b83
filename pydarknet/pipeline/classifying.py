"""The one stage of a `classify` run. It can be called from several threads."""

from dataclasses import dataclass

from pydarknet.classifier import Classifier
from pydarknet.data.sources import Item
from pydarknet.errors import DarknetError
from pydarknet.pipeline.records import Outcome, failure


@dataclass(frozen=True)
class ClassifyStage:
    classifier: Classifier
    top: int

    def __call__(self, item: Item) -> Outcome:
        if item.problem:
            return failure(item.source, item.problem)
        try:
            best = self.classifier.classify(item.source, self.top)
        except DarknetError as error:
            return failure(item.source, str(error))
        predictions = [guess._replace(confidence=round(guess.confidence, 6))._asdict() for guess in best]
        return Outcome({"source": item.source, "predictions": predictions})
