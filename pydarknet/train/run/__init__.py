"""The training run itself: steps, validation and checkpoints."""
