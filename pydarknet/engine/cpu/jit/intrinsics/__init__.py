"""The LLVM code behind `simd`. Importing this teaches it to Numba."""

from pydarknet.engine.cpu.jit.intrinsics import arithmetic, memory, products, reductions, threads  # noqa: F401
