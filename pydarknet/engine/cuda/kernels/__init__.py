"""The code that runs on the GPU. Every kernel takes the arena first, and sizes as run-time arguments.

A float literal is a float64 to Numba, and most GPUs are many times slower at those: write `float32(0.1)`.
"""
