"""One DTW-LVQ step, with the guards that keep a template from collapsing."""

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.dtw.averaging import blend, gather, lenient_path
from avq.dtw.distances import as_sequences
from avq.errors import OptionError
from avq.kernels.jit import kernel

MIN_SPREAD = 0.5  # A template keeps this share of its anchor's variation over time.
MAX_PUSH = 0.75  # Negative steps stop at this share of the way from the anchor to the rival.
MAX_STRETCH = 2.0  # A template stays within this factor of its anchor's length.


def lvq_step(
    template: ArrayLike,
    sequence: ArrayLike,
    q: float,
    *,
    anchor: ArrayLike,
    aligned: bool = False,
    length: int | None = None,
    constrained: bool = False,
) -> Floats:
    """Return the template moved toward a sequence (q > 0) or away from it (q < 0): equation 2.

    Any winner search may have chosen the template. If that search has also given one frame for
    each of the template's, pass those frames with `aligned`; otherwise DTW pairs them here.

    The template keeps its timing, unless a positive step is given a `length` to end with: then
    equation 3 averages the times too. With q < 0 that equation would make time run backward.

    `anchor` is the template as it was before any step. Three guards keep a bad warp, or any run of
    steps, from collapsing it. Its length stays within MAX_STRETCH of the anchor's. A step that
    would flatten it below MIN_SPREAD of the anchor's variation is not taken. And negative steps,
    which alone would grow without bound, cannot add to its distance from the anchor once that is
    MAX_PUSH of the rival's.
    """
    if not -1 <= q <= 1:
        raise OptionError(f"q must be from -1 to 1, not {q}")
    current, sample, origin = as_sequences([template, sequence, anchor])
    if not aligned:
        path = lenient_path(sample, current, constrained)
    elif len(sample) == len(current):
        path = _diagonal(len(current))
    else:
        raise OptionError(f"expected {len(current)} aligned frames, not {len(sample)}")
    return guarded_step(current, sample, origin, path, float(q), length or 0)


@kernel
def guarded_step(
    template: Floats, sequence: Floats, anchor: Floats, path: Ints, q: float, length: int
) -> Floats:
    if q > 0 and length > 0:
        shortest, longest = int(np.ceil(len(anchor) / MAX_STRETCH)), int(len(anchor) * MAX_STRETCH)
        moved = blend(sequence, template, path, q, min(max(length, shortest), longest))
    else:
        target = gather(sequence, path)
        moved = blend(target, template, _diagonal(len(template)), q, len(template))
        if q < 0:
            origin = blend(anchor, anchor, _diagonal(len(anchor)), 0.0, len(template))
            limit = max(_gap(template, origin), MAX_PUSH * _gap(target, origin))
            drift = _gap(moved, origin)
            if drift > limit:
                moved = blend(moved, origin, _diagonal(len(moved)), limit / drift, len(moved))
    if _spread(moved) < min(MIN_SPREAD * _spread(anchor), _spread(template)):
        return template.copy()
    return moved


@kernel
def _diagonal(length: int) -> Ints:
    path = np.empty((length, 2), np.int64)
    for frame in range(length):
        path[frame, 0] = path[frame, 1] = frame
    return path


@kernel
def _gap(a: Floats, b: Floats) -> float:
    """The Euclidean distance between sequences of one length, taken as long vectors."""
    total = 0.0
    for frame in range(len(a)):
        for axis in range(a.shape[1]):
            total += (a[frame, axis] - b[frame, axis]) ** 2
    return float(np.sqrt(total))


@kernel
def _spread(sequence: Floats) -> float:
    """The root mean square distance of the frames from their mean."""
    means, total = np.zeros(sequence.shape[1]), 0.0
    for frame in range(len(sequence)):
        for axis in range(len(means)):
            means[axis] += sequence[frame, axis] / len(sequence)
    for frame in range(len(sequence)):
        for axis in range(len(means)):
            total += (sequence[frame, axis] - means[axis]) ** 2
    return float(np.sqrt(total / len(sequence)))
