"""The images of a training run: reading them, splitting them and augmenting them."""
