"""The `torch` back end, which runs a graph on any device that PyTorch supports."""
