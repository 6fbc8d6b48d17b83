"""Every function that the CPU back end compiles."""
