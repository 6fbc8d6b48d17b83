"""Boxes, and the geometry that relates an image to a network's input and output."""
