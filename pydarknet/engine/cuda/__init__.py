"""The back end for NVIDIA GPUs, built on numba.cuda."""
