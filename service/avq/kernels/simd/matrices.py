"""Matrix products over weights that were laid out beforehand.

BLAS would repack the weights on every call, and round differently for each number of rows. Here
a tile of sums stays in registers while its rows and weights stream past, always in one order.
"""
# mypy: allow-untyped-calls

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numpy.typing import DTypeLike, NDArray

from avq.arrays import Floats
from avq.kernels.jit import kernel
from avq.kernels.simd.emit import FLOATS, INTS, LANES, Call, instruction

Pairs: TypeAlias = NDArray[np.int32]  # Each holds two neighbouring 16-bit integers of a row.
_CACHE_LINE = 64  # Bytes.


def padded(columns: int) -> int:
    """Round up to whole vectors."""
    return -(-columns // LANES) * LANES


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


def pack(matrix: Floats) -> Floats:
    """Lay a (depth, columns) matrix out for `multiply`, as (panels, depth, LANES)."""
    depth, columns = matrix.shape
    whole = np.zeros((depth, padded(columns)), np.float32)
    whole[:, :columns] = matrix
    packed = zeros(padded(columns) // LANES, depth, LANES)
    packed[:] = whole.reshape(depth, len(packed), LANES).transpose(1, 0, 2)
    return packed


def pack_pairs(matrix: NDArray[np.int16]) -> Pairs:
    """Lay a matrix of even depth out for a `product` with rows that `store_pairs` wrote."""
    pairs = matrix.T.copy().view(np.float32).T  # Only to be moved about.
    return pack(pairs).view(np.int32)


@kernel
def multiply(rows: Floats, packed: Floats, out: Floats) -> None:
    """Set out[:len(rows), :padded(columns)] to rows[:, :depth] @ matrix.

    All three are C-contiguous. A row's result does not depend on the other rows or their number.
    """
    product(rows, len(rows), packed.shape[1], packed, len(packed), out)


@instruction(2, types.Array(types.float32, 2, "C"))
def scratch(call: Call) -> Any:
    """scratch(rows, columns): np.empty of floats for a kernel, but on a cache line, and with no
    part of numba to import when the kernel is loaded."""
    return _allocate(call, types.float32)


@instruction(2, types.Array(types.int32, 2, "C"))
def scratch_ints(call: Call) -> Any:
    """scratch_ints(rows, columns): the same, of int32."""
    return _allocate(call, types.int32)


def _allocate(call: Call, element: Any) -> Any:
    context, builder, item = call.context, call.builder, cgutils.intp_t(4)
    shape = [call.integer(0), call.integer(1)]
    row_bytes = builder.mul(shape[1], item)
    memory = context.nrt.meminfo_alloc_aligned(
        builder, builder.mul(shape[0], row_bytes), _CACHE_LINE
    )
    array = context.make_array(types.Array(element, 2, "C"))(context, builder)
    data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=[row_bytes, item], itemsize=item, meminfo=memory
    )
    return array._getvalue()


@instruction(6, types.void)
def product(call: Call) -> None:
    """product(rows, count, depth, packed, panels, out): `multiply` with its sizes spelt out.

    Given pairs, it runs up to twice as fast. Their sums must fit 32 bits, and come out as floats.
    """
    builder = call.builder
    for height, row in _blocks(builder, call.integer(1), _TILES):
        for width, panel in _blocks(builder, call.integer(4), _TILES[height]):
            _emit_tile(call, row, height, panel, width)


def _tile_shapes() -> dict[int, tuple[int, ...]]:
    """For each number of rows, how many vectors of sums a row keeps in registers; best first."""
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    if "+avx512f" in (binding.get_host_cpu_features().flatten() if features is None else features):
        return {8: (3, 1), 4: (6, 4, 1), 2: (6, 4, 1), 1: (6, 4, 1)}
    return {6: (1,), 2: (2, 1), 1: (4, 1)}


_TILES = _tile_shapes()


def _blocks(builder: Any, count: Any, sizes: Iterable[int]) -> Iterator[tuple[int, Any]]:
    """Emit a loop for each size, which together cover range(count); yield inside each."""
    start = cgutils.intp_t(0)
    for size in sizes:
        step = cgutils.intp_t(size)
        stop = builder.sub(count, builder.urem(builder.sub(count, start), step))
        with cgutils.for_range_slice(builder, start, stop, step) as (index, _):
            yield size, index
        start = stop


def _emit_tile(call: Call, row: Any, height: int, panel: Any, width: int) -> None:
    builder, lanes = call.builder, cgutils.intp_t(LANES)
    rows, depth, packed, out = call.array(0), call.integer(2), call.array(3), call.array(5)

    def starts(array: Any, first: Any, count: int, stride: Any) -> list[Any]:
        indices = (builder.add(first, cgutils.intp_t(i)) for i in range(count))
        return [call.at(array.data, builder.mul(index, stride)) for index in indices]

    inputs = starts(rows, row, height, builder.extract_value(rows.shape, 1))
    panels = starts(packed, panel, width, builder.mul(depth, lanes))
    paired = call.types[0].dtype == types.int32
    zero, add_product = (
        (INTS(0), _add_pair_products) if paired else (FLOATS(0.0), Call.multiply_add)
    )
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in panels] for _ in inputs]
    with cgutils.for_range(builder, depth) as loop:
        weights = [call.load(call.at(start, builder.mul(loop.index, lanes))) for start in panels]
        for start, row_sums in zip(inputs, sums, strict=True):
            value = call.splat(builder.load(call.at(start, loop.index)))
            for weight, cell in zip(weights, row_sums, strict=True):
                builder.store(add_product(call, value, weight, builder.load(cell)), cell)
    outputs = starts(out, row, height, builder.extract_value(out.shape, 1))
    for start, row_sums in zip(outputs, sums, strict=True):
        for index, cell in enumerate(row_sums):
            column = builder.mul(builder.add(panel, cgutils.intp_t(index)), lanes)
            value = builder.load(cell)
            call.store(builder.sitofp(value, FLOATS) if paired else value, call.at(start, column))


def _add_pair_products(call: Call, a: Any, b: Any, sums: Any) -> Any:
    """Spelt in the way that LLVM recognises as x86's pmaddwd, or with VNNI as vpdpwssd."""
    builder = call.builder
    shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(x, shorts), wide) for x in (a, b)))
    even, odd = (call.pick(products, range(first, 2 * LANES, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))
