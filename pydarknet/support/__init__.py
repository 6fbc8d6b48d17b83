"""Utilities for every part of the package: arrays, diagnostics, text, files and the machine's limits."""
