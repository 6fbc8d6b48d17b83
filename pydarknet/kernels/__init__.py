"""All the code that Numba compiles, and the machinery that compiles, caches and loads it.

Only `compiler` and `intrinsics` import Numba, and only a cache miss imports them.
"""
