"""Kernels that analyse LANES windows at once, one in each lane of a vector.

Side by side, windows need no shuffling inside the FFT, and may come from different streams.
"""

from typing import NamedTuple

import numpy as np

from avq.arrays import Floats, Ints
from avq.kernels import simd
from avq.kernels.jit import helper
from avq.kernels.simd import LANES, Vector, load, store

MAX_SAMPLE = 1e12  # Larger samples are clipped, since their power would overflow a float32.
LEVEL, PEAK = range(2)  # What a stream remembers of its loudness, in nats.


class Normalisation(NamedTuple):
    """How band powers become an encoder's inputs, which ignore gain."""

    silent_power: float  # Added to every band, so that digital silence has a logarithm.
    band_floor: float  # Detail under this share of a window's mean power is mostly channel noise.
    max_level_change: float  # In nats. Keeps the edge of digital silence in the range of speech.
    # In nats a window. If above 0, one more input says how far the level is under its recent peak,
    # which tells a nearer voice from a farther one.
    peak_decay: float

    def inputs(self, bands: int) -> int:
        """How many numbers a window gives."""
        return bands + 1 + (self.peak_decay > 0)

    def silence(self) -> Floats:
        """Return the LEVEL and PEAK after endless silence."""
        return np.full(2, np.log(self.silent_power), np.float32)


class Plan(NamedTuple):
    """A front end, in the form that the kernels read."""

    pre_emphasis: float
    taper: Floats
    turns: Floats  # (FFT size, 2): the real and imaginary parts of exp(-2 pi j i / FFT size).
    places: Ints  # The row in which the FFT leaves the real part of each bin.
    filters: Floats  # (bands, bins)
    supports: Ints  # (bands, 2): the range of bins that each band weighs.
    work: Floats  # (FFT size and some slack, LANES)


def make_plan(window: int, pre_emphasis: float, filters: Floats) -> Plan:
    points = len(filters) - 1
    bit_reversed = np.zeros(1, np.int64)
    while len(bit_reversed) < points:
        bit_reversed = np.concatenate([2 * bit_reversed, 2 * bit_reversed + 1])
    angles = -np.pi * np.arange(2 * points) / points
    weighed = filters.T != 0
    return Plan(
        float(pre_emphasis),
        np.hamming(window).astype(np.float32),
        np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32),
        2 * np.append(bit_reversed, 0),
        np.array(filters.T, np.float32, order="C"),
        np.stack([weighed.argmax(1), len(filters) - weighed[:, ::-1].argmax(1)], 1),
        simd.zeros(2 * points + LANES, LANES),
    )


@helper
def measure_bands(plan: Plan, samples: Floats, starts: Ints, powers: Floats) -> None:
    """Set powers[band, lane] for the window that follows samples[starts[lane]].

    It reads up to LANES samples past the end of each window.
    """
    taper, work, places, filters = plan.taper, plan.work, plan.places, plan.filters
    for first in range(0, len(taper) + 1, LANES):
        simd.transpose(samples, starts, first, work, first)
    previous = simd.minimum(simd.maximum(load(work, 0), -MAX_SAMPLE), MAX_SAMPLE)
    for i in range(len(taper)):
        sample = simd.minimum(simd.maximum(load(work, i + 1), -MAX_SAMPLE), MAX_SAMPLE)
        store(work, i, (sample - plan.pre_emphasis * previous) * taper[i])
        previous = sample
    for i in range(len(taper), len(plan.turns)):
        store(work, i, 0)
    _transform(work, plan.turns)
    _square_real_spectrum(work, plan.turns, places)
    for band in range(len(filters)):
        power = simd.splat(0)
        for k in range(plan.supports[band, 0], plan.supports[band, 1]):
            power += filters[band, k] * load(work, places[k] + (k == len(places) - 1))
        store(powers, band, power)


@helper
def take_logs(powers: Floats, norm: Normalisation) -> None:
    """Turn each lane's powers into logs less their mean. The spare last row gets its log level."""
    bands = len(powers) - 1
    mean_power = simd.splat(0)
    for band in range(bands):
        mean_power += load(powers, band)
    mean_power = mean_power * (1 / bands) + norm.silent_power
    floor = norm.band_floor * mean_power + norm.silent_power
    sum_of_logs = simd.splat(0)
    for band in range(bands):
        logs = simd.log(load(powers, band) + floor)
        store(powers, band, logs)
        sum_of_logs += logs
    for band in range(bands):
        store(powers, band, load(powers, band) - sum_of_logs * (1 / bands))
    store(powers, bands, simd.log(mean_power))


@helper
def write_inputs(
    logs: Floats, lane: int, norm: Normalisation, levels: Floats, out: Floats, row: int, column: int
) -> int:
    """Copy a lane of `take_logs` to out[row, column:], followed by what is new in its level.

    Updates `levels`, and returns the next free column.
    """
    bands, limit = len(logs) - 1, norm.max_level_change
    for band in range(bands):
        out[row, column + band] = logs[band, lane]
    level = logs[bands, lane]
    change = level - levels[LEVEL]
    if abs(change) > limit:
        change = limit if change > 0 else -limit
    out[row, column + bands], levels[LEVEL] = change, level
    if not norm.peak_decay:
        return column + bands + 1
    decayed = levels[PEAK] - norm.peak_decay
    levels[PEAK] = level if level > decayed else decayed
    depth = (levels[PEAK] - level) / 2
    out[row, column + bands + 1] = depth if depth < limit else limit
    return column + bands + 2


@helper
def _transform(work: Floats, turns: Floats) -> None:
    """A complex FFT in place, of even rows + j odd rows. The result is in bit-reversed order.

    It decimates in frequency, two stages to a pass, which halves the loads and stores.
    """
    size = span = len(turns)
    while span >= 8:
        quarter, stride = span // 4, size // span
        for offset in range(0, quarter, 2):
            turn = offset * stride
            for a in range(offset, size, span):
                b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter
                ac_re, ac_im, a_c_re, a_c_im = _sum_and_difference(work, a, c)
                bd_re, bd_im, b_d_re, b_d_im = _sum_and_difference(work, b, d)
                store(work, a, ac_re + bd_re)
                store(work, a + 1, ac_im + bd_im)
                _store_turned(work, b, ac_re - bd_re, ac_im - bd_im, turns, 2 * turn)
                _store_turned(work, c, a_c_re + b_d_im, a_c_im - b_d_re, turns, turn)
                _store_turned(work, d, a_c_re - b_d_im, a_c_im + b_d_re, turns, 3 * turn)
        span = quarter
    if span == 4:  # An odd number of stages leaves one.
        for a in range(0, size, 4):
            sum_re, sum_im, difference_re, difference_im = _sum_and_difference(work, a, a + 2)
            store(work, a, sum_re)
            store(work, a + 1, sum_im)
            _store_turned(work, a + 2, difference_re, difference_im, turns, 0)


@helper
def _sum_and_difference(work: Floats, a: int, b: int) -> tuple[Vector, Vector, Vector, Vector]:
    a_re, a_im, b_re, b_im = load(work, a), load(work, a + 1), load(work, b), load(work, b + 1)
    return a_re + b_re, a_im + b_im, a_re - b_re, a_im - b_im


@helper
def _store_turned(work: Floats, row: int, re: Vector, im: Vector, turns: Floats, turn: int) -> None:
    cosine, sine = turns[turn, 0], turns[turn, 1]
    store(work, row, re * cosine - im * sine)
    store(work, row + 1, re * sine + im * cosine)


@helper
def _square_real_spectrum(work: Floats, turns: Floats, places: Ints) -> None:
    """Untangle the spectra of the even and the odd samples into the power of each real bin.

    Bin k lands in row places[k], except that the last, which shares the first's place, is in row 1.
    """
    points = len(places) - 1
    for k in range(points // 2 + 1):
        low, high = places[k], places[points - k]
        even_re, odd_re, minus_odd_im, even_im = _sum_and_difference(work, low, high)
        cosine, sine = turns[k, 0], turns[k, 1]
        re, im = odd_re * cosine + minus_odd_im * sine, odd_re * sine - minus_odd_im * cosine
        plus_re, plus_im, minus_re, minus_im = (
            even_re + re,
            even_im + im,
            even_re - re,
            even_im - im,
        )
        store(work, high + (k == 0), 0.25 * (minus_re * minus_re + minus_im * minus_im))
        store(work, low, 0.25 * (plus_re * plus_re + plus_im * plus_im))
