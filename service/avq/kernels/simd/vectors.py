"""The instructions that a kernel can use on vectors."""
# mypy: allow-untyped-calls

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from avq.kernels.simd.emit import FLOATS, INTS, LANES, VECTOR, Call, instruction


@instruction(2, VECTOR)
def load(call: Call) -> Any:
    """load(array, index): the LANES floats from there on. An index of i, in 2-D, means (i, 0)."""
    return call.load(call.element(0))


@instruction(3, types.void)
def store(call: Call) -> None:
    """store(array, index, vector or number): the reverse of `load`."""
    call.store(call.vector(2), call.element(0))


@instruction(3, types.void)
def store_pairs(call: Call) -> None:
    """store_pairs(array, index, vector): round to 16 bits, and store two to each int32."""
    builder = call.builder
    # A float this large has no fraction, so its low bits are the rounded number.
    bits = builder.bitcast(builder.fadd(call.vector(2), FLOATS(1.5 * 2**23)), INTS)
    call.store(builder.trunc(bits, ir.VectorType(ir.IntType(16), LANES)), call.element(0))


@instruction(5, types.void)
def copy(call: Call) -> None:
    """copy(source, index, target, index, count): move exactly `count` floats."""
    cgutils.raw_memmove(call.builder, call.element(2), call.element(0), call.integer(4), 4)


@instruction(1, VECTOR)
def splat(call: Call) -> Any:
    """splat(number): that number in every lane."""
    return call.vector(0)


@instruction(1, VECTOR)
def absolute(call: Call) -> Any:
    """absolute(vector), lane by lane."""
    builder = call.builder
    return builder.bitcast(
        builder.and_(builder.bitcast(call.vector(0), INTS), INTS(2**31 - 1)), FLOATS
    )


@instruction(2, VECTOR)
def maximum(call: Call) -> Any:
    """maximum(a, b), lane by lane; b where a is NaN."""
    return call.larger(call.vector(0), call.vector(1))


@instruction(2, VECTOR)
def minimum(call: Call) -> Any:
    """minimum(a, b), lane by lane; b where a is NaN."""
    a, b = call.vector(0), call.vector(1)
    return call.builder.select(call.builder.fcmp_ordered("<", a, b), a, b)


@instruction(1, types.float32)
def total(call: Call) -> Any:
    """total(vector): the sum of its lanes."""
    return _fold(call, call.builder.fadd)


@instruction(1, types.float32)
def peak(call: Call) -> Any:
    """peak(vector): the largest of its lanes."""
    return _fold(call, call.larger)


def _fold(call: Call, combine: Callable[[Any, Any], Any]) -> Any:
    vector = call.vector(0)
    for distance in (8, 4, 2, 1):
        vector = combine(vector, call.pick(vector, [lane ^ distance for lane in range(LANES)]))
    return call.builder.extract_element(vector, cgutils.int32_t(0))


@instruction(1, VECTOR)
def log(call: Call) -> Any:
    """log(vector): natural logarithms of positive, normal floats, to their last bit or two."""
    builder = call.builder
    # Split x into m * 2**e with m within a factor of sqrt(2) of 1, where the series is short.
    bits = builder.bitcast(call.vector(0), INTS)
    root_half = int(np.float32(0.5**0.5).view(np.int32))
    exponent = builder.ashr(builder.sub(bits, INTS(root_half)), INTS(23))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, INTS(23))), FLOATS)
    # log m = 2 (s + s**3 / 3 + s**5 / 5 + ...), where s = (m - 1) / (m + 1).
    s = builder.fdiv(builder.fsub(mantissa, FLOATS(1.0)), builder.fadd(mantissa, FLOATS(1.0)))
    square, series = builder.fmul(s, s), FLOATS(2 / 9)
    for power in (7, 5, 3, 1):
        series = call.multiply_add(series, square, FLOATS(2 / power))
    octaves = builder.fmul(builder.sitofp(exponent, FLOATS), FLOATS(math.log(2)))
    return call.multiply_add(series, s, octaves)


@instruction(5, types.void)
def transpose(call: Call) -> None:
    """transpose(source, starts, offset, target, row) turns LANES stretches of a flat array
    into columns: target[row + i, lane] = source[starts[lane] + offset + i], for i < LANES."""
    builder = call.builder
    source, target = call.at(call.array(0).data, call.integer(2)), call.element(3)
    starts = call.context.make_array(call.types[1])(call.context, builder, call.values[1]).data
    lanes, half = [cgutils.intp_t(lane) for lane in range(LANES)], LANES // 2
    rows = [call.load(call.at(source, builder.load(call.at(starts, lane)))) for lane in lanes]
    # Four perfect shuffles of the upper rows with the lower ones make a transposition.
    shuffles = [INTS([at + i // 2 + i % 2 * LANES for i in range(LANES)]) for at in (0, half)]
    for _ in range(4):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [builder.shuffle_vector(a, b, shuffle) for a, b in pairs for shuffle in shuffles]
    for index, row in enumerate(rows):
        call.store(row, call.at(target, cgutils.intp_t(index * LANES)))
