"""Arrays of any sample type and number of channels to mono float32."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from avq.arrays import Floats
from avq.errors import AudioError, OptionError
from avq.kernels.jit import helper, kernel

MAX_CHANNELS = 32

# By an integer's bytes. Eight are no sample format, but what a list of 16-bit values turns into.
_STEPS = {
    size: np.array(2.0**-bits, np.float32) for size, bits in {1: 7, 2: 15, 4: 31, 8: 15}.items()
}
_BLOCK = 256  # Samples between two choices of a channel.
_FADE = 0.9  # How much of a channel's recent peak outlasts a block,
_CREEP = 1.01  # and how fast its floor may rise.
_FAINT = 1e-3  # Under this share of another channel's energy, a channel holds nothing of use.
_TINY = 1e-100  # Keeps digital silence from dividing by zero.
_CLEARER = 4.0  # The ratio of energies that is more than chance.
# For each channel: whether it is in use, the moments of the unfinished block about its first
# sample, and the energy of the finished blocks: their recent peak, their floor and their total.
# Its clarity is how far that peak stands over that floor, and `best` is the most that it has had.
_CHANNEL = np.dtype(
    [("chosen", np.int64), ("count", np.int64)]
    + [
        (name, np.float64) for name in ("first", "sum", "squares", "peak", "floor", "total", "best")
    ],
    align=True,
)


def check_channels(channels: int, channel: int | None = None) -> None:
    if not 1 <= channels <= MAX_CHANNELS:
        raise OptionError(f"channels must be from 1 to {MAX_CHANNELS}, not {channels}")
    if channel is not None and not 1 <= channel <= channels:
        raise OptionError(f"the channel must be from 1 to {channels}, not {channel}")


class Mixer:
    """Turns one recording's chunks into mono. The result does not depend on where they are cut.

    It follows one channel at a time, since a sum cancels what two microphones hear out of phase,
    and takes in the hiss of an unused input. Of a pair it follows the clearer. Of more it follows
    the first live one: an array's last channels carry what the device itself plays. `channel`,
    which counts from 1, fixes the choice.
    """

    def __init__(self, channel: int | None = None) -> None:
        self._channel = channel
        self._states = np.zeros(0, _CHANNEL)

    def mix(self, audio: ArrayLike) -> Floats:
        """Take (samples,) or (samples, channels). Integers are scaled by their type's range."""
        samples = _to_floats(np.asarray(audio))
        if samples.ndim == 1:
            return samples
        if samples.ndim != 2 or not 1 <= samples.shape[1] <= MAX_CHANNELS:
            raise AudioError(
                f"audio must have the shape (samples,) or (samples, channels), with at most"
                f" {MAX_CHANNELS} channels, not {samples.shape}; transpose channels-first audio"
            )
        if samples.shape[1] == 1 or self._channel is not None:
            check_channels(samples.shape[1], self._channel)
            return np.ascontiguousarray(samples[:, (self._channel or 1) - 1])
        if len(self._states) != samples.shape[1]:
            self._states = np.zeros(samples.shape[1], _CHANNEL)
            # Until there is evidence, a pair is averaged.
            self._states["chosen"][: 2 if samples.shape[1] == 2 else 1] = 1
        mono = np.empty(len(samples), np.float32)
        _mix(samples, self._states, mono)
        return mono


def to_mono(audio: ArrayLike) -> Floats:
    """Mix a whole recording down. For one that comes in chunks, keep a `Mixer`."""
    return Mixer().mix(audio)


def _to_floats(audio: NDArray[Any]) -> Floats:
    kind = audio.dtype.kind
    if kind not in "iuf":
        raise AudioError(f"samples must be integers or floats, not {audio.dtype}")
    if kind == "f":
        if audio.dtype != np.float32:
            with np.errstate(over="ignore"):  # What overflows is refused as infinite.
                audio = audio.astype(np.float32)
        if np.count_nonzero(np.isfinite(audio)) < audio.size:  # Quicker than all() on a chunk.
            raise AudioError("the samples hold NaN or infinity; check their encoding and source")
        return np.asarray(audio, order="C")
    samples: Floats = np.multiply(audio, _STEPS[audio.itemsize], dtype=np.float32, order="C")
    if kind == "u":
        samples -= 1
    return samples


@kernel
def _mix(samples: Floats, states: NDArray[Any], mono: Floats) -> None:
    start = 0
    while start < len(mono):
        stop = min(start + _BLOCK - states[0].count, len(mono))
        chosen = 0
        for channel in range(len(states)):
            chosen += states[channel].chosen
        for i in range(start, stop):
            mono[i] = 0
        for channel in range(len(states)):
            state = states[channel]
            if state.count == 0:  # So that a constant offset has no energy at all.
                state.first = samples[start, channel]
            share, sums, squares = state.chosen / chosen, 0.0, 0.0
            for i in range(np.uint64(start), np.uint64(stop)):
                mono[i] += share * samples[i, channel]
                sample = samples[i, channel] - state.first
                sums += sample
                squares += sample * sample
            state.sum += sums
            state.squares += squares
            state.count += stop - start
        start = stop
        if states[0].count == _BLOCK:
            _choose(states)


@helper
def _choose(states: NDArray[Any]) -> None:
    for channel in range(len(states)):
        state = states[channel]
        energy = state.squares - state.sum * state.sum / _BLOCK
        state.peak = max(energy, _FADE * state.peak)
        state.floor = min(energy, _CREEP * state.floor) if state.floor > 0 else energy
        state.total += energy
        state.count = 0
        state.sum = state.squares = 0.0
    chosen = _clearer(states) if len(states) == 2 else _first_live(states)
    for channel in range(len(states)):
        states[channel].chosen = channel == chosen


@helper
def _clearer(pair: NDArray[Any]) -> int:
    current = 0 if pair[0].chosen else 1
    ours, other = pair[current], pair[1 - current]
    if ours.total == 0 or other.total == 0:
        return 1 - current if other.total > 0 else current
    faint = _FAINT * max(ours.peak, other.peak) + _TINY
    our_clarity = max(ours.peak / (ours.floor + faint), 1.0)
    other_clarity = max(other.peak / (other.floor + faint), 1.0)
    ours.best, other.best = max(ours.best, our_clarity), max(other.best, other_clarity)
    if our_clarity < _CLEARER and other_clarity < _CLEARER:
        # In a pause, wait on the quieter channel, unless it has never held as much.
        takes_over = _CLEARER * other.floor < ours.floor and _CLEARER * other.best > ours.best
    else:
        takes_over = other_clarity > _CLEARER * our_clarity
    return 1 - current if takes_over else current


@helper
def _first_live(states: NDArray[Any]) -> int:
    """Only the first half sets the standard, or loud playback would make microphones look dead."""
    loudest = 0.0
    for channel in range((len(states) + 1) // 2):
        loudest = max(loudest, states[channel].total)
    for channel in range(len(states)):
        if states[channel].total > _FAINT * loudest:
            return channel
    return 0
