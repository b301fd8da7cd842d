"""The time-normalised distance of equation 1, for many pairs at once.

With d the Euclidean distance between frames a_i and b_j, and g(0, 0) = 2 d:

    g(i, j) = min(g(i-1, j-1) + 2 d, s(i-1, j) + d, s(i, j-1) + d),    D = g(M-1, N-1) / (M + N)

A cell weighs as many frames as it consumes, so the weights of every path add up to M + N, and the
least sum is also the least ratio. s is the cost of the best path that may take a straight step
next. That is any path (s = g), unless slopes are constrained to between 1/2 and 2: then a straight
step must follow a diagonal one, which is Sakoe and Chiba's symmetric form with P = 1.

One cell depends on the last, so a single pair cannot fill a vector register. Instead each of the
register's lanes holds another sequence.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.errors import OptionError
from avq.kernels import simd
from avq.kernels.jit import helper, kernel
from avq.kernels.simd import LANES
from avq.vq.inputs import as_vectors
from avq.vq.search import ROWS_AT_ONCE, squared_distances


def as_sequences(values: Iterable[ArrayLike], dimensions: int | None = None) -> list[Floats]:
    """Return one or more float32 arrays of (frames, dimensions), or say which one is wrong."""
    sequences = []
    for index, value in enumerate(values):
        try:
            sequences.append(as_vectors(value, dimensions))
        except OptionError as error:
            raise OptionError(f"sequence {index}: {error}") from None
        dimensions = sequences[0].shape[1]
    if not sequences:
        raise OptionError("expected at least one sequence")
    return sequences


def distance(a: ArrayLike, b: ArrayLike, *, constrained: bool = False) -> float:
    """Return D(a, b) of equation 1: the mean distance between frames along the best path.

    `constrained` keeps the path's slope between 1/2 and 2. The distance is then infinite if one
    sequence is about twice as long as the other, or more.
    """
    return float(all_pairs([a], [b], constrained=constrained)[0, 0])


def all_pairs(
    rows: Iterable[ArrayLike],
    columns: Iterable[ArrayLike] | None = None,
    *,
    constrained: bool = False,
) -> Floats:
    """Return the matrix of distances from each of `rows` to each of `columns`, or to each other."""
    sources = as_sequences(rows)
    targets = sources if columns is None else as_sequences(columns, sources[0].shape[1])
    # Sequences that share a register all cost as much as the longest of them.
    by_length = np.argsort([len(target) for target in targets], kind="stable")
    row_order = by_length if columns is None else np.arange(len(sources))
    frames = np.concatenate([sources[row] for row in row_order])
    bounds = np.cumsum([0] + [len(sources[row]) for row in row_order])
    distances = np.empty((len(sources), len(targets)), np.float32)
    for first in range(0, len(targets), LANES):
        chosen = by_length[first : first + LANES]
        skipped = first if columns is None else 0  # The mirror image has those.
        group = _Group([targets[column] for column in chosen])
        block = group.distances(frames, bounds[skipped:], constrained)
        distances[np.ix_(row_order[skipped:], chosen)] = block
        if columns is None:
            distances[np.ix_(chosen, row_order[skipped:])] = block.T
    return distances


class Prototypes:
    """Sequences that learn one at a time, kept packed for the search of the best-matching unit."""

    def __init__(self, sequences: list[Floats]) -> None:
        self.sequences = sequences
        starts = range(0, len(sequences), LANES)
        self._groups = [_Group(sequences[first : first + LANES]) for first in starts]

    def distances(self, sequence: Floats, constrained: bool) -> Floats:
        """Return the distance from a sequence to each prototype."""
        bounds = np.array([0, len(sequence)])
        return np.concatenate(
            [group.distances(sequence, bounds, constrained)[0] for group in self._groups]
        )

    def lenient_distances(self, sequence: Floats, constrained: bool) -> Floats:
        """The same, but without constraints if those keep the sequence from every prototype."""
        distances = self.distances(sequence, constrained)
        if constrained and np.isinf(distances).all():
            return self.distances(sequence, constrained=False)
        return distances

    def replace(self, index: int, sequence: Floats) -> None:
        self.sequences[index] = sequence
        self._groups[index // LANES].put(index % LANES, sequence)


class _Group:
    """Up to LANES sequences, side by side as (frames, dimensions, LANES)."""

    def __init__(self, sequences: Sequence[Floats]) -> None:
        self._lengths = np.zeros(len(sequences), np.int64)
        self._packed = simd.zeros(max(map(len, sequences)), sequences[0].shape[1], LANES)
        for lane, sequence in enumerate(sequences):
            self.put(lane, sequence)

    def put(self, lane: int, sequence: Floats) -> None:
        if len(sequence) > len(self._packed):
            grown = simd.zeros(*sequence.shape, LANES)
            grown[: len(self._packed)] = self._packed
            self._packed = grown
        self._packed[: len(sequence), :, lane] = sequence
        self._lengths[lane] = len(sequence)

    def distances(self, frames: Floats, bounds: Ints, constrained: bool) -> Floats:
        """Return (sequences, lanes), where sequence k is frames[bounds[k] : bounds[k + 1]]."""
        return _group_distances(frames, bounds, self._packed, self._lengths, constrained)


@kernel
def _group_distances(
    frames: Floats, bounds: Ints, packed: Floats, lengths: Ints, constrained: bool
) -> Floats:
    width = 0
    for length in lengths:
        width = max(width, length)
    packed = packed[:width]
    distances = np.empty((len(bounds) - 1, len(lengths)), np.float32)
    costs = np.empty((ROWS_AT_ONCE, width * LANES), np.float32)
    totals = np.empty((width, LANES), np.float32)
    straight = np.empty((width, LANES), np.float32)
    for sequence in range(len(distances)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        for column in range(width):
            simd.store(totals, column, np.inf)
            simd.store(straight, column, np.inf)
        for first in range(start, stop, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, stop - first)
            squared_distances(frames, first, count, packed, costs)
            for row in range(count):
                _advance(costs[row], totals, straight, first + row == start, constrained)
        for lane in range(len(lengths)):
            length = lengths[lane]
            distances[sequence, lane] = totals[length - 1, lane] / (stop - start + length)
    return distances


@helper
def _advance(
    squares: Floats, totals: Floats, straight: Floats, first_row: bool, constrained: bool
) -> None:
    """Turn row i - 1 of g (`totals`) and of s (`straight`) into row i."""
    for cell in range(len(squares)):
        squares[cell] = np.sqrt(squares[cell])
    corner = simd.splat(0 if first_row else np.inf)
    left = simd.splat(np.inf)
    for column in range(len(totals)):
        cost = simd.load(squares, column * LANES)
        diagonal = corner + cost + cost
        total = simd.minimum(
            simd.minimum(diagonal, simd.load(straight, column) + cost), left + cost
        )
        if not constrained:
            left = total
        elif not first_row:  # The first cell is not a diagonal step.
            left = diagonal
        corner = simd.load(totals, column)
        simd.store(totals, column, total)
        simd.store(straight, column, left)
