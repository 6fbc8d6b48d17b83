"""The LLVM code behind `simd`. Importing this teaches it to Numba."""

from pydarknet.kernels.intrinsics import arithmetic, memory, products, threads  # noqa: F401
