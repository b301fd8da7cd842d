"""A stream's most recent frames and band powers."""

import numpy as np

from avq.arrays import Floats
from avq.features.bands import FINE_BANDS
from avq.features.encoder import SPEECH
from avq.kernels import simd
from avq.kernels.jit import helper, kernel

_NO_SPEECH = -30.0


def new_history(length: int, dimensions: int) -> Floats:
    """Return a ring in which frame t is row t % length. Frames before the first match nothing."""
    history = np.zeros((length, dimensions - SPEECH), np.float32)
    history[:, SPEECH:] = _NO_SPEECH
    return history


def recall(history: Floats, start: int, end: int) -> Floats:
    """Return a copy of frames `start` up to `end`."""
    return history.take(np.arange(start, end) % len(history), axis=0)


@helper
def remember(history: Floats, time: int, frames: Floats, row: int) -> None:
    simd.copy(frames, (row, 0), history, (time % len(history), 0), history.shape[1])


class PowerHistory:
    """The band powers of a stream's newest block, and of `length` frames before it."""

    def __init__(self, length: int) -> None:
        self._ring = np.zeros((length, 2 * FINE_BANDS), np.float32)
        self._newest = self._ring[:0]
        self._first = 0  # The number of the newest block's first frame.

    def add(self, powers: Floats) -> None:
        _keep_last(self._ring, self._first, self._newest)
        self._first += len(self._newest)
        self._newest = powers

    def recall(self, start: int, end: int) -> Floats:
        """Return the windows of frames `start` up to `end`. Silence stands before and after all."""
        split = min(max(start, self._first), end)
        powers = np.zeros((end - start, self._ring.shape[1]), np.float32)
        powers[: split - start] = recall(self._ring, start, split)
        newest = self._newest[max(split - self._first, 0) :][: end - split]
        powers[split - start :][: len(newest)] = newest
        return powers.reshape(-1, FINE_BANDS)


@kernel
def _keep_last(ring: Floats, first: int, rows: Floats) -> None:
    for row in range(max(len(rows) - len(ring), 0), len(rows)):
        remember(ring, first + row, rows, row)
