"""Time a word by its loud core, which every channel keeps.

A telephone drops a word's hiss, and coarse samples drown its fading end, so its true edges move
with the format. Its core below 3 kHz does not. A fixed margin is added for the rest.
"""

import numpy as np

from avq.arrays import Floats
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.kernels.simd import LANES

CORE_SHARE = 0.01  # Of the loudest frame's energy.
BEFORE, AFTER = 3, 5  # The usual frames of a word outside its core.
_KEPT = 1200  # Frames: more than any decoder holds an utterance for.
_FILTER = np.array([1, 2, 1, -1, -2, -1], np.float32)  # Passes about 1 to 3.3 kHz, at 16 kHz.
_REACH = len(_FILTER)


class Loudness:
    """The energy of one stream's recent frames."""

    def __init__(self, frame_samples: int) -> None:
        self._frame_samples = frame_samples
        self._energies = np.zeros(_KEPT + 50, np.float32)  # Frame t is at t % len.
        self._tail = np.zeros(2 * _REACH, np.float32)
        self._samples = 0

    def measure(self, samples: Floats) -> None:
        if (needed := _KEPT + len(samples) // self._frame_samples) > len(self._energies):
            now = self._samples // self._frame_samples
            recent, grown = np.arange(now - _KEPT + 1, now + 1), np.zeros(needed, np.float32)
            grown[recent % needed] = self._energies[recent % len(self._energies)]
            self._energies = grown
        if not samples.flags.carray or samples.dtype != np.float32:
            samples = samples.astype(np.float32, order="C")  # Or numba would compile once more.
        _add_up(samples, self._samples, self._frame_samples, self._tail, self._energies)
        self._samples += len(samples)

    def edges(self, start: int, end: int) -> tuple[int, int]:
        """Return the frames to report for a word that was matched from `start` up to `end`."""
        first, last = _core(
            self._energies, max(start, 0), min(end, self._samples // self._frame_samples)
        )
        return (first - BEFORE, last + AFTER) if first < last else (start, end)


@kernel
def _add_up(
    samples: Floats, heard: int, frame_samples: int, tail: Floats, energies: Floats
) -> None:
    # The tail holds the last samples of earlier chunks, and then the first of this one.
    count = len(samples)
    for i in range(_REACH):
        tail[_REACH + i] = samples[i] if i < count else 0
    i = 0
    while i < count:
        frame, offset = divmod(heard + i, frame_samples)
        frame %= len(energies)
        stop = i + frame_samples - offset if i + frame_samples - offset < count else count
        total, sums = energies[frame] if offset else 0.0, simd.splat(0)
        while i < stop:
            if i >= _REACH and i + LANES <= stop:
                swings = simd.splat(0)
                for lag in range(_REACH):
                    swings += simd.load(samples, i - lag) * _FILTER[lag]
                sums += swings * swings
                i += LANES
            else:
                swing = 0.0
                for lag in range(_REACH):
                    sample = tail[_REACH + i - lag] if i < _REACH else samples[i - lag]
                    swing += sample * _FILTER[lag]
                total += swing * swing
                i += 1
        energies[frame] = total + simd.total(sums)
    for i in range(_REACH):
        tail[i] = samples[count - _REACH + i] if count + i >= _REACH else tail[count + i]


@kernel
def _core(energies: Floats, start: int, end: int) -> tuple[int, int]:
    peak = 0.0
    for frame in range(start, end):
        if energies[frame % len(energies)] > peak:
            peak = energies[frame % len(energies)]
    while start < end and energies[start % len(energies)] < CORE_SHARE * peak:
        start += 1
    while start < end and energies[(end - 1) % len(energies)] < CORE_SHARE * peak:
        end -= 1
    return start, end
