"""Pictures: reading, fitting to a network, drawing and saving."""
