"""Streaming DTW: where in an endless input does each template fit best?

Similarity s[t, j] is the dot product of input frame t and template frame j. A path may start at
any input frame, counts each template frame once, and keeps its slope between 1/2 and 2:

    total[t, j] = max(total[t - 1, j - 1] + s[t, j],
                      total[t - 1, j - 2] + s[t, j - 1] + s[t, j],
                      total[t - 2, j - 1] + (s[t - 1, j] + s[t, j]) / 2)

This is Sakoe and Chiba's asymmetric form with P = 1. A path's score is its total over the
template's length, so a path gains nothing by dwelling and all templates share one scale.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from avq.dtw.match_lanes import NO_PATH as NO_PATH
from avq.dtw.match_lanes import group_numbers, lay_out, new_state, search
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.kernels.simd import LANES

EXACT_TEMPLATES = 256  # `likeliest` scores every template unless there are more than this.
SHORTLIST = 10

_NO_COSTS, _NO_STATE = np.zeros(0, np.float32), np.zeros((0, 0), np.float32)
_DIAGONAL, _HURRIED, _DWELT = range(3)  # The three steps of the recurrence.


class Alignment(NamedTuple):
    """A template's best path through some input."""

    score: float
    path: Ints  # The first input frame of each template frame; empty if there is no path.
    end: int  # One past the last input frame.


class Templates:
    """Templates of one dimension and any lengths, laid out to be matched together."""

    def __init__(self, templates: Sequence[Floats], dimensions: int) -> None:
        self.lengths = np.array([len(template) for template in templates], np.int64)
        self._templates = tuple(templates)
        self._lanes, columns, unit = lay_out(templates, dimensions)
        self._search = functools.partial(search, self._lanes, columns, unit, dimensions)
        self._all_groups = np.ones(simd.padded(len(templates)) // LANES, np.bool_)

    def start(self) -> Floats:
        """Return the state of a search that has seen no input."""
        return new_state(self._lanes)

    def advance(self, state: Floats, vectors: Floats, entry_costs: Floats) -> Floats:
        """Return (frames, templates) scores of the best paths that end at each of `vectors`.

        A path that starts at frame t has entry_costs[t] taken from its total. `vectors` may have
        more columns than the templates; the rest are ignored.
        """
        scores = np.empty((len(vectors), len(self.lengths)), np.float32)
        self._search(self._all_groups, _plain(vectors), entry_costs, _NO_COSTS, state, scores)
        return scores

    def best(self, vectors: Floats, entry_costs: Floats, exit_costs: Floats) -> Floats:
        """Return each template's best score, where a path also pays for the frame it ends on."""
        return self._best_of(self._all_groups, vectors, entry_costs, exit_costs)

    def likeliest(
        self, vectors: Floats, entry_costs: Floats, exit_costs: Floats, thresholds: Floats
    ) -> Floats:
        """Like `best`, but of very many templates, those with no chance to win get NO_PATH.

        A first search on every second frame, a quarter of the work, finds those that come nearest
        to their `thresholds`. Only their groups are then searched in full.
        """
        if len(self.lengths) <= EXACT_TEMPLATES:
            return self.best(vectors, entry_costs, exit_costs)
        sketches, group_of = self._sketches
        half = np.float32(0.5)
        rough = sketches.best(vectors[::2], entry_costs[::2] * half, exit_costs[::2] * half)
        groups = np.zeros_like(self._all_groups)
        groups[group_of[(thresholds - rough).argpartition(SHORTLIST)[:SHORTLIST]]] = True
        return self._best_of(groups, vectors, entry_costs, exit_costs)

    def align(
        self, index: int, vectors: Floats, entry_costs: Floats, exit_costs: Floats
    ) -> Alignment:
        return trace(self._templates[index], vectors, entry_costs, exit_costs)

    @functools.cached_property
    def _sketches(self) -> tuple["Templates", Ints]:
        """The templates at half their frame rate, and the group that each is in at full rate."""
        halves = [template[::2] for template in self._templates]
        return Templates(halves, halves[0].shape[1]), group_numbers(self._lanes)

    def _best_of(
        self, groups: NDArray[np.bool_], vectors: Floats, entry_costs: Floats, exit_costs: Floats
    ) -> Floats:
        scores = np.empty((1, len(self.lengths)), np.float32)
        scores.fill(NO_PATH)
        self._search(groups, _plain(vectors), entry_costs, exit_costs, _NO_STATE, scores)
        return scores.ravel()


def align(template: Floats, vectors: Floats) -> tuple[float, Ints]:
    """Return the score and path of a template's best match anywhere in `vectors`."""
    free = np.zeros(len(vectors), np.float32)
    score, path, _ = trace(template, vectors, free, free)
    return score, path


def _plain(vectors: Floats) -> Floats:
    """A kernel would be compiled again for a read-only array, and refuses a strided one."""
    return vectors if vectors.flags.carray else vectors.copy()


def trace(template: Floats, vectors: Floats, entry_costs: Floats, exit_costs: Floats) -> Alignment:
    """Return one template's best path, which pays for the frames it starts and ends on."""
    length, dimensions = template.shape
    rows = np.zeros((length + 1, simd.padded(dimensions)), np.float32)
    rows[:length, :dimensions] = template
    path = np.empty(length, np.int64)
    score, end = _best_path(rows, dimensions, _plain(vectors), entry_costs, exit_costs, path)
    return Alignment(score, path if score > NO_PATH / 2 else path[:0], end)


@kernel
def _best_path(
    rows: Floats,
    dimensions: int,
    vectors: Floats,
    entry_costs: Floats,
    exit_costs: Floats,
    path: Ints,
) -> tuple[float, int]:
    """The recurrence for one template, whose padded frames are `rows` but for a spare last one."""
    frames, length = len(vectors), len(path)
    steps = simd.scratch_ints(frames, length)
    cells = simd.scratch(2, length)
    totals, halfway = cells[0], cells[1]  # The latter are in the middle of a dwelling step.
    for j in range(length):
        totals[j] = halfway[j] = NO_PATH
    best, last = NO_PATH, 0
    for t in range(frames):
        simd.copy(vectors, t, rows, length, dimensions)
        two_back, one_back, previous = NO_PATH, -entry_costs[t], 0.0
        for j in range(length):
            products = simd.splat(0)
            for column in range(0, dimensions, LANES):
                products += simd.load(rows, (j, column)) * simd.load(rows, (length, column))
            here = simd.total(products)
            total, step = one_back + here, _DIAGONAL
            if two_back + previous + here > total:
                total, step = two_back + previous + here, _HURRIED
            if halfway[j] + here / 2 > total:
                total, step = halfway[j] + here / 2, _DWELT
            halfway[j] = one_back + here / 2
            two_back, one_back, previous = one_back, totals[j], here
            totals[j], steps[t, j] = total, step
        if totals[length - 1] - exit_costs[t] > best:
            best, last = totals[length - 1] - exit_costs[t], t
    if best <= NO_PATH / 2:
        return NO_PATH, 0

    t, j = last, length - 1
    while j >= 0:
        if steps[t, j] == _DWELT:
            t -= 1
        elif steps[t, j] == _HURRIED:
            path[j] = t
            j -= 1
        path[j] = t
        t, j = t - 1, j - 1
    return best / length, last + 1
