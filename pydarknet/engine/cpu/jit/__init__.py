"""The language that kernels are written in, and the code that compiles, caches and loads them.

Only `compiler` and `intrinsics` import Numba, and they are imported only when a kernel is not in the cache.
"""
