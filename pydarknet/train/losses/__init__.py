"""The loss functions of detectors and classifiers."""
