"""Training of detectors and classifiers. Inference never imports this package."""

from pydarknet.train.losses.yolo import YoloLoss, YoloStatistics, yolo_loss
from pydarknet.train.run.training import TrainingResult, train

__all__ = ["TrainingResult", "YoloLoss", "YoloStatistics", "train", "yolo_loss"]
