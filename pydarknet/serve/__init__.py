"""The HTTP server of `pydarknet serve`."""
