"""Boxes, and the geometry between a picture and a network."""
