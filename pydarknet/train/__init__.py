"""Training. Inference never imports any of this."""

from pydarknet.train.loss import YoloLoss, YoloStatistics, yolo_loss

__all__ = ["YoloLoss", "YoloStatistics", "yolo_loss"]
