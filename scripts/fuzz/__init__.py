"""Fuzz tests that load mutated cfg and weights files."""
