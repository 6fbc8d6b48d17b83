"""The LLVM code that implements `simd`. Importing this package registers it with Numba."""

from pydarknet.engine.cpu.jit.intrinsics import arithmetic, memory, products, reductions, threads  # noqa: F401
