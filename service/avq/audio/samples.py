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
_BLOCK = 256  # Samples between two looks at a channel's polarity.
_MEMORY = 0.98  # How much of the evidence outlasts a block.
_CANCELLING = 4.0  # A channel is flipped when that would make the mix this many times as strong.
_ROUNDING = 1e-9  # Less energy than this is no evidence.
# For each channel: whether it is subtracted, the moments of the unfinished block, and the fading
# energy of the mix so far with the channel added ("sum") and with it subtracted ("difference").
_MOMENTS = ("sum", "sum_squared", "difference", "difference_squared")
_POLARITY = np.dtype(
    [("flipped", np.int64), ("count", np.int64)]
    + [(name, np.float64) for name in (*_MOMENTS, "sum_energy", "difference_energy")],
    align=True,
)


def check_channels(channels: int) -> None:
    if not 1 <= channels <= MAX_CHANNELS:
        raise OptionError(f"channels must be from 1 to {MAX_CHANNELS}, not {channels}")


class Mixer:
    """Turns one recording's chunks into mono. The result does not depend on where they are cut.

    It averages the channels, but flips one that would cancel the others: a balanced microphone
    in a stereo socket gives a right channel that is the left one upside down.
    """

    def __init__(self) -> None:
        self._polarities = np.zeros(0, _POLARITY)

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
        if samples.shape[1] == 1:
            return samples[:, 0]
        if len(self._polarities) != samples.shape[1]:
            self._polarities = np.zeros(samples.shape[1], _POLARITY)
        mono = np.empty(len(samples), np.float32)
        _mix(samples, self._polarities, mono)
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
def _mix(samples: Floats, polarities: NDArray[Any], mono: Floats) -> None:
    share = 1 / len(polarities)
    for i in range(len(mono)):
        mono[i] = share * samples[i, 0]
    for channel in range(1, len(polarities)):
        state, start = polarities[channel], 0
        while start < len(mono):
            stop = start + _BLOCK - state.count
            if stop > len(mono):
                stop = len(mono)
            sums = sum_squares = differences = difference_squares = 0.0
            for i in range(np.uint64(start), np.uint64(stop)):
                added = mono[i] + share * samples[i, channel]
                subtracted = mono[i] - share * samples[i, channel]
                mono[i] = subtracted if state.flipped else added
                sums += added
                sum_squares += added * added
                differences += subtracted
                difference_squares += subtracted * subtracted
            state.sum += sums
            state.sum_squared += sum_squares
            state.difference += differences
            state.difference_squared += difference_squares
            state.count += stop - start
            start = stop
            if state.count == _BLOCK:
                _judge_polarity(state)


@helper
def _judge_polarity(state: Any) -> None:
    # Energy about the block's mean, so that a constant offset has no say.
    added = state.sum_squared - state.sum * state.sum / _BLOCK
    subtracted = state.difference_squared - state.difference * state.difference / _BLOCK
    state.sum_energy = _MEMORY * state.sum_energy + added
    state.difference_energy = _MEMORY * state.difference_energy + subtracted
    if state.difference_energy > _CANCELLING * state.sum_energy + _ROUNDING:
        state.flipped = 1
    elif state.sum_energy > _CANCELLING * state.difference_energy + _ROUNDING:
        state.flipped = 0
    state.count = 0
    state.sum = state.sum_squared = state.difference = state.difference_squared = 0.0
