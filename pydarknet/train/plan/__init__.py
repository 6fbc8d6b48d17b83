"""What is decided before the first step: the cfg, the anchors, the hyperparameters and the initial weights."""
