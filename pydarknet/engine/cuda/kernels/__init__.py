"""The code that runs on the GPU. Every kernel takes the arena first, and sizes as run-time arguments.

Numba treats a float literal as float64, which is many times slower on most GPUs. Write `float32(0.1)` instead.
"""
