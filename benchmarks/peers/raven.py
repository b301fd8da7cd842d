"""Rhasspy Raven, a DTW wake-word detector, set up in the way that suits it best.

Its own code trims the takes, averages them, makes cepstra and slides the window.
Only its DTW loop, which is plain Python, is compiled here, and checked against the original.
"""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from types import SimpleNamespace

import numba
import numpy as np
import python_speech_features.base
from rhasspywake_raven import Raven, Template
from rhasspywake_raven.utils import buffer_to_wav, trim_silence

from benchmarks.accuracy.tasks import QUIET
from benchmarks.peers.pocketsphinx import RATE, Detector, to_pcm

CHUNK_BYTES = 1920
TRIM_RATIO = 10  # Of energies. Its default, 20, leaves the noise around many takes.
BYTES_PER_SECOND = 2 * RATE

# It reads audio a template's length at a time and has no call for the end of a stream.
_HISS = to_pcm(np.random.default_rng(0).normal(0, QUIET, 2 * RATE).astype(np.float32))
_LEAD = _HISS[: 2 * CHUNK_BYTES]

# The same filters would otherwise be built again for every piece of audio.
python_speech_features.base.get_filterbanks = cache(python_speech_features.base.get_filterbanks)


def raven_detector(takes: Mapping[str, Sequence[bytes]], *, averaged: bool) -> Detector:
    """One detector a word, which matches any of the word's takes, or else their average."""
    ravens = {}
    for word, recordings in takes.items():
        trimmed = [trim_silence(_LEAD + pcm + _LEAD, TRIM_RATIO) for pcm in recordings]
        templates = [Raven.wav_to_template(io.BytesIO(buffer_to_wav(pcm))) for pcm in trimmed]
        ravens[word] = _Scorer([Template.average_templates(templates)] if averaged else templates)
    return lambda pcm: [
        (word, *peak) for word, raven in ravens.items() for peak in raven.peaks(pcm)
    ]


class _Scorer(Raven):
    """Notes each window's score and never fires, so that one pass serves every threshold."""

    def __init__(self, templates: list[Template]) -> None:
        # Its speech detector only saves CPU, and drops the ends of words: do without.
        gate = SimpleNamespace(chunk_size=960, sample_rate=RATE, is_silence=lambda chunk: False)
        super().__init__(templates, recorder=gate)
        self._frames = np.concatenate([template.mfcc for template in templates])
        self._bounds = np.cumsum([0] + [len(template.mfcc) for template in templates])
        self._frames /= np.linalg.norm(self._frames, axis=1, keepdims=True)
        probe = self._frames[::-1][: self.shifts_per_template].copy()
        super()._process_window(probe)
        if not np.isclose(self._distance(probe), min(self.last_distances)):
            raise RuntimeError("the compiled DTW loop does not agree with Raven's")

    def peaks(self, pcm: bytes) -> list[tuple[float, float, float]]:
        """The (start, end, probability) of the best windows that are a refractory time apart."""
        self._reset_state()
        self.vad_audio_buffer = b""
        self._windows: list[tuple[float, float]] = []
        audio = _LEAD + pcm + _HISS[: self.template_chunk_bytes]
        for end in range(CHUNK_BYTES, len(audio), CHUNK_BYTES):
            self._now = (end - len(_LEAD)) / BYTES_PER_SECOND
            self.process_chunk(audio[end - CHUNK_BYTES : end])
        best: list[tuple[float, float]] = []
        for distance, time in sorted(self._windows):
            if all(abs(time - other) >= self.refractory_sec for _, other in best):
                best.append((distance, time))
        reach = 2 * self.template_chunk_bytes / BYTES_PER_SECOND  # How far back a window may start.
        return [(time - reach, time, self.distance_to_probability(d)) for d, time in best]

    def _process_window(self, window_mfcc: np.ndarray) -> list[int]:
        self._windows.append((self._distance(window_mfcc), self._now))
        return []

    def _distance(self, window: np.ndarray) -> float:
        return _nearest(self._frames, self._bounds, window, self.dtw_window_size)


@numba.njit(fastmath={"contract", "reassoc"})
def _nearest(frames: np.ndarray, bounds: np.ndarray, window: np.ndarray, band: int) -> float:
    """The least normalised cosine DTW distance from `window` to any template."""
    columns, nearest = len(window), np.inf
    unit = window / np.sqrt((window * window).sum(1)).reshape(-1, 1)
    for index in range(len(bounds) - 1):
        template = frames[bounds[index] : bounds[index + 1]]
        reach = max(band, abs(len(template) - columns))
        total = np.full((len(template) + 1, columns + 1), np.inf)
        total[0, 0] = 0
        for i in range(len(template)):
            for j in range(max(0, i - reach), min(columns, i + reach + 1)):
                cost = 1.0
                for k in range(unit.shape[1]):
                    cost -= template[i, k] * unit[j, k]
                total[i + 1, j + 1] = cost + min(
                    total[i, j] + cost, total[i, j + 1], total[i + 1, j]
                )
        nearest = min(nearest, total[-1, -1] / (len(template) + columns))
    return nearest
