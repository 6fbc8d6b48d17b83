"""The back end for NVIDIA GPUs, on numba.cuda."""
