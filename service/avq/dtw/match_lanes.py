"""The recurrence of `match`, for LANES templates at once, one in each lane of a vector.

Templates are sorted by length and cut into groups, so that few lanes idle. Frames are multiplied
as 16-bit integers, twice as fast as floats, which moves a unit vector's similarity by under 1e-4.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from avq.kernels import simd
from avq.kernels.jit import helper, kernel
from avq.kernels.simd import LANES, Pairs, Vector, load, store

NO_PATH = -1e9  # Scores under half of this mean that the input is too short for the template.

_ROUNDED_NORM = 32_000  # The product of two vectors of this length fits 32 bits.
_TINY = 1e-20  # Stands in for a norm of zero.
_BLOCK = 8  # Input frames multiplied at a time.
# A group's state has a cell for each column, after a wall and the cell that paths enter from. A
# cell holds the totals, and those of the paths that are halfway through dwelling.
_GAP = 2
_TOTAL, _HALFWAY = 0, LANES
_TEMPLATE, _LENGTH = range(2)


def lay_out(templates: Sequence[Floats], dimensions: int) -> tuple[Ints, Pairs, float]:
    """Return the number and length of the template in each lane, longest first; the groups'
    columns, each with a frame for every lane; and what one step of their integers is worth."""
    lengths = np.array([len(template) for template in templates], np.int64)
    order = np.argsort(-lengths, kind="stable")
    lengths = lengths[order]
    frames = np.concatenate([np.zeros((0, dimensions), np.float32), *(templates[i] for i in order)])
    unit = math.sqrt(np.einsum("ij,ij->i", frames, frames).max(initial=_TINY)) / _ROUNDED_NORM
    rounded = np.zeros((len(frames), dimensions + dimensions % 2), np.int16)
    rounded[:, :dimensions] = np.rint(frames / unit)

    widths = lengths[::LANES]
    group, lane = np.divmod(np.arange(len(order)), LANES)
    shifts = (widths.cumsum() - widths)[group] - (lengths.cumsum() - lengths)
    columns = simd.zeros(int(widths.sum()), rounded.shape[1] // 2, LANES, dtype=np.int32)
    column = np.arange(len(frames)) + shifts.repeat(lengths)
    columns[column, :, lane.repeat(lengths)] = rounded.view(np.int32)
    return np.stack([order, lengths]), columns, unit


def group_numbers(lanes: Ints) -> Ints:
    """Return the group of each template."""
    return np.argsort(lanes[_TEMPLATE]) // LANES


def new_state(lanes: Ints) -> Floats:
    state = simd.zeros(int((lanes[_LENGTH, ::LANES] + _GAP).sum()), 2 * LANES)
    state.fill(NO_PATH)
    return state


@kernel
def search(
    lanes: Ints,
    columns: Pairs,
    unit: float,
    dimensions: int,
    groups: NDArray[np.bool_],
    vectors: Floats,
    entry_costs: Floats,
    exit_costs: Floats,
    state: Floats,
    scores: Floats,
) -> None:
    """Advance `state`, and set scores[t] to those of the paths that end at frame t.

    With an empty `state`, the vectors are the whole input, and scores[0] gets the best over all
    t, less exit_costs[t]. About half of the cells then lie on no whole path, and are skipped,
    as are the groups that are not marked in `groups`.
    """
    count, frames, whole = lanes.shape[1], len(vectors), len(state) == 0
    longest, depth = lanes[_LENGTH, 0] if count else 0, columns.shape[1]
    width = (dimensions + LANES - 1) // LANES * LANES
    rows = simd.scratch_ints(frames, width // 2)
    units = simd.scratch(frames, 1)
    frame = simd.scratch(1, width)
    products = simd.scratch(_BLOCK, longest * LANES)
    ends = simd.scratch(longest, LANES)
    cells = simd.scratch(longest + _GAP, 2 * LANES) if whole else state
    for t in range(frames):
        units[t, 0] = unit * _round_frame(vectors, t, dimensions, frame, rows)

    first_column, first_cell = 0, _GAP
    for first in range(0, count, LANES):
        stop = _smaller(first + LANES, count)
        length, shortest = lanes[_LENGTH, first], lanes[_LENGTH, stop - 1]
        if not groups[first // LANES]:
            first_column += length
            continue
        # Added to a column's totals, `ends` leaves only the lanes whose templates end there.
        for j in range(shortest - 1, length):
            store(ends, j, NO_PATH)
        for place in range(first, stop):
            ends[lanes[_LENGTH, place] - 1, place - first] = 0
        if whole:
            for cell in range(length + _GAP):
                store(cells, (cell, _TOTAL), NO_PATH)
                store(cells, (cell, _HALFWAY), NO_PATH)
        best = simd.splat(NO_PATH)
        for block in range(0, frames, _BLOCK):
            height, low, high = _smaller(_BLOCK, frames - block), 0, length
            if whole:  # A path gains at most two columns a frame.
                low = shortest - _smaller(2 * (frames - block), shortest)
                high = _smaller(2 * (block + height), length)
            if low >= high:
                break
            simd.product(
                rows[block:], height, depth, columns[first_column + low :], high - low, products
            )
            for t in range(block, block + height):
                store(cells, first_cell - 1, -entry_costs[t])
                _step(products, t - block, units[t, 0], cells, first_cell + low, high - low)
                totals = simd.splat(NO_PATH)
                for j in range(shortest - 1, high):
                    totals = simd.maximum(totals, load(cells, first_cell + j) + load(ends, j))
                if whole:
                    best = simd.maximum(best, totals - exit_costs[t])
                else:
                    _write_scores(totals, lanes, first, stop, frame, scores, t)
        if whole:
            _write_scores(best, lanes, first, stop, frame, scores, 0)
        else:
            first_cell += length + _GAP
        first_column += length


@helper
def _smaller(a: int, b: int) -> int:
    return a if a < b else b


@helper
def _round_frame(vectors: Floats, t: int, dimensions: int, spare: Floats, rows: Pairs) -> float:
    """Set rows[t] to vectors[t] in integers, and return what one step of them is worth."""
    store(spare, (0, spare.shape[1] - LANES), 0)
    simd.copy(vectors, t, spare, 0, dimensions)
    squares = simd.splat(_TINY)
    for column in range(0, dimensions, LANES):
        squares += load(spare, (0, column)) * load(spare, (0, column))
    unit = math.sqrt(simd.total(squares)) / _ROUNDED_NORM
    for column in range(0, dimensions, LANES):
        simd.store_pairs(rows, (t, column >> 1), load(spare, (0, column)) * (1 / unit))
    return unit


@helper
def _step(products: Floats, row: int, unit: float, cells: Floats, first: int, count: int) -> None:
    """Apply the recurrence to one input frame, in `count` cells from `first`."""
    two_back, one_back, previous = load(cells, first - 2), load(cells, first - 1), simd.splat(0)
    for j in range(count):
        here = load(products, (row, j * LANES)) * unit
        old, dwelt = load(cells, first + j), load(cells, (first + j, _HALFWAY)) + here * 0.5
        total = simd.maximum(simd.maximum(one_back, two_back + previous) + here, dwelt)
        store(cells, (first + j, _TOTAL), total)
        store(cells, (first + j, _HALFWAY), one_back + here * 0.5)
        two_back, one_back, previous = one_back, old, here


@helper
def _write_scores(
    totals: Vector, lanes: Ints, first: int, stop: int, spare: Floats, scores: Floats, row: int
) -> None:
    store(spare, 0, totals)
    for place in range(first, stop):
        total = spare[0, place - first]
        score = total / np.float32(lanes[_LENGTH, place]) if total > NO_PATH / 2 else NO_PATH
        scores[row, lanes[_TEMPLATE, place]] = score
