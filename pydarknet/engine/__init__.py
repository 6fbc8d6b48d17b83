"""The engine, which runs a model. Code outside this package uses `engine.engine`, and never a back end."""
