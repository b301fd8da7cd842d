"""A stream's most recent frames, with their levels and band powers."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from avq.features.encoder import SPEECH, Encoder
from avq.kernels import simd
from avq.kernels.jit import kernel

NO_SPEECH = -30.0  # Log-odds.
_LOWEST_HERTZ = 120  # Below this, a level would measure hum and rumble.
_LEVEL_FRAMES = 5  # A level is the mean over so many: about a syllable's loud core.
_GROWTH = 32  # Frames.


def blank_frames(count: int, dimensions: int) -> Floats:
    """Return frames that match nothing, and are no speech."""
    frames = np.zeros((count, dimensions - SPEECH), np.float32)
    frames[:, SPEECH:] = NO_SPEECH
    return frames


class History:
    """Rings in which frame t is row t % length. What came before the first frame is silence."""

    def __init__(self, encoder: Encoder, *, with_powers: bool) -> None:
        self._weights, self._lookahead = _level_weights(encoder), encoder.lookahead
        self.now = 0  # How many frames it has had.
        self._analysed = 0  # The same of band powers, which are ahead by the encoder's lookahead.
        self._kept = 0
        self.frames = blank_frames(1, encoder.dimensions)
        self.levels = np.zeros(1, np.float32)  # In decibels.
        self._energies = np.zeros(1, np.float32)
        # Only the upper half of each float is kept, since these are most of a stream's memory.
        self._powers = np.zeros((1, len(self._weights) * with_powers), np.uint16)

    def keep(self, frames: int) -> None:
        """From now on, remember at least this many frames before those that were added last."""
        self._kept = max(
            self._kept, -(-frames // _GROWTH) * _GROWTH + self._lookahead + _LEVEL_FRAMES
        )

    def add(self, frames: Floats, powers: Floats) -> None:
        if self._kept + len(powers) > len(self.levels):
            self._grow(self._kept + len(powers))
        bits = powers.view(np.uint32)
        _add_powers(powers, bits, self._weights, self._analysed, self._energies, self._powers)
        ahead = min(self._lookahead, _LEVEL_FRAMES // 2)
        _add_frames(frames, self.now, ahead, self._energies, self.frames, self.levels)
        self.now += len(frames)
        self._analysed += len(powers)

    def add_silence(self, count: int) -> None:
        frames = blank_frames(count, self.frames.shape[1] + SPEECH)
        self.add(frames, np.zeros((count, len(self._weights)), np.float32))

    def powers_at(self, times: Ints) -> Floats:
        """Return the band powers of some frames, a row for each."""
        bits = self._powers.take(times, 0, mode="wrap").astype(np.uint32) << np.uint32(16)
        bits[(times < 0) | (times >= self._analysed)] = 0
        return bits.view(np.float32)

    def _grow(self, length: int) -> None:
        def grown(ring: NDArray[Any], end: int, blank: NDArray[Any] | None = None) -> NDArray[Any]:
            new = np.zeros((length, *ring.shape[1:]), ring.dtype) if blank is None else blank
            times = np.arange(end - len(ring), end)
            new[times % length] = ring[times % len(ring)]
            return new

        blank = blank_frames(length, self.frames.shape[1] + SPEECH)
        self.frames, self.levels = grown(self.frames, self.now, blank), grown(self.levels, self.now)
        self._energies = grown(self._energies, self._analysed)
        self._powers = grown(self._powers, self._analysed)


@lru_cache(maxsize=8)
def _level_weights(encoder: Encoder) -> Floats:
    """What each of a frame's band powers adds to the power of its samples."""
    front_end = encoder.front_end
    widths = np.diff(front_end.centres, prepend=0) * (front_end.centres > _LOWEST_HERTZ)
    weights = widths / front_end.emphasis.clip(1e-3)
    return np.tile(weights / (weights.sum() + 1e-30), encoder.stack).astype(np.float32)


@kernel
def _add_powers(
    powers: Floats,
    bits: NDArray[np.uint32],
    weights: Floats,
    first: int,
    energies: Floats,
    ring: NDArray[np.uint16],
) -> None:
    for row in range(len(powers)):
        place, energy = (first + row) % len(energies), np.float32(0)
        for column in range(len(weights)):
            energy += powers[row, column] * weights[column]
        energies[place] = energy
        for column in range(ring.shape[1]):
            ring[place, column] = bits[row, column] >> 16


@kernel
def _add_frames(
    frames: Floats, first: int, ahead: int, energies: Floats, ring: Floats, levels: Floats
) -> None:
    for row in range(len(frames)):
        place, energy = (first + row) % len(ring), 1e-37
        simd.copy(frames, (row, 0), ring, (place, 0), ring.shape[1])
        for lag in range(_LEVEL_FRAMES):
            around = place + ahead - lag
            energy += energies[around - len(ring) if around >= len(ring) else around]
        levels[place] = 10 * math.log10(energy)
