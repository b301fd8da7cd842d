"""Band powers of short windows, and their gain-free form that an encoder reads."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Hertz, Ints
from avq.errors import ModelError
from avq.features import windows
from avq.features.windows import Normalisation
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.kernels.simd import LANES

MAX_FFT_SIZE = 4096
FINE_BANDS = 80


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """How samples become band powers. Window i ends at sample (i + 1) * hop."""

    rate: Hertz
    window: int  # Samples under the Hamming window.
    hop: int
    pre_emphasis: float
    filters: Floats  # (FFT size / 2 + 1, bands): each bin's weight in each band.

    def __post_init__(self) -> None:
        # The kernels trust these sizes, and a model file may hold anything.
        size = 2 * (len(self.filters) - 1) if self.filters.ndim == 2 and self.filters.size else 0
        if size.bit_count() != 1 or not 0 < self.hop <= self.window <= size <= MAX_FFT_SIZE:
            raise ModelError(
                f"a front end needs hop <= window <= FFT size, a power of two up to {MAX_FFT_SIZE},"
                f" but has {self.hop}, {self.window} and {size}"
            )

    @property
    def bands(self) -> int:
        return int(self.filters.shape[1])

    @property
    def context(self) -> int:
        """How many samples before its own hop a window reads."""
        return self.window - self.hop + 1

    @property
    def centres(self) -> Floats:
        """The middle of each band, in hertz."""
        return np.linspace(0, self.rate / 2, len(self.filters), dtype=np.float32) @ self.filters

    @property
    def emphasis(self) -> Floats:
        """What the pre-emphasis multiplies each band's power by."""
        response = np.fft.rfft([1, -self.pre_emphasis], 2 * (len(self.filters) - 1))
        return np.square(np.abs(response), dtype=np.float32) @ self.filters

    def same_as(self, other: "FrontEnd") -> bool:
        """Whether both give the same bands, but for rounding."""
        own, others = (
            (f.rate, f.window, f.hop, f.pre_emphasis, f.filters.shape) for f in (self, other)
        )
        return own == others and np.allclose(self.filters, other.filters, atol=1e-3)

    def plan(self) -> windows.Plan:
        """Return tables and working memory for one thread's kernels."""
        return windows.make_plan(self.window, self.pre_emphasis, self.filters)


def mel_front_end() -> FrontEnd:
    """Forty mel bands of 25 ms windows."""
    lowest, highest = np.log1p(np.array([60.0, 7600.0]) / 700)
    return _triangular_bands(700 * np.expm1(np.linspace(lowest, highest, 42)))


@cache
def fine_front_end(warp: float = 1.0) -> FrontEnd:
    """Whisper's 80 bands, on Slaney's mel scale. A `warp` above 1 hears a voice as a deeper one.

    Takes are stored in these, since any of our networks can be fed from them.
    """
    # The scale is linear up to 1 kHz, which is 15 mels, and rises 6.4 times in each 27 after that.
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), FINE_BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    # The warp fades out toward the top, so that no band leaves the spectrum.
    return _triangular_bands(np.interp(edges, [0, 4800, 8000], [0, 4800 * warp, 8000]))


def _triangular_bands(edges: NDArray[np.float64]) -> FrontEnd:
    rate, fft_size = 16_000, 512
    hertz = np.fft.rfftfreq(fft_size, 1 / rate)
    triangles = [np.interp(hertz, edges[b : b + 3], [0, 1, 0]) for b in range(len(edges) - 2)]
    filters = np.stack(triangles, 1)
    # A pre-emphasis of exactly 1 also removes any constant offset.
    return FrontEnd(rate, 400, 160, 1.0, (filters / filters.sum(0)).astype(np.float32))


def band_powers(samples: Floats, front_end: FrontEnd) -> Floats:
    """Return (len(samples) // hop, bands) powers, as if silence came before the samples."""
    count = len(samples) // front_end.hop
    padded = np.zeros(front_end.context + simd.padded(count) * front_end.hop + LANES, np.float32)
    padded[front_end.context :][: count * front_end.hop] = samples[: count * front_end.hop]
    starts = np.arange(simd.padded(count), dtype=np.int64).reshape(-1, LANES) * front_end.hop
    powers = np.empty((len(starts), front_end.bands, LANES), np.float32)
    _measure_groups(front_end.plan(), padded, starts, powers)
    return powers.transpose(0, 2, 1).reshape(-1, front_end.bands)[:count].copy()


def encoder_inputs(powers: Floats, norm: Normalisation) -> Floats:
    """Return a row for each window: log powers less their mean, then what is new in the level."""
    count, bands = powers.shape
    groups = np.zeros((simd.padded(count), bands + 1), np.float32)
    groups[:count, :bands] = powers
    inputs = np.empty((len(groups), norm.inputs(bands)), np.float32)
    lanes_last = groups.reshape(-1, LANES, bands + 1).transpose(0, 2, 1).copy()
    _convert_groups(lanes_last, norm, norm.silence(), inputs)
    return inputs[:count]


@kernel
def _measure_groups(plan: windows.Plan, samples: Floats, starts: Ints, powers: Floats) -> None:
    for group in range(len(starts)):
        windows.measure_bands(plan, samples, starts[group], powers[group])


@kernel
def _convert_groups(powers: Floats, norm: Normalisation, levels: Floats, inputs: Floats) -> None:
    for group in range(len(powers)):
        windows.take_logs(powers[group], norm)
        for lane in range(LANES):
            windows.write_inputs(powers[group], lane, norm, levels, inputs, group * LANES + lane, 0)
