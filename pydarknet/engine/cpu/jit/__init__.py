"""The language that kernels are written in, and what compiles, caches and loads them.

Only `compiler` and `intrinsics` import Numba, and only a cache miss imports them.
"""
