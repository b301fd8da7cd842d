"""Arithmetic averages of sequences, taken along their warping paths (section 3.2)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.dtw.distances import as_sequences
from avq.dtw.paths import best_path, slopes_allow
from avq.errors import OptionError
from avq.kernels.jit import kernel


def average(a: ArrayLike, b: ArrayLike, q: float = 0.5, *, constrained: bool = False) -> Floats:
    """Return the average that is q parts a and 1 - q parts b, in its frames and in its timing.

    Each point of the warping path gives a vector q a_i + (1 - q) b_j (equation 2) at the time
    q i + (1 - q) j (equation 3). These are interpolated at regular times, so the result has
    q len(a) + (1 - q) len(b) frames, rounded.
    """
    if not 0 <= q <= 1:
        raise OptionError(f"q must be from 0 to 1, not {q}; lvq_step takes negative steps")
    first, second = as_sequences([a, b])
    path = best_path(first, second, constrained)
    return blend(first, second, path, float(q), round(q * len(first) + (1 - q) * len(second)))


def average_many(
    sequences: Iterable[ArrayLike],
    weights: ArrayLike | None = None,
    *,
    refinements: int = 0,
    constrained: bool = False,
) -> Floats:
    """Return the average of many sequences, with their mean length.

    As in the paper, they join a running average one by one, the k-th with q = 1 / k, so put a
    typical one first. Every interpolation blurs that average a little. A refinement undoes the
    blur: it warps all sequences onto the average and takes the mean of each frame afresh.
    With `constrained`, a sequence too long or short for such a path takes a free one.
    """
    members = as_sequences(sequences)
    shares = np.ones(len(members)) if weights is None else np.asarray(weights, float)
    if shares.shape != (len(members),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise OptionError(f"expected {len(members)} weights, none negative and not all zero")
    weighted = [(member, share) for member, share in zip(members, shares, strict=True) if share]

    mean, total = weighted[0][0].copy(), weighted[0][1]
    length = float(len(mean))  # Unrounded, or late sequences could never change it.
    for member, share in weighted[1:]:
        total += share
        length += share / total * (len(member) - length)
        path = lenient_path(member, mean, constrained)
        mean = blend(member, mean, path, share / total, round(length))
    for _ in range(refinements):
        refined = np.zeros_like(mean)
        for member, share in weighted:
            path = lenient_path(member, mean, constrained)
            refined += np.float32(share / total) * gather(member, path)
        mean = refined
    return mean


def warp_onto(sequence: ArrayLike, template: ArrayLike, *, constrained: bool = False) -> Floats:
    """Return the sequence in the template's timing: for each of its frames, the mean match."""
    source, target = as_sequences([sequence, template])
    return gather(source, best_path(source, target, constrained))


def lenient_path(a: Floats, b: Floats, constrained: bool) -> Ints:
    """Return the best path, constrained only where the lengths allow it."""
    return best_path(a, b, constrained and slopes_allow(len(a), len(b)))


@kernel
def gather(sequence: Floats, path: Ints) -> Floats:
    """Return, for each j of the path, the mean of the frames sequence[i] paired with it."""
    means = np.zeros((path[-1, 1] + 1, sequence.shape[1]), np.float32)
    count = 0
    for step in range(len(path)):
        i, j = path[step, 0], path[step, 1]
        count = count + 1 if step > 0 and path[step - 1, 1] == j else 1
        for axis in range(sequence.shape[1]):
            means[j, axis] += (sequence[i, axis] - means[j, axis]) / np.float32(count)
    return means


@kernel
def blend(a: Floats, b: Floats, path: Ints, q: float, length: int) -> Floats:
    """Equations 2 and 3 along a given path, sampled at `length` regular times."""
    times = np.empty(len(path))
    for step in range(len(path)):
        times[step] = q * path[step, 0] + (1 - q) * path[step, 1]
    result = np.empty((length, a.shape[1]), np.float32)
    before, last = 0, len(path) - 1
    for frame in range(length):
        time = times[last] * frame / max(length - 1, 1)
        while before + 1 < last and times[before + 1] < time:
            before += 1
        after = min(before + 1, last)
        span = times[after] - times[before]
        late = min((time - times[before]) / span, 1.0) if span > 0 else 0.0
        i0, j0, i1, j1 = path[before, 0], path[before, 1], path[after, 0], path[after, 1]
        for axis in range(a.shape[1]):
            earlier = q * a[i0, axis] + (1 - q) * b[j0, axis]
            later = q * a[i1, axis] + (1 - q) * b[j1, axis]
            result[frame, axis] = earlier + late * (later - earlier)
    return result
