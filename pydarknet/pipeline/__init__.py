"""Many images: detect in parallel, then steps in order, then render in parallel."""
