"""Darknet's model files, and the lowering of their sections to a graph."""
