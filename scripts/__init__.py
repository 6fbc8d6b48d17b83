"""Tools for developers. Run one from the checkout, as `python -m scripts.benchmarks.forward`."""
