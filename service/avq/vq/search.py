"""Squared Euclidean distances to sixteen vectors at a time, and the nearest of them."""

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.kernels import simd
from avq.kernels.jit import helper, kernel
from avq.kernels.simd import LANES, Vector
from avq.vq.inputs import as_vectors

ROWS_AT_ONCE = 4  # Enough independent sums to keep the arithmetic units busy.


def nearest(samples: ArrayLike, prototypes: ArrayLike) -> Ints:
    """Return the index of the nearest prototype to each sample (equation 14)."""
    vectors = as_vectors(prototypes)
    rows, packed = as_vectors(samples, vectors.shape[1]), pack(vectors)
    winners = np.empty(len(rows), np.int64)
    _nearest(rows, packed, search_space(packed), winners)
    return winners


def pack(vectors: Floats) -> Floats:
    """Return (blocks, dimensions, LANES), a vector a lane. Spare lanes are infinitely far."""
    packed = simd.pack(vectors.T)
    packed[-1, :, (len(vectors) - 1) % LANES + 1 :] = np.inf
    return packed


@helper
def find_nearest(samples: Floats, sample: int, packed: Floats, distances: Floats) -> int:
    """Return the first of the nearest vectors, and leave all squared distances in distances[0]."""
    squared_distances(samples, sample, 1, packed, distances)
    least = simd.load(distances, 0)
    for block in range(1, len(packed)):
        least = simd.minimum(least, simd.load(distances, (0, block * LANES)))
    simd.store(distances, 1, least)
    target = distances[1, 0]
    for lane in range(1, LANES):
        target = min(target, distances[1, lane])
    winner = 0
    while distances[0, winner] > target:
        winner += 1
    return winner


def search_space(packed: Floats) -> Floats:
    """Return the `distances` that find_nearest works in."""
    return simd.zeros(2, len(packed) * LANES)


@helper
def squared_distances(rows: Floats, first: int, count: int, packed: Floats, out: Floats) -> None:
    """Set out[i, k] to the squared distance from rows[first + i] to packed vector k.

    Any columns of `rows` beyond the vectors' dimensions are left out.

    It sums squared differences. The shortcut through a matrix product would lose small distances
    between large vectors to rounding.
    """
    whole = count - count % ROWS_AT_ONCE
    for row in range(0, whole, ROWS_AT_ONCE):
        at = first + row
        for block in range(len(packed)):
            sums = _four_sums(
                rows, (at, at + 1, at + 2, at + 3), packed, (block, block, block, block)
            )
            for offset in range(4):
                simd.store(out, (row + offset, block * LANES), sums[offset])
    last = len(packed) - 1
    for row in range(whole, count):
        at = first + row
        for block in range(0, len(packed), 4):
            blocks = block, min(block + 1, last), min(block + 2, last), min(block + 3, last)
            sums = _four_sums(rows, (at, at, at, at), packed, blocks)
            for offset in range(4):
                simd.store(out, (row, blocks[offset] * LANES), sums[offset])


@helper
def _four_sums(
    rows: Floats, at: tuple[int, ...], packed: Floats, blocks: tuple[int, ...]
) -> tuple[Vector, ...]:
    sum0 = sum1 = sum2 = sum3 = simd.splat(0)
    i, j, k, m = np.uintp(at[0]), np.uintp(at[1]), np.uintp(at[2]), np.uintp(at[3])
    for axis in range(np.uintp(packed.shape[1])):
        gap0 = simd.load(packed, (blocks[0], axis)) - rows[i, axis]
        gap1 = simd.load(packed, (blocks[1], axis)) - rows[j, axis]
        gap2 = simd.load(packed, (blocks[2], axis)) - rows[k, axis]
        gap3 = simd.load(packed, (blocks[3], axis)) - rows[m, axis]
        sum0 += gap0 * gap0
        sum1 += gap1 * gap1
        sum2 += gap2 * gap2
        sum3 += gap3 * gap3
    return sum0, sum1, sum2, sum3


@kernel
def _nearest(samples: Floats, packed: Floats, distances: Floats, winners: Ints) -> None:
    for sample in range(len(samples)):
        winners[sample] = find_nearest(samples, sample, packed, distances)
