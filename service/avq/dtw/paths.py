"""The warping path that gives the distance of equation 1."""

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.dtw.distances import as_sequences
from avq.errors import LimitError, OptionError
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.vq.search import squared_distances

MAX_CELLS = 100_000_000  # A path needs the whole trellis, at 12 bytes a cell.


def warping_path(a: ArrayLike, b: ArrayLike, *, constrained: bool = False) -> Ints:
    """Return the best path as rows of (i, j), from (0, 0) to the last frames of a and b.

    `constrained` keeps its slope between 1/2 and 2, and refuses lengths that allow no such path.
    """
    first, second = as_sequences([a, b])
    return best_path(first, second, constrained)


def best_path(a: Floats, b: Floats, constrained: bool) -> Ints:
    """`warping_path` for sequences that are already checked."""
    if len(a) * len(b) > MAX_CELLS:
        raise LimitError(f"a path of {len(a)} by {len(b)} frames passes {MAX_CELLS:,} cells")
    if constrained and not slopes_allow(len(a), len(b)):
        raise OptionError(f"no path with slopes of 1/2 to 2 joins {len(a)} frames to {len(b)}")
    return _best_path(a, simd.pack(b.T), len(b), constrained)


def slopes_allow(first_length: int, second_length: int) -> bool:
    """Say whether a constrained path joins sequences of these lengths."""
    return max(first_length, second_length) - 1 <= 2 * (min(first_length, second_length) - 1)


@kernel
def _best_path(a: Floats, packed: Floats, columns: int, constrained: bool) -> Ints:
    rows = len(a)
    costs = np.empty((rows, len(packed) * simd.LANES), np.float32)
    squared_distances(a, 0, rows, packed, costs)
    for i in range(rows):
        for j in range(costs.shape[1]):
            costs[i, j] = np.sqrt(costs[i, j])

    # g and s of avq.dtw.distances, with a border: cell (i, j) is at [i + 1, j + 1].
    totals = np.full((rows + 1, columns + 1), np.inf, np.float32)
    straight = np.full((rows + 1, columns + 1), np.inf, np.float32)
    totals[0, 0] = 0
    for i in range(rows):
        left = np.float32(np.inf)
        for j in range(columns):
            cost = costs[i, j]
            diagonal = totals[i, j] + cost + cost
            total = min(min(diagonal, straight[i, j + 1] + cost), left + cost)
            if not constrained:
                left = total
            elif i > 0:
                left = diagonal
            totals[i + 1, j + 1], straight[i + 1, j + 1] = total, left

    path = np.zeros((rows + columns - 1, 2), np.int64)
    i, j, step, must_be_diagonal = rows - 1, columns - 1, len(path) - 1, False
    while i > 0 or j > 0:
        path[step, 0], path[step, 1] = i, j
        step -= 1
        up, left = straight[i, j + 1], straight[i + 1, j]
        if must_be_diagonal or totals[i, j] + costs[i, j] <= min(up, left):
            i, j, must_be_diagonal = i - 1, j - 1, False
        elif up <= left:
            i, must_be_diagonal = i - 1, constrained
        else:
            j, must_be_diagonal = j - 1, constrained
    return path[step:]
