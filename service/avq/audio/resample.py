"""Streaming conversion between sample rates, by a polyphase windowed sinc.

General resamplers work in blocks and hold back 40 to 115 ms, which a word's latency cannot spare.
This one holds back half its filter: 5 ms from 8 kHz, and 2.5 ms from any rate above 16 kHz.
"""

import functools
import math

import numpy as np

from avq.arrays import Floats, Hertz
from avq.errors import OptionError
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.kernels.simd import LANES

MIN_RATE = 8_000
MAX_RATE = 96_000

# Together these pass 90% of the lower rate's band, and stop what lies beyond it by 70 dB.
_FILTER_SAMPLES = 80  # At the lower rate.
_CUTOFF = 0.955
_KAISER_BETA = 6.8
# The finest timing that a filter table holds. Every common rate is exact; an odd one rounds.
_PHASES_PER_SECOND = 8_192_000


def check_rate(rate: Hertz) -> None:
    if not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise OptionError(
            f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE} Hz, not {rate}"
        )


class Resampler:
    """Converts one stream. Output sample i lies at the time of input i * from_rate / to_rate,
    and does not depend on how the input was cut."""

    def __init__(self, from_rate: Hertz, to_rate: Hertz) -> None:
        check_rate(from_rate)
        check_rate(to_rate)
        from_rate, to_rate = int(from_rate), int(to_rate)
        common = math.gcd(from_rate, to_rate)
        # Time is counted in ticks, of which both an input and an output last a whole number.
        self._input_ticks, self._output_ticks = to_rate // common, from_rate // common
        self._filters = None if from_rate == to_rate else _filters(from_rate, to_rate)
        self._half = 0 if self._filters is None else self._filters.shape[1] // 2
        self._held = np.zeros(max(self._half - 1, 0), np.float32)
        self._tick = 0  # Where in `_held` the next output's filter starts.

    def feed(self, samples: Floats) -> Floats:
        if self._filters is None:
            return samples
        inputs = np.concatenate((self._held, samples), dtype=np.float32)
        ticks = (len(inputs) - 2 * self._half + 1) * self._input_ticks - self._tick
        outputs = np.empty(max(-(-ticks // self._output_ticks), 0), np.float32)
        _filter(inputs, self._filters, self._tick, self._input_ticks, self._output_ticks, outputs)
        used, self._tick = divmod(self._tick + len(outputs) * self._output_ticks, self._input_ticks)
        self._held = inputs[used:].copy()
        return outputs

    def finish(self) -> Floats:
        """Return what was held back. In all, n samples give ceil(n * to_rate / from_rate)."""
        return self.feed(np.zeros(self._half, np.float32))

    def needed(self, outputs: int) -> int:
        """Return how many samples must be fed before that many have come out."""
        return (outputs - 1) * self._output_ticks // self._input_ticks + 1 + self._half


def resample(samples: Floats, from_rate: Hertz, to_rate: Hertz) -> Floats:
    """Convert a whole recording."""
    resampler = Resampler(from_rate, to_rate)
    return np.concatenate([resampler.feed(samples), resampler.finish()])


@functools.lru_cache(maxsize=16)
def _filters(from_rate: Hertz, to_rate: Hertz) -> Floats:
    """Return (phases + 1, taps): row p serves an output p / phases of the way between inputs."""
    phases = min(to_rate // math.gcd(from_rate, to_rate), _PHASES_PER_SECOND // from_rate)
    stretch = max(from_rate / to_rate, 1)
    half = simd.padded(math.ceil(_FILTER_SAMPLES * stretch)) // 2
    distances = np.arange(1 - half, half + 1) - np.arange(phases + 1)[:, None] / phases
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (distances / half) ** 2))
    shapes = np.sinc(distances * _CUTOFF / stretch) * window
    filters = simd.zeros(*shapes.shape)
    # With equal gain in every phase, a constant offset does not turn into a tone.
    filters[:] = shapes / shapes.sum(1, keepdims=True)
    return filters


@kernel
def _filter(
    inputs: Floats, filters: Floats, tick: int, input_ticks: int, output_ticks: int, outputs: Floats
) -> None:
    phases_per_tick = (len(filters) - 1) / input_ticks
    whole_step, tick_step = output_ticks // input_ticks, output_ticks % input_ticks
    first = 0
    for i in range(len(outputs)):
        phase = int(tick * phases_per_tick + 0.5)
        sums = simd.splat(0)
        for tap in range(0, filters.shape[1], LANES):
            sums += simd.load(inputs, first + tap) * simd.load(filters, (phase, tap))
        outputs[i] = simd.total(sums)
        first, tick = first + whole_step, tick + tick_step
        if tick >= input_ticks:
            first, tick = first + 1, tick - input_ticks
