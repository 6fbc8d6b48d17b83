"""Finds, downloads, checks and loads a model that is given by its name or path."""
