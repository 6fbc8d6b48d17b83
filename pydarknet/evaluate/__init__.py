"""Mean average precision, by Darknet's protocol and by COCO's."""

from pydarknet.evaluate.run import evaluate
from pydarknet.evaluate.scores import Evaluation

__all__ = ["Evaluation", "evaluate"]
