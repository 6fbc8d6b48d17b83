"""From a name to a checked model."""
