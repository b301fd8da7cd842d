"""Explicit vectors of 16 floats for numba kernels, and matrix products built on them.

LLVM maps a vector to one AVX-512 register, two of AVX2 or four of NEON. Inside a kernel, vectors
take +, - and * with each other and with numbers. Nothing here checks bounds: give every row
`padded` columns.
"""

from avq.kernels.simd.emit import LANES, Vector
from avq.kernels.simd.matrices import (
    Pairs,
    multiply,
    pack,
    pack_pairs,
    padded,
    product,
    scratch,
    scratch_ints,
    zeros,
)
from avq.kernels.simd.vectors import (
    absolute,
    copy,
    load,
    log,
    maximum,
    minimum,
    peak,
    splat,
    store,
    store_pairs,
    total,
    transpose,
)

__all__ = [
    "LANES",
    "Pairs",
    "Vector",
    "absolute",
    "copy",
    "load",
    "log",
    "maximum",
    "minimum",
    "multiply",
    "pack",
    "pack_pairs",
    "padded",
    "peak",
    "product",
    "scratch",
    "scratch_ints",
    "splat",
    "store",
    "store_pairs",
    "total",
    "transpose",
    "zeros",
]
